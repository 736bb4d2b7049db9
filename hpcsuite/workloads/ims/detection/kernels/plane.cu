// The 3D step, on planes of [row][mass] that hold the sum over drift and what the filters make of it.
#include "peaks.h"

using Floats = Lanes<float>;
constexpr int WIDTH = LANES<float>;

// Fills in the block's index. Here and in the next kernel, an item is STRETCH cells of a row.
KERNEL(index_cells, const i64* fields, const i64* starts, u32* index) {
  const Block& block = *(const Block*)fields;
  const i64 items_per_row = block.masses / STRETCH;
  FOR_EACH(item) {
    const i64 row = item / items_per_row;
    const i64 end = starts[row + 1];
    const int first = item % items_per_row * STRETCH;
    i64 at = starts[row];
    for (i64 beyond = end; at < beyond;) {
      const i64 middle = (at + beyond) / 2;
      if (block.mass_of(block.points[middle]) < first) at = middle + 1;
      else beyond = middle;
    }
    u32* row_index = index + row * (block.masses + 1);
    row_index[first] = at;
    for (int mass = first + 1; mass < first + STRETCH; row_index[mass++] = at)
      while (at < end && block.mass_of(block.points[at]) < mass) at++;
    if (first == 0) row_index[block.masses] = end;
  }
}

KERNEL(sum_over_drift, const i64* fields, float* plane) {
  const Block& block = *(const Block*)fields;
  const i64 items_per_row = block.masses / STRETCH;
  FOR_EACH(item) {
    const i64 row = item / items_per_row;
    const int first = item % items_per_row * STRETCH;
    for (int mass = first; mass < first + STRETCH; mass++) {
      double sum = 0;
      for (const Point point : block.between(row, mass, mass + 1)) sum += point.count;
      plane[row * block.masses + mass] = sum;
    }
  }
}

// taps[offset][smooth or curve][mass] is what the cell at that offset gives to this mass. An item is a mass.
KERNEL(lay_out_taps, const i64* fields, float* taps) {
  const Block& block = *(const Block*)fields;
  const int half = block.mass.half;
  FOR_EACH(mass)
    for (int offset = -half; offset <= half; offset++) {
      const Filter filter = block.mass.of(maximum(0ll, minimum(mass + offset, block.masses - 1)));
      float* tap = taps + 2 * (offset + half) * block.masses + mass;
      tap[0] = filter.smooth[offset];
      tap[block.masses] = filter.curve[offset];
    }
}

// The masses that the next two kernels cover: those owned, and a margin for the apexes' neighbours.
struct Columns {
  i64 first, groups;
  INLINE explicit Columns(const Block& block)
      : first(block.first_owned_mass - MARGIN), groups((block.owned_masses + 2 * MARGIN) / WIDTH) {}
};

// The plane `curved` has only the rows that the time filter needs. Returns the place in it of a cell of the others.
INLINE i64 in_curved(const Block& block, i64 at) {
  return at - (block.first_owned_row - 1 - block.time.half) * block.masses;
}

// An item is WIDTH masses of a row.
KERNEL(filter_masses, const i64* fields, const float* plane, const float* taps, float* smoothed, float* curved) {
  const Block& block = *(const Block*)fields;
  const Columns columns(block);
  const int half = block.mass.half;
  const u64 curved_cells = (block.owned_rows + 2 + 2 * block.time.half) * block.masses;
  FOR_EACH(item) {
    const i64 mass = columns.first + item % columns.groups * WIDTH;
    const i64 at = item / columns.groups * block.masses + mass;
    Floats smooth{}, curve{};
    for (int tap = 0; tap <= 2 * half; tap++) {
      const Floats counts = load_lanes(plane + at + tap - half);
      smooth += load_lanes(taps + 2 * tap * block.masses + mass) * counts;
      curve += load_lanes(taps + (2 * tap + 1) * block.masses + mass) * counts;
    }
    store_lanes(smoothed + at, smooth);
    if ((u64)in_curved(block, at) < curved_cells) store_lanes(curved + in_curved(block, at), curve);
  }
}

// An item is WIDTH masses of an owned row, or of one beside those. A CPU goes down the rows, which stay in its cache.
KERNEL(filter_times, const i64* fields, const float* smoothed, const float* curved, float* output) {
  const Block& block = *(const Block*)fields;
  const Columns columns(block);
  const Filter filter = block.time.of(0);
  const i64 half = block.time.half;
  const i64 rows = block.owned_rows + 2;
  FOR_EACH(item) {
    const i64 row = ON_GPU ? item / columns.groups : item % rows;
    const i64 group = ON_GPU ? item % columns.groups : item / rows;
    const i64 at = (block.first_owned_row - 1 + row) * block.masses + columns.first + group * WIDTH;
    Floats along_time{}, along_mass{};
    for (i64 offset = -half; offset <= half; offset++) {
      along_time += filter.curve[offset] * load_lanes(smoothed + at + offset * block.masses);
      along_mass += filter.smooth[offset] * load_lanes(curved + in_curved(block, at) + offset * block.masses);
    }
    store_lanes(output + at, (along_time + along_mass) * 0.5f);
  }
}

// An item is STRETCH owned cells.
KERNEL(find_apexes, const i64* fields, const float* output, float threshold, u32* count, u32 capacity, float* peaks) {
  const Block& block = *(const Block*)fields;
  const int strides[2] = {(int)block.masses, 1};
  const i64 items_per_row = block.owned_masses / STRETCH;
  FOR_EACH(item) {
    const int row = block.first_owned_row + item / items_per_row;
    const int first = block.first_owned_mass + item % items_per_row * STRETCH;
    for (int mass = first; mass < first + STRETCH; mass++) {
      const float* at = output + row * block.masses + mass;
      if (*at > threshold && is_apex(at, strides)) list_apex(at, strides, {row, mass}, count, capacity, peaks);
    }
  }
}
