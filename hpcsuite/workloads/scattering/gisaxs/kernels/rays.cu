// From a grid on the detector to rays: rays[5][pitch] gets q, the sine of the exit angle, and the factor from a
// cross-section per area to counts. A pixel that sees nothing, or is only padding, gets the direct beam and a factor
// of 0.
#include "rays.h"

KERNEL(trace, const double* fields, i32 kind, u32 rows, u32 columns, u32 count, u32 pitch,
       i32 sees_above, i32 sees_below, double* rays) {
  const Geometry& geometry = *(const Geometry*)fields;
  const double* positions = (const double*)(&geometry + 1);
  FOR_EACH(item) {
    V pixel, up, aside;
    u32 first = item * L, row_number = first / columns, column_number = first % columns;
    UNROLL for (int k = 0; k < L; k++) {
      set_lane(pixel, k, (double)(first + k));
      set_lane(up, k, positions[minimum(row_number, rows - 1)]);
      set_lane(aside, k, positions[rows + column_number]);
      if (++column_number == columns) {
        column_number = 0;
        row_number++;
      }
    }
    const Ray ray = ray_at(geometry, kind, up, aside);
    const Triple<V> exit = ray.exit;
    V factor = ray.factor;
    factor = factor * (exit.z >= 0 ? splat<V>(sees_above) : splat<V>(sees_below));
    factor = pixel < count ? max_lanes(factor, V{}) : V{};

    auto put = [&](int field, V value) { store_lanes(rays + (i64)field * pitch + first, value); };
    put(0, factor > 0 ? geometry.k * (exit.x - geometry.beam.x) : V{});
    put(1, factor > 0 ? geometry.k * (exit.y - geometry.beam.y) : V{});
    put(2, factor > 0 ? geometry.k * (exit.z - geometry.beam.z) : V{});
    V unseen_sine = pixel == pitch - 1 ? splat<V>(-geometry.beam.z) : splat<V>(geometry.beam.z);
    put(3, factor > 0 ? exit.z : unseen_sine);
    put(4, factor);
  }
}

// Adds the counts of a box to an image whose rows are `stride` long.
KERNEL(deposit, const double* total, const double* factors, u32 columns, i64 stride, double* image) {
  FOR_EACH(pixel) {
    double& counts = image[(u32)pixel / columns * stride + (u32)pixel % columns];
    if (factors[pixel] > 0) counts += factors[pixel] * maximum(0.0, total[pixel]);
  }
}

// From the rays of a grid that is `columns` wide to sums[row of the grid][pixel].
KERNEL(sum_columns, const double* total, const double* factors, u32 columns, const double* rule, u32 pixels,
       u32 term_count, double* sums) {
  const Terms terms(rule, pixels, term_count);
  FOR_EACH(item) {
    const u32 pixel = (u32)item % pixels;
    const i64 row = (i64)((u32)item / pixels) * columns;
    double sum = 0;
    for (i32 term = terms.starts[pixel]; term < terms.starts[pixel + 1]; term++) {
      const i64 ray = row + terms.nodes[term];
      if (factors[ray] > 0) sum += terms.weights[term] * factors[ray] * maximum(0.0, total[ray]);
    }
    sums[item] = sum;
  }
}

// Adds sums[][columns] to an image whose rows are `stride` long. An item is a run of lanes along a row of pixels.
KERNEL(sum_rows, const double* sums, u32 columns, const double* rule, u32 pixels, u32 term_count, i64 stride,
       double* image) {
  const Terms terms(rule, pixels, term_count);
  const u32 runs = ceil_div(columns, L);
  FOR_EACH(item) {
    const u32 pixel = (u32)item / runs, first = (u32)item % runs * L;
    V sum{};
    for (i32 term = terms.starts[pixel]; term < terms.starts[pixel + 1]; term++)
      sum += load_lanes(sums + (i64)terms.nodes[term] * columns + first) * terms.weights[term];
    UNROLL for (int k = 0; k < L; k++)
      if (first + k < columns) image[pixel * stride + first + k] += lane(sum, k);
  }
}

// Some weights are negative, which may show where the intensity is all but 0.
KERNEL(drop_negatives, double* image) {
  FOR_EACH(pixel) image[pixel] = maximum(0.0, image[pixel]);
}
