// Finds the peaks that the filters do not fit: those far wider than the typical one, and those that the run's end cuts.
// Seeds are the local maxima of the sum over drift, smoothed along m/z. Each broad 3D peak is then split along drift.
#include "chromatogram.h"
#include "neighbourhood.h"

constexpr float MIN_BROAD = 1.6f;  // in typical widths
constexpr float MIN_FLANK = 0.3f;  // of a seed's height, 0.8 typical widths away; a typical peak has 0.17 there
constexpr int SEED_MARGIN = MARGIN / 2;  // masses beside the owned ones whose broad peaks may cover owned apexes

// Counts every seed, and lists up to `capacity`. An item is STRETCH masses of a row from `first_row` on.
KERNEL(list_broad_seeds, const i64* fields, const i64* search_fields, const float* smoothed, i64 first_row,
       i64 items_per_row, float threshold, u32* count, u32 capacity, i32* seeds) {
  const Block& block = *(const Block*)fields;
  const TimeSearch& search = *(const TimeSearch*)search_fields;
  const i64 pitch = block.masses, flank = maximum(2, (int)(0.8 * search.typical_width + 0.5)) * pitch;
  FOR_EACH(item) {
    const i64 row = first_row + item / items_per_row;
    const int first = block.first_owned_mass - SEED_MARGIN + item % items_per_row * STRETCH;
    const int stop = minimum<int>(first + STRETCH, block.first_owned_mass + block.owned_masses + SEED_MARGIN);
    for (int mass = first; mass < stop; mass++) {
      const float* at = smoothed + row * pitch + mass;
      if (!(*at > threshold) || at[-1] >= *at || at[1] > *at || at[pitch] > *at) continue;
      if (row > search.first_row && at[-pitch] >= *at) continue;
      float flanks = 0;
      for (int k = -1; k <= 1; k++) flanks += at[k * pitch - flank] + at[k * pitch + flank];
      const bool is_near_an_end = minimum(row - search.first_row, search.last_row - row) < search.typical_width;
      if (!is_near_an_end && flanks < 2 * MIN_FLANK * (at[-pitch] + *at + at[pitch])) continue;
      if (const u32 number = atomic_increment(count); number < capacity) {
        seeds[2 * number] = row;
        seeds[2 * number + 1] = mass;
      }
    }
  }
}

// Measures a peak along m/z and drift, in the sum of its rows above half height.
template <int AXES> struct BroadPeak {
  // The few 4D peaks read many points each, so a warp shares that work. Its threads do all else alike.
  static constexpr int THREADS = AXES == 3 ? WARP_SIZE : 1;
  Neighbourhood<AXES> around;
  ChromatographicPeak found;
  int rows[2];  // from the seed
  float gain, min_snr;

  template <class Value> INLINE bool find(const TimeSearch& search, float* scratch, Value value) {
    auto is_wanted = [&](const Elution& peak) {
      return peak.fwhm >= MIN_BROAD * search.typical_width || (peak.is_cut() && peak.cut_level() > 0.5f * peak.top);
    };
    if (!find_peak<THREADS>(search, around.cells[TIME], scratch, value, is_wanted, found, around.thread)) return false;
    rows[0] = (int)MATH(floorf)(found.elution.halves[0]);
    rows[1] = (int)MATH(ceilf)(found.elution.halves[1]);
    return true;
  }

  // Fills the profile along m/z, and returns false if it is no ion's.
  INLINE bool along_mass(float* scratch, Peak<AXES>& peak) const {
    const int reach = profile_reach(around.width(MASS));
    const Profile profile{scratch + reach, reach, around.width(MASS)};
    if (THREADS > 1) sync_warp();
    for (int at = around.thread - reach; at <= reach; at += THREADS) {
      float sum = 0;
      for (int row = rows[0]; row <= rows[1]; row++) sum += around.column(row, at);
      profile.counts[at] = sum;
    }
    if (THREADS > 1) sync_warp();
    const float variance = AXES == 3 ? gain * 0.75f * around.smoothing(DRIFT, 0) : gain;
    if (!around.curves(MASS, profile, variance, min_snr, peak.shapes[MASS].snr)) return false;
    describe(MASS, profile, peak);
    return true;
  }

  // The filters' output at this offset from the profile's middle.
  CALLED_ON_GPU float filtered(int axis, const float* counts, int offset) const {
    const Filter taps = around.filter(axis, 0);
    float sum = 0;
    for (int at = -around.half(axis); at <= around.half(axis); at++)
      sum += (taps.smooth[at] + taps.curve[at]) * counts[offset + at];
    return sum / 2;
  }

  // Also turns the peak's area from one of heights along this axis into one of counts.
  CALLED_ON_GPU void describe(int axis, const Profile& profile, Peak<AXES>& peak) const {
    Shape& shape = peak.shapes[axis];
    profile.describe(shape);
    const float middle = filtered(axis, profile.counts, 0);
    const float rise = middle - filtered(axis, profile.counts, -1), fall = middle - filtered(axis, profile.counts, 1);
    shape.apex = rise + fall > 0 ? maximum(-2.f, minimum((rise - fall) / (2 * (rise + fall)), 2.f)) : 0;
    const float base = profile.baseline();
    float height = 0;
    for (int at = -around.half(axis); at <= around.half(axis); at++)
      height += around.smoothing(axis, at) * (profile.counts[at] - base);
    peak.area *= maximum(0.f, profile.mean(shape) - base) * (shape.stop - shape.start + 1) / height;
  }

  INLINE void start(Peak<AXES>& peak) const {
    for (int axis = 0; axis < AXES; axis++) peak.cells[axis] = around.cells[axis];
    peak.cells[TIME] += found.elution.describe(peak.shapes[TIME]);
    peak.shapes[TIME].snr = found.snr;
    peak.intensity = found.elution.height();
    peak.area = found.area;
  }
};

