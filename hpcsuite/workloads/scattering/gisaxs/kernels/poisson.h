// Counts with the Poisson distribution, for any mean.
#include "philox.h"

INLINE double poisson_by_inversion(double mean, double uniform) {
  double count = 0, probability = MATH(exp)(-mean);
  // Rounding can leave the probabilities short of 1 in all.
  while (uniform > probability && probability > 0x1p-60) {
    uniform -= probability;
    probability *= mean / ++count;
  }
  return count;
}

// `excess` is count - mean, which a large count is too coarse to give. The terms of the plain formula cancel to
// nothing at large means; those of this one (Loader, 2000) do not.
INLINE double log_poisson_probability(double count, double mean, double excess) {
  if (count < 16) {
    double factorial = 1;
    for (int k = 2; k <= count; k++) factorial *= k;
    return count * MATH(log)(mean) - mean - MATH(log)(factorial);
  }
  double ratio = excess / (count + mean), s = ratio * ratio, t = 1 / (count * count);
  double deviance = s < 1e-4 ? ratio * (excess + 2 * count * s * (1. / 3 + s * (1. / 5 + s * (1. / 7 + s / 9))))
                             : count * MATH(log)(count / mean) - excess;
  double stirling = (1. / 12 - t * (1. / 360 - t * (1. / 1260 - t * (1. / 1680 - t / 1188)))) / count;
  return -deviance - stirling - 0.5 * MATH(log)(6.283185307179586 * count);
}

// Hormann's transformed rejection with squeeze (PTRS, 1993), with his a, b, u and v. The mean is at least 10.
// Each fma is spelled out so that every compiler rounds a candidate alike.
INLINE double poisson_by_rejection(double mean, RandomStream& stream) {
  double b = MATH(fma)(2.53, MATH(sqrt)(mean), 0.931), a = MATH(fma)(0.02483, b, -0.059);
  double surely_under = 0.9277 - 3.6224 / (b - 2);
  double whole = MATH(floor)(mean), fraction = mean - whole;
  for (;;) {
    UniformPair pair = stream.draw();
    double u = pair.first - 0.5, v = pair.second, margin = 0.5 - MATH(fabs)(u);
    double offset = MATH(floor)(MATH(fma)(2 * a / margin + b, u, fraction + 0.43)), count = whole + offset;
    if (margin >= 0.07 && v <= surely_under) return count;
    if (count < 0 || (margin < 0.013 && v > margin)) continue;
    double hat = (1.1239 + 1.1328 / (b - 3.4)) / (a / (margin * margin) + b);
    if (MATH(log)(v * hat) <= log_poisson_probability(count, mean, offset - fraction)) return count;
  }
}

// A negative mean counts as 0, and NaN stays NaN.
INLINE double poisson(double mean, RandomStream& stream) {
  constexpr double NOISE_BELOW_ROUNDING = 1e36;
  if (mean <= 0) return 0;
  if (mean < 10) return poisson_by_inversion(mean, stream.draw().first);
  return mean < NOISE_BELOW_ROUNDING ? poisson_by_rejection(mean, stream) : mean;
}
