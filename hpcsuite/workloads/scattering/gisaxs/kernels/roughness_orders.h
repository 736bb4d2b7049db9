// Diffuse scattering by rough interfaces, to all orders in the correlation of their Gaussian heights
// (Sinha et al. 1988; Holy and Baumbach 1994; de Boer 1996). docs/gisaxs-layers.md has the formulas.
#include "waves.h"

using Values = Lanes<double>;
using Amplitudes = Complex<Values>;
constexpr int L = LANES<double>;
constexpr double INVERSE_ROOT_PI = 0.5641895835477563;

// No job comes near these with a wave that is not zero. They keep the powers finite.
constexpr double MAX_PHASE = 3000, MAX_DECAY = 10;

// An interface within a sum. A pair of interfaces counts if the upper is a source and the lower a target.
struct Member {
  double slot_above, slot_below, thickness_above, thickness_below, sigma;
  double is_source, is_target;
  double decay;  // -ln of the correlation coefficient with the next member
};

// The pairs of interfaces that share one table of spectra.
struct Sum { double begin, end, table, lateral_correlation; };

// BLOCK powers of sigma q_z, from `first` on. Each is one less than its order.
struct Block { double first, stride; };

// At a height u above an interface, a wave is  rising exp(i kz u) + falling exp(-i kz u).
struct LocalWave { Amplitudes kz, rising, falling; };

// The waves of the two layers do not meet at a rough interface, and a kink would scatter. So take the mean of their
// values and slopes, and continue it in the mean medium.
template <class Load>
INLINE LocalWave local_wave(const double* column, i64 pitch, const Member& interface, Load load) {
  auto side = [&](double slot, double thickness, bool is_above) {
    const double* layer = column + (i64)slot * WAVE_FIELDS * pitch;
    auto field = [&](int row) { return Amplitudes{load(layer + row * pitch), load(layer + (row + 1) * pitch)}; };
    Amplitudes kz = field(KZ), leaving = field(is_above ? UP : DOWN), arriving = field(is_above ? DOWN : UP);
    if (thickness > 0) arriving = arriving * exp_i(kz * splat<Values>(thickness));
    return is_above ? LocalWave{kz, leaving, arriving} : LocalWave{kz, arriving, leaving};
  };
  LocalWave above = side(interface.slot_above, interface.thickness_above, true);
  LocalWave below = side(interface.slot_below, interface.thickness_below, false);
  Amplitudes above_squared = above.kz * above.kz, below_squared = below.kz * below.kz;
  Amplitudes squared = (above_squared + below_squared) * splat<Values>(0.5);
  Values least = 1e-10 * squared_modulus(above.kz) + 1e-60;  // at kz = 0 the two parts are infinite and cancel
  squared.re = squared_modulus(squared) < least * least ? least : squared.re;
  Amplitudes kz = square_root(squared);
  Amplitudes value = above.rising + above.falling + below.rising + below.falling;
  Amplitudes slope = above.kz * (above.rising - above.falling) + below.kz * (below.rising - below.falling);

  // The graded profile bends a slow wave. These are the means of that over the heights, to first order in the step.
  // The rate at which it fades for faster waves is fitted to the exact waves of that profile.
  double sigma = interface.sigma;
  Values fading = exponential(squared_modulus(kz) * (-1.5 * sigma * sigma));
  Amplitudes bend = plus_i(Amplitudes{}, above_squared - below_squared) * (fading * (sigma * INVERSE_ROOT_PI));
  Amplitudes bent_value = value + bend * slope * splat<Values>(sigma * sigma / 3);
  slope = (slope + bend * value) * reciprocal(kz);
  value = bent_value;
  return {kz, (value + slope) * splat<Values>(0.25), (value - slope) * splat<Values>(0.25)};
}

