// Measured curves for a batch of candidates. See fit/curves/.
#include "trigonometry.h"

using V = Lanes<double>;
using C = Complex<V>;
constexpr int L = LANES<double>;
constexpr int NODES = 16, VECTORS = NODES / L;
constexpr int MAX_DEPTH = 12;  // of bisections
constexpr double TOLERANCE = 2e-4;  // for a panel's highest terms; the error of its integral is far smaller

// kz^2 = q^2 / 4 + shift. `roughness` is that of the upper interface.
struct Layer { Complex<double> shift; double thickness, roughness; };

// The Gauss-Lobatto rule from 0 to 1, and the matrix from values at its nodes to their Legendre series.
struct Rule { double nodes[NODES], weights[NODES], to_series[NODES][NODES]; };

// The standard deviation of q is the hypotenuse of the point's own, relative q, absolute, and angle dq / d alpha.
struct Beam { double intensity, relative, absolute, angle; };

// Parratt's recursion (1954) with the factors of Nevot and Croce (1980), for the reflected wave alone.
INLINE V reflectivity(const Layer* layers, int layer_count, V q) {
  C ratio{}, below{};
  KEEP_ROLLED for (int index = layer_count - 1; index >= 0; index--) {
    const Layer& layer = layers[index];
    C squared{q * q * 0.25 + layer.shift.re, splat<V>(layer.shift.im)};
    squared.re = squared_modulus(squared) < 1e-48 ? splat<V>(1e-24) : squared.re;  // kz = 0 would divide 0 by 0
    const C kz = square_root(squared);
    if (index < layer_count - 1) {
      C sum = kz + below, difference = kz - below;
      if (const double sigma = layers[index + 1].roughness; sigma > 0) {
        const C exponent = kz * below * splat<V>(-2 * sigma * sigma);
        difference = difference * exp_i(exponent.im) * exponential(min_lanes(exponent.re, splat<V>(50)));
      }
      ratio = (difference + sum * ratio) * reciprocal(sum + difference * ratio);
      if (index) ratio = ratio * exp_i(kz * splat<V>(2 * layer.thickness));
    }
    below = kz;
  }
  return squared_modulus(ratio);
}

// curves[candidate][point]. `centres` has the points' true q, padded to whole vectors. Its rows and those of `factors`
// are `pitch` apart, which is 0 if the candidates share one.
KERNEL(reflect, const double* layers, i32 layer_count, const double* beams, const double* centres,
       const double* factors, i64 pitch, i32 points, double* curves) {
  const i64 vectors = ceil_div(points, L);
  FOR_EACH(item) {
    const i64 candidate = item / vectors, first = item % vectors * L;
    const V q = load_lanes(centres + candidate * pitch + first);
    const V values = reflectivity((const Layer*)layers + candidate * layer_count, layer_count, q);
    for (int k = 0; k < L && first + k < points; k++)
      curves[candidate * points + first + k] =
          lane(values, k) * factors[candidate * pitch + first + k] * ((const Beam*)beams)[candidate].intensity;
  }
}

// Adds a panel's integrals against the Legendre polynomials of its cell, in which it spans `part` from `start`.
INLINE void add_moments(const Rule& rule, const V (&values)[VECTORS], double start, double part, V (&moments)[NODES]) {
  UNROLL for (int v = 0; v < VECTORS; v++) {
    const V x = (load_lanes(rule.nodes + v * L) * part + start) * 2 - 1;
    V term = values[v] * load_lanes(rule.weights + v * L) * part, before{};
    UNROLL for (int k = 0; k < NODES; k++) {
      moments[k] += term;
      const V next = x * term * ((2. * k + 1) / (k + 1)) - before * (k / (k + 1.));
      before = term;
      term = next;
    }
  }
}

