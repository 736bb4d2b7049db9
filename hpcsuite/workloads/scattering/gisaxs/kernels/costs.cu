// The cost of each candidate's image, at the scale and background that suit it best; see fit/objective.py.
// TEAM threads take one candidate, and add in a fixed order, so a cost does not depend on the rest of the batch.
#include "logarithm.h"

using V = Lanes<double>;
constexpr int L = LANES<double>;
constexpr int TEAM = ON_GPU ? BLOCK_THREADS : 1;
constexpr int POISSON = 0, CHI_SQUARE = 1;
constexpr int MAX_STEPS = 60;
constexpr double MAX_FACTOR = 30;  // by which one step may change the scale or the background

// A generation has about as many candidates as a GPU has multiprocessors, so it takes large teams to fill them.
#if ON_GPU
#undef LAUNCH_BOUNDS
#define LAUNCH_BOUNDS __launch_bounds__(TEAM, 2)
#endif

template <int COUNT> INLINE void add_up(double (&sums)[COUNT]) {
#if ON_GPU
  __shared__ double of_warps[TEAM / 32][COUNT];
  __syncthreads();
  UNROLL for (int k = 0; k < COUNT; k++) {
    UNROLL for (int apart = 1; apart < 32; apart *= 2) sums[k] += __shfl_xor_sync(~0u, sums[k], apart);
    if (threadIdx.x % 32 == 0) of_warps[threadIdx.x / 32][k] = sums[k];
  }
  __syncthreads();
  UNROLL for (int k = 0; k < COUNT; k++) {
    sums[k] = of_warps[threadIdx.x % (TEAM / 32)][k];
    UNROLL for (int apart = 1; apart < TEAM / 32; apart *= 2) sums[k] += __shfl_xor_sync(~0u, sums[k], apart);
  }
#endif
}

// Pixels that are left out have negative counts. Only chi_square reads the variances, which may be the counts.
struct Image {
  const double *model, *counts, *variances;
  i64 pixels, member;
  double min_count;

  // The sums over the fitted pixels of the terms that `visit` finds from the model, the count and the variance.
  template <int COUNT, class Visit> INLINE void sum(double (&sums)[COUNT], Visit visit) const {
    V partial[COUNT] = {};
    auto add = [&](V model, V count, V variance) {
      V terms[COUNT];
      visit(model, count, variance, terms);
      UNROLL for (int k = 0; k < COUNT; k++) partial[k] += count >= 0 ? terms[k] : V{};
    };
    UNROLL_ON_GPU(4) for (i64 pixel = member * L; pixel + L <= pixels; pixel += TEAM * L)
      add(load_lanes(model + pixel), load_lanes(counts + pixel), load_lanes(variances + pixel));
    if (const int left = pixels % L) {
      auto last = [&](const double* values) {
        V lanes = splat<V>(-1);
        for (int k = 0; k < left; k++) set_lane(lanes, k, values[pixels - left + k]);
        return lanes;
      };
      add(last(model), last(counts), last(variances));
    }
    UNROLL for (int k = 0; k < COUNT; k++) sums[k] = sum_of_lanes(partial[k]);
    add_up(sums);
  }
  INLINE V at_least(V value, double limit) const { return value > limit ? value : splat<V>(limit); }
  INLINE V expected(V scaled) const { return at_least(scaled, 1e-9 * min_count); }
};

// Half the cost's slope against the expected count, and its curvature: on average, or as observed.
struct Derivatives { V slope, weight; };

INLINE Derivatives derivatives_of(const Image& image, int kind, V count, V variance, V expected, bool as_observed) {
  if (kind == POISSON) {
    const V inverse = 1 / expected, ratio = count * inverse;
    return {1 - ratio, as_observed ? ratio * inverse : inverse};
  }
  const V inverse = 1 / (kind == CHI_SQUARE ? image.at_least(variance, image.min_count) : expected + image.min_count);
  if (kind == CHI_SQUARE) return {(expected - count) * inverse, inverse};
  return {-logarithm((count + image.min_count) * inverse) * inverse, inverse * inverse};
}