INLINE Amplitudes power(Amplitudes base, i32 exponent) {
  Amplitudes result = exponent & 1 ? base : constant<Amplitudes>(1);
  while (exponent >>= 1) {
    base = base * base;
    if (exponent & 1) result = result * base;
  }
  return result;
}

INLINE Values within(Values x, double limit) {
  return min_lanes(max_lanes(x, splat<Values>(-limit)), splat<Values>(limit));
}

// The terms  exp(-p^2 / 2) (plus p^m + minus (-p)^m)  of one block, times  exp(first / 2) first^(-m / 2),
// which keeps them in range. The tables undo that factor.
struct Terms {
  Amplitudes current, next, factor;

  INLINE Terms(Amplitudes p, Amplitudes plus, Amplitudes minus, i32 first, i32 stride) {
    p = {within(p.re, MAX_PHASE), within(p.im, MAX_DECAY)};
    if (first) p = p * splat<Values>(1 / MATH(sqrt)((double)first));
    Amplitudes square = p * p;
    Amplitudes start = exp_i(square.im * -0.5) * exponential(((first ? 1.0 : 0.0) - square.re) * 0.5);
    if (first) start = power(p * start, first);
    if (first & 1) minus = -minus;
    factor = power(p, stride);
    current = start * (plus + minus);
    next = start * (plus - minus) * factor;
  }

  INLINE Amplitudes take() {
    Amplitudes term = current;
    current = next;
    next = term * factor * factor;
    return term;
  }
};

// Cubic interpolation in a table of logarithms, [column][BLOCK], at a place that is counted in columns.
INLINE void interpolate(const double* table, i32 columns, Values place, Values (&logarithms)[BLOCK]) {
  for (int k = 0; k < L; k++) {
    double x = minimum(maximum(lane(place, k), 0.0), columns - 1.0);
    i32 left = minimum(maximum((i32)x - 1, 0), columns - 4);
    x -= left;
    double a = (1 - x) * (x - 2) * (x - 3) * (1.0 / 6), b = x * (x - 2) * (x - 3) * 0.5;
    double c = x * (1 - x) * (x - 3) * 0.5, d = x * (x - 1) * (x - 2) * (1.0 / 6);
    const double* at = table + left * BLOCK;
    UNROLL for (int n = 0; n < BLOCK; n++)
      set_lane(logarithms[n], k, a * at[n] + b * at[BLOCK + n] + c * at[2 * BLOCK + n] + d * at[3 * BLOCK + n]);
  }
}

// Whether the block's orders matter where |sigma q_z|^2 is `largest`, as last_order says in Python.
INLINE auto reaches(Values largest, const Block& block) {
  return largest + 7 * square_root(largest) + 3 >= block.first;
}

// An interface's amplitude in each order of a block, from plane waves. It raises `largest`, as `reaches` takes it.
struct LocalOrders {
  Terms along, against;

  INLINE static LocalOrders of(const Member& here, const Block& block, const double* waves, i64 pitch, i64 column,
                               Amplitudes strength, Values& largest) {
    auto in = local_wave(waves + pitch - 1, pitch, here, [](const double* at) { return splat<Values>(*at); });
    auto out = local_wave(waves + column, pitch, here, [](const double* at) { return load_lanes(at); });
    Amplitudes rising = in.rising * strength, falling = in.falling * strength;
    Values sigma = splat<Values>(here.sigma);
    Amplitudes p_along = (in.kz + out.kz) * sigma, p_against = (in.kz - out.kz) * sigma;
    largest = max_lanes(largest, max_lanes(squared_modulus(p_along), squared_modulus(p_against)));
    const i32 first = (i32)block.first, stride = (i32)block.stride;
    return {Terms(p_along, rising * out.rising, falling * out.falling, first, stride),
            Terms(p_against, rising * out.falling, falling * out.rising, first, stride)};
  }

  INLINE Amplitudes take(int) { return along.take() + against.take(); }
};