// masses[candidate][cell][node], as in instrument/smearing.py: the reflectivity's integral against the node's Lagrange
// polynomial. A cell is bisected until its panels resolve the critical edge and the fringes.
KERNEL(find_masses, const double* layers, i32 layer_count, const double* lobatto, const double* starts,
       const double* widths, const double* factors, i32 cells, double* masses) {
  const Rule& rule = *(const Rule*)lobatto;
  FOR_EACH(item) {
    const Layer* stack = (const Layer*)layers + item / cells * layer_count;
    const i64 cell = item % cells;
    V values[VECTORS], moments[NODES] = {};
    double whole = 0;
    int depth = 0, panel = 0;
    bool is_bisected = false;
    do {
      const double part = 1. / (1 << depth);
      V sum{};
      KEEP_ROLLED for (int v = 0; v < VECTORS; v++) {
        const V q = (load_lanes(rule.nodes + v * L) + (double)panel) * (part * widths[cell]) + starts[cell];
        values[v] = reflectivity(stack, layer_count, q);
        sum += values[v] * load_lanes(rule.weights + v * L);
      }
      double error = 0;
      for (int k = NODES - 3; k < NODES; k++) {
        V term{};
        UNROLL for (int v = 0; v < VECTORS; v++) term += values[v] * load_lanes(rule.to_series[k] + v * L);
        error += MATH(fabs)(sum_of_lanes(term));
      }
      const double mean = sum_of_lanes(sum);
      if (!depth) whole = mean;
      // The panels' errors have any sign, so they add in quadrature.
      if (depth < MAX_DEPTH && error > TOLERANCE * maximum(mean, whole / MATH(sqrt)(part)) + 1e-30) {
        depth++;
        panel *= 2;
        is_bisected = true;
        continue;
      }
      if (is_bisected) add_moments(rule, values, panel * part, part, moments);
      for (panel++; depth && panel % 2 == 0; panel /= 2) depth--;
    } while (depth);

    UNROLL for (int v = 0; v < VECTORS; v++)
      values[v] = is_bisected ? V{} : values[v] * load_lanes(rule.weights + v * L);
    if (is_bisected) {
      UNROLL for (int k = 0; k < NODES; k++) {
        const double moment = sum_of_lanes(moments[k]);
        UNROLL for (int v = 0; v < VECTORS; v++) values[v] += load_lanes(rule.to_series[k] + v * L) * moment;
      }
    }
    UNROLL for (int v = 0; v < VECTORS; v++)
      store_lanes(masses + item * NODES + v * L, values[v] * load_lanes(factors + cell * NODES + v * L) * widths[cell]);
  }
}

// curves[rows[candidate]][point]: the masses under each point's Gaussian, which reaches the nodes of spans[point].
KERNEL(smear, const double* masses, const double* nodes, i64 node_count, const double* beams, const double* q,
       const double* dq, const double* slopes, const double* centres, i64 pitch, const i32* spans, i32 points,
       const i32* rows, double* curves) {
  FOR_EACH(item) {
    const i64 candidate = item / points, point = item % points;
    const Beam beam = ((const Beam*)beams)[candidate];
    const double relative = beam.relative * q[point], angular = beam.angle * slopes[point];
    const double variance =
        dq[point] * dq[point] + relative * relative + beam.absolute * beam.absolute + angular * angular;
    const double centre = centres[candidate * pitch + point];
    V sum{};
    for (i64 node = spans[2 * point]; node < spans[2 * point + 1]; node += L) {
      const V offset = load_lanes(nodes + node) - centre;
      sum += load_lanes(masses + candidate * node_count + node) * exponential(offset * offset * (-0.5 / variance));
    }
    const double mean = maximum(sum_of_lanes(sum), 0.) / MATH(sqrt)(6.283185307179586 * variance);
    curves[rows[candidate] * (i64)points + point] = beam.intensity * mean;
  }
}

// Adds `share` of each image's projection, which fit/curves/grids.py describes, to curves[candidate][point].
KERNEL(project, const double* images, i64 pixels, const i32* firsts, const i64* ends, const double* weights,
       const float* shares, i32 strips, i64 pixel_step, i64 strip_step, double share, i32 points, double* curves) {
  FOR_EACH(item) {
    const i64 point = item % points;
    double sum = 0;
    for (int strip = 0; strip < strips; strip++) {
      const double* pixel = images + item / points * pixels + firsts[point] * pixel_step + strip * strip_step;
      double along = 0;
      for (i64 term = ends[point]; term < ends[point + 1]; term++, pixel += pixel_step) along += weights[term] * *pixel;
      sum += shares[point * strips + strip] * along;
    }
    curves[item] += share * maximum(sum, 0.);
  }
}

KERNEL(copy_values, const double* values, double* target) {
  FOR_EACH(item) target[item] = values[item];
}