INLINE V cost_of(const Image& image, int kind, V count, V variance, V expected) {
  if (kind == POISSON) return 2 * (expected - count + count * logarithm((count > 0 ? count : expected) / expected));
  if (kind == CHI_SQUARE) return (count - expected) * (count - expected) / image.at_least(variance, image.min_count);
  const V residual = logarithm((count + image.min_count) / (expected + image.min_count));
  return residual * residual;
}

// Newton's step for the scale or the background, kept positive and within a factor.
INLINE double step_of(double value, double slope, double curvature) {
  const double without_curvature = slope > 0 ? -value : 0;
  const double step = curvature > 0 ? -slope / curvature : without_curvature;
  return maximum(value / MAX_FACTOR, minimum(value + step, value * MAX_FACTOR)) - value;
}

// One step of Newton's method for both. Returns whether they have converged.
INLINE bool improve(const Image& image, int kind, bool as_observed, bool free_scale, bool free_background,
                    double& scale, double& background) {
  double sums[5];  // the gradient by scale and background, and then the three entries of the Hessian
  image.sum(sums, [&](V model, V count, V variance, V* terms) {
    const V expected = image.expected(scale * model + background);
    const Derivatives d = derivatives_of(image, kind, count, variance, expected, as_observed);
    terms[0] = d.slope * model;
    terms[1] = d.slope;
    terms[2] = d.weight * model * model;
    terms[3] = d.weight * model;
    terms[4] = d.weight;
  });
  const double coupling = sums[2] > 0 && free_scale ? sums[3] / sums[2] : 0;
  const double trial =
      free_background ? step_of(background, sums[1] - coupling * sums[0], sums[4] - coupling * sums[3]) : 0;
  const double scale_step = free_scale ? step_of(scale, sums[0] + trial * sums[3], sums[2]) : 0;
  const double background_step = free_background ? step_of(background, sums[1] + scale_step * sums[3], sums[4]) : 0;
  scale += scale_step;
  background += background_step;
  const double size = scale * (scale * sums[2] + 2 * background * sums[3]) + background * background * sums[4];
  return !(MATH(fabs)(scale_step * sums[0]) + MATH(fabs)(background_step * sums[1]) > 1e-11 * size);
}

// outcomes[candidate] holds a scale and a background, each negative if it is to be solved for, and gets the cost.
KERNEL(find_costs, const double* models, const double* counts, const double* variances, i64 pixels, i32 kind,
       double min_count, double* outcomes) {
  FOR_EACH(item) {
    double* outcome = outcomes + item / TEAM * 3;
    const Image image{models + item / TEAM * pixels, counts, variances, pixels, item % TEAM, min_count};
    double scale = outcome[0], background = outcome[1], totals[3] = {};
    image.sum(totals, [&](V model, V count, V, V* terms) {
      terms[0] = model;
      terms[1] = count;
      terms[2] = splat<V>(1);
    });
    const bool free_scale = scale < 0, free_background = background < 0;
    if (free_scale) scale = totals[0] > 0 ? 0.9 * totals[1] / totals[0] : 1;
    if (free_background) background = 0.1 * totals[1] / totals[2];
    for (int step = 0; step < MAX_STEPS && (free_scale || free_background); step++)
      if (improve(image, kind, step >= 2, free_scale, free_background, scale, background)) break;

    double cost[1];
    image.sum(cost, [&](V model, V count, V variance, V* terms) {
      terms[0] = cost_of(image, kind, count, variance, image.expected(scale * model + background));
    });
    if (item % TEAM == 0) {
      outcome[0] = scale;
      outcome[1] = background;
      outcome[2] = cost[0];
    }
  }
}

// Puts a box into an image whose rows are `stride` long.
KERNEL(copy_box, const real* box, u32 columns, i64 stride, double* image) {
  FOR_EACH(pixel) image[(u32)pixel / columns * stride + (u32)pixel % columns] = box[pixel];
}