// The seed of a broad 3D peak, and its rows above half height, counted from there.
struct Parent { i32 row, mass, rows[2]; };

// Lists a 4D peak for each apex along drift that is itself broad.
template <class List>
INLINE void split_by_drift(BroadPeak<3>& child, const Parent& parent, const TimeSearch& search, int drift_reach,
                           float* scratch, float threshold, List list) {
  const Block& block = child.around.block;
  const int thread = child.around.thread;
  float* counts = scratch + drift_reach;
  scratch = counts + block.drifts + drift_reach;
  sync_warp();
  for (int at = thread - drift_reach; at < block.drifts + drift_reach; at += WARP_SIZE) counts[at] = 0;
  sync_warp();
  // Every thread sees every point, so that the sums have a fixed order.
  const int masses = child.around.half(MASS);
  for (int row = parent.rows[0]; row <= parent.rows[1]; row++)
    for (const Point point : child.around.points(row, -masses, masses))
      if (const int drift = block.drift_of(point); drift % WARP_SIZE == thread)
        counts[drift] += point.count * child.around.smoothing(MASS, block.mass_of(point) - parent.mass);
  sync_warp();
  for (int drift = 0; drift < block.drifts; drift++) {
    child.around.cells[DRIFT] = drift;
    const float output = child.filtered(DRIFT, counts, drift);
    if (output < threshold || child.filtered(DRIFT, counts, drift - 1) >= output ||
        child.filtered(DRIFT, counts, drift + 1) > output)
      continue;
    const Profile profile{counts + drift, profile_reach(child.around.width(DRIFT)), child.around.width(DRIFT)};
    Peak<3> peak;
    const float variance = child.gain * 0.75f * child.around.smoothing(MASS, 0);
    if (!child.around.curves(DRIFT, profile, variance, child.min_snr, peak.shapes[DRIFT].snr)) continue;
    if (!child.find(search, scratch, [&](int row) { return child.around.smoothed(TIME, row); })) continue;
    // One that elutes beside the parent has a seed of its own.
    if (child.found.elution.apex < parent.rows[0] || child.found.elution.apex > parent.rows[1]) continue;
    child.start(peak);
    child.describe(DRIFT, profile, peak);
    if (peak.intensity > threshold && child.along_mass(scratch, peak)) list(peak);
  }
}

// An item takes every items-th seed. It counts every 3D peak, and lists up to `capacity` of them, also as parents.
KERNEL(measure_broad_seeds, const i64* fields, const i64* search_fields, const float* smoothed, const i32* seeds,
       i64 seed_count, i64 items, float gain, float threshold, float* scratch, i64 item_floats, u32* count,
       u32 capacity, float* peaks, i32* parents) {
  const Block block = *(const Block*)fields;
  const TimeSearch search = *(const TimeSearch*)search_fields;
  FOR_EACH(item) {
    float* own_scratch = scratch + item * item_floats;
    for (i64 number = item; number < seed_count; number += items) {
      BroadPeak<2> broad{{block, {seeds[2 * number], seeds[2 * number + 1]}, 0}};
      broad.gain = gain;
      broad.min_snr = search.min_snr;
      const float* seed = smoothed + seeds[2 * number] * block.masses + seeds[2 * number + 1];
      const int reach = minimum((int)(broad.around.width(MASS) / 2) + 1, SEED_MARGIN - 1);
      auto value = [&](int row) {
        const float* at = seed + row * block.masses;
        bool has_rival = false;
        for (int mass = -reach; mass <= reach; mass++)
          has_rival |= at[mass] > *seed || (at[mass] == *seed && at + mass < seed);
        return MATH(copysignf)(*at, has_rival ? -1.f : 1.f);
      };
      if (!broad.find(search, own_scratch, value)) continue;
      Peak<2> peak;
      broad.start(peak);
      if (!(peak.intensity > threshold && broad.along_mass(own_scratch, peak))) continue;
      if (const u32 row = atomic_increment(count); row < capacity) {
        ((Peak<2>*)peaks)[row] = peak;
        ((Parent*)parents)[row] = {seeds[2 * number], seeds[2 * number + 1], {broad.rows[0], broad.rows[1]}};
      }
    }
  }
}

// WARP_SIZE items take every warps-th parent. They count every 4D peak, and list up to `capacity`.
KERNEL(split_broad_peaks, const i64* fields, const i64* search_fields, const i32* parents, i64 parent_count, i64 warps,
       float gain, float threshold, i32 drift_reach, float* scratch, i64 warp_floats, u32* count, u32 capacity,
       float* peaks) {
  const Block block = *(const Block*)fields;
  const TimeSearch search = *(const TimeSearch*)search_fields;
  FOR_EACH(item) {
    const int thread = item % WARP_SIZE;
    float* own_scratch = scratch + item / WARP_SIZE * warp_floats;
    for (i64 number = item / WARP_SIZE; number < parent_count; number += warps) {
      const Parent parent = ((const Parent*)parents)[number];
      BroadPeak<3> child{{block, {parent.row, parent.mass, 0}, thread}};
      child.gain = gain;
      child.min_snr = search.min_snr;
      split_by_drift(child, parent, search, drift_reach, own_scratch, threshold, [&](const Peak<3>& peak) {
        if (thread != 0) return;
        if (const u32 row = atomic_increment(count); row < capacity) ((Peak<3>*)peaks)[row] = peak;
      });
    }
  }
}
