// From the amplitudes of a population's variants to its cross-section per area.
//
// `means` carries <|A|^2> from one batch of variants to the next, then the sum of A over the current class of variants,
// and then |<A>|^2 of the classes so far. With SIZE_SPACING, the last two give way to <A exp(i Q d)>,
// <conj(A) exp(i Q d)> and <exp(2 i Q d) - 1>, where 2 d is how much farther than usual two particles of a variant's
// size lie apart (Lazzari, Leroy and Renaud 2007, Phys. Rev. B 76, 125411).
#include "approximations.h"

using V = Lanes<double>;
using C = Complex<V>;
constexpr int L = LANES<double>;

INLINE V load_real(const real* from) {
  V lanes;
  UNROLL for (int k = 0; k < L; k++) set_lane(lanes, k, (double)from[k]);
  return lanes;
}

struct Variant {
  double weight;
  double shift;  // d
  double closing;  // in the last variant of a class, 1 over the class's weight
};

// This batch counts toward <|A|^2> and |<A>|^2 by its shares. In the last, `total` gains `density` times the result.
// A radial paracrystal's formulas are 0 / 0 at Q = 0, and flat to within rounding below `min_q`.
KERNEL(average, const real* amplitudes, const double* variants, i32 count, i32 approximation, const double* q,
       i64 pitch, double distance, double kind, double omega, double eta, double damping, double min_q,
       const double* structure_factors, double power_share, double mean_share, i32 is_first, i32 is_last,
       double* means, double density, double* total) {
  const int rows = approximation == SIZE_SPACING ? 7 : 4;
  FOR_EACH(item) {
    const i64 at = item * L;
    V sum[7] = {}, in_plane{}, spread{};
    UNROLL for (int row = 0; row < 7; row++)
      if (!is_first && row < rows) sum[row] = load_changing_lanes(means + row * pitch + at);
    if (approximation >= SIZE_SPACING) {
      V squared = squared_modulus(C{load_lanes(q + at), load_lanes(q + pitch + at)});
      in_plane = max_lanes(square_root(squared), splat<V>(min_q));
      spread = Steps{kind, omega, eta}.on_line(in_plane * in_plane);
    }
    auto add = [&](int row, C value) { sum[row] += value.re, sum[row + 1] += value.im; };

    for (int number = 0; number < count; number++) {
      const Variant& variant = ((const Variant*)variants)[number];
      const real* from = amplitudes + 2 * number * pitch + at;
      C amplitude{load_real(from), load_real(from + pitch)};
      V weight = splat<V>(variant.weight);
      V power = squared_modulus(amplitude) * weight;
      double shift = variant.shift;
      if (approximation == LOCAL_SPACING) {
        power *= chain_of(step_less_one(in_plane, distance + 2 * shift, damping, spread));
      } else if (approximation == SIZE_SPACING) {
        C phase = exp_i(in_plane * shift) * weight;
        add(1, amplitude * phase);
        add(3, conjugate(amplitude) * phase);
        add(5, exp_i_less_one(in_plane * (2 * shift)) * weight);
      } else {
        add(1, amplitude * weight);
        if (variant.closing != 0) {
          sum[3] += squared_modulus(C{sum[1], sum[2]}) * (variant.closing * mean_share);
          sum[1] = sum[2] = V{};
        }
      }
      sum[0] += power * power_share;
    }

    if (!is_last) {
      UNROLL for (int row = 0; row < 7; row++) if (row < rows) store_lanes(means + row * pitch + at, sum[row]);
      continue;
    }
    V result = sum[0], coherent = sum[3];
    if (approximation == DECOUPLED) result += coherent * (load_lanes(structure_factors + at) - 1);
    if (approximation == MONODISPERSE) result *= load_lanes(structure_factors + at);
    if (approximation == VARIANCE) result -= coherent;
    if (approximation == SIZE_SPACING) {
      C step = step_less_one(in_plane, distance, damping, spread);
      result += size_spacing_term(step, {sum[1], sum[2]}, {sum[3], sum[4]}, {sum[5], sum[6]});
    }
    store_lanes(total + at, load_changing_lanes(total + at) + result * density);
  }
}