// One stack's waves from graded_waves.cu. nodes[slot above an interface][count] are the edges across its heights, and
// weights[count][BLOCK] are those of one block.
struct GradedWaves {
  const double* values;
  const i32* nodes;
  const double* weights;
  i32 edge_count, count;
};

// The same from the exact waves of the mean profile: their product's Hermite coefficients, by Mehler's expansion.
struct GradedOrders {
  Amplitudes sums[BLOCK], strength;

  INLINE static GradedOrders of(const Member& here, const GradedWaves& graded, const double* waves, i64 pitch,
                                i64 column, Amplitudes strength, Values& largest) {
    GradedOrders orders{{}, strength};
    const i32* nodes = graded.nodes + (i64)here.slot_above * graded.count;
    const double* entering = graded.values + first_edge(pitch - 1, graded.edge_count);
    const double* leaving = graded.values + first_edge(column, graded.edge_count);
    for (i32 node = 0; node < graded.count; node++) {
      const double *in = entering + 2 * TILE * nodes[node], *out = leaving + 2 * TILE * nodes[node];
      const Amplitudes product = Amplitudes{splat<Values>(in[0]), splat<Values>(in[TILE])} *
                                 Amplitudes{load_lanes(out), load_lanes(out + TILE)};
      UNROLL for (int n = 0; n < BLOCK; n++)
        orders.sums[n] = orders.sums[n] + product * splat<Values>(graded.weights[node * BLOCK + n]);
    }
    Values in_squared{}, out_squared{};  // the larger |kz|^2 of the two layers
    UNROLL for (int side = 0; side < 2; side++) {
      const double* kz = waves + ((i64)(side ? here.slot_below : here.slot_above) * WAVE_FIELDS + KZ) * pitch;
      const Complex<double> in{kz[pitch - 1], kz[2 * pitch - 1]};
      const Amplitudes out{load_lanes(kz + column), load_lanes(kz + pitch + column)};
      in_squared = max_lanes(in_squared, splat<Values>(squared_modulus(in)));
      out_squared = max_lanes(out_squared, squared_modulus(out));
    }
    const Values phase = (square_root(in_squared) + square_root(out_squared)) * here.sigma;
    largest = max_lanes(largest, phase * phase);
    return orders;
  }

  INLINE Amplitudes take(int n) { return sums[n] * strength; }
};

// Adds the pairs of these interfaces in each of a block's orders, and raises `largest`. `sld` gives that of a slot.
// Correlations multiply from one interface to the next, so one running sum holds all the sources above.
template <class Sld>
INLINE void add_pairs(const Member* begin, const Member* end, const Block& block, const GradedWaves& graded,
                      const double* waves, i64 pitch, i64 column, Sld sld, Values& largest, Values (&pairs)[BLOCK]) {
  const i32 first = (i32)block.first, stride = (i32)block.stride;
  Amplitudes sources[BLOCK] = {};
  for (const Member* member = begin; member < end; member++) {
    const Member& here = *member;
    Complex<double> step = (sld((i64)here.slot_below) - sld((i64)here.slot_above)) * here.sigma;
    Amplitudes strength{splat<Values>(step.re), splat<Values>(step.im)};
#if GRADED
    auto orders = GradedOrders::of(here, graded, waves, pitch, column, strength, largest);
#else
    auto orders = LocalOrders::of(here, block, waves, pitch, column, strength, largest);
#endif
    double correlation = MATH(exp)(-here.decay * (first + 1)), fading = MATH(exp)(-here.decay * stride);
    UNROLL for (int n = 0; n < BLOCK; n++) {
      Amplitudes amplitude = orders.take(n), source = amplitude * splat<Values>(here.is_source);
      Amplitudes partners = sources[n] + sources[n] + source;
      pairs[n] += (amplitude.re * partners.re + amplitude.im * partners.im) * here.is_target;
      sources[n] = (sources[n] + source) * splat<Values>(correlation);
      correlation *= fading;
    }
  }
}
