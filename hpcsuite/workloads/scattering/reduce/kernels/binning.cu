// The mean intensity in each bin of each frame: sum(value - dark) / sum(weight), over its valid pixels.
//
// The table is a sliced ELLPACK matrix. A slice is LANES<float> consecutive bins, and has the rows starts[slice] to
// starts[slice + 1]. A row has one entry for each lane; those that pad a shorter bin have the weight 0.
// With COUNTS, a value times its frame's gain is its variance, and a negative one is invalid. Otherwise NaN is.
#include "lanes.h"

using Floats = Lanes<float>;
constexpr int WIDTH = LANES<float>;

template <class T> INLINE Floats gathered(const T* frame, const i32* pixels) {
  Lanes<T> values = {};
  UNROLL for (int l = 0; l < WIDTH; l++) set_lane(values, l, frame[pixels[l]]);
#if ON_GPU
  return values;
#else
  return __builtin_convertvector(values, Floats);
#endif
}

// Kahan's sum, since a bin of a cut may have a million pixels.
struct Sum {
  Floats total = {};
  Floats excess = {};

  INLINE void add(Floats value) {
    Floats step = value - excess;
    Floats next = total + step;
    excess = (next - total) - step;
    total = next;
  }
};

INLINE Floats square_roots(Floats squares) {
  float values[WIDTH];
  store_lanes(values, squares);
  KEEP_ROLLED for (int l = 0; l < WIDTH; l++) values[l] = MATH(sqrtf)(values[l]);
  return load_changing_lanes(values);
}

INLINE void store_bins(float* to, Floats values, i64 left) {
  if (left >= WIDTH) return store_lanes(to, values);
  for (int l = 0; l < left; l++) to[l] = lane(values, l);
}

// An item is a slice of a frame. `limits` are the counts at which the frames saturate, and `scales` their monitors.
// A gain of NaN makes the errors NaN. The dark image has `dark_share` of the variance of one exposure.
// Arrays whose `has_` is 0 are not touched. `centroids` gets the weighted mean of the `positions`.
KERNEL(bin_frames, const PIXEL* frames, const float* variances, u32 frame_count, i64 frame_size, const float* limits,
       const float* scales, const float* gains, i64 bins, const i64* starts, const i32* pixels, const float* weights,
       i32 has_darks, const float* darks, float dark_share, i32 has_positions, const float* positions,
       float* intensities, i32 has_errors, float* errors, float* centroids) {
  u32 slices = ceil_div(bins, WIDTH);
  Floats zero = splat<Floats>(0);
  Floats missing = splat<Floats>(same_bits<float>(0x7fc00000u));
  FOR_EACH(item) {
    // A GPU's neighbouring threads read neighbouring entries. A CPU uses a slice's rows again while it has them cached.
    u32 frame = ON_GPU ? (u32)item / slices : (u32)item % frame_count;
    u32 slice = ON_GPU ? (u32)item % slices : (u32)item / frame_count;
    float gain = gains[frame];
    Sum signal, variance, norm, moment;
    for (i64 at = starts[slice] * WIDTH; at < starts[slice + 1] * WIDTH; at += WIDTH) {
      Floats value = gathered(frames + frame * frame_size, pixels + at);
      Floats weight = load_lanes(weights + at);
      weight = value < limits[frame] ? weight : zero;
      if (COUNTS) weight = value >= zero ? weight : zero;
      Floats dark = has_darks ? load_lanes(darks + at) : zero;
      signal.add(weight > zero ? value - dark : zero);
      norm.add(weight);
      if (has_errors) {
        Floats own = COUNTS ? value * gain : gathered(variances + frame * frame_size, pixels + at);
        variance.add(weight > zero ? own + magnitude(dark) * (gain * dark_share) : zero);
      }
      if (has_positions) moment.add(weight * load_lanes(positions + at));
    }

    i64 first = frame * bins + (i64)slice * WIDTH;
    i64 left = bins - (i64)slice * WIDTH;
    Floats total = norm.total;
    Floats factor = total > zero ? 1 / (total * scales[frame]) : missing;
    store_bins(intensities + first, signal.total * factor, left);
    if (has_errors) {
      Floats squares = variance.total;
      // A bin without counts is as uncertain as one with a single count.
      store_bins(errors + first, square_roots(squares > zero ? squares : zero + gain * gain) * factor, left);
    }
    if (has_positions) store_bins(centroids + first, total > zero ? moment.total / total : missing, left);
  }
}
