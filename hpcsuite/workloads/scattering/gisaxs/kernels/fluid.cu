// From the amplitudes of a 3D fluid's variants to its cross-section per area; dwba/fluid.py has the formula.
// As in parts.h, bit 0 of a term's index says that the incident wave runs up, and bit 1 that the exit wave does.
#include "waves.h"

using V = Lanes<double>;
using C = Complex<V>;
constexpr int L = LANES<double>, TERMS = 4;
constexpr double MIN_KZ = 1e-3;  // in 1/nm. A wave's two directions grow as 1 / kz, and cancel

INLINE C load_amplitude(const real* from, i64 pitch) {
  C lanes;
  UNROLL for (int k = 0; k < L; k++) {
    set_lane(lanes.re, k, (double)from[k]);
    set_lane(lanes.im, k, (double)from[pitch + k]);
  }
  return lanes;
}

// The medium differs from the first slot's by `shares` of materials. `kz`, [2][pitch], gets the wave numbers there.
// `refracted`, [2][3][pitch], gets the q of the terms whose waves run the same way, and of those whose waves do not.
KERNEL(refract, const double* q, const double* waves, i64 pitch, const Complex<double>* slds, const double* shares,
       i32 materials, double* kz, double* refracted) {
  Complex<double> excess{};
  for (int k = 0; k < materials; k++) excess = excess + slds[k] * (4 * PI * shares[k]);
  auto within = [&](C outer) {
    C squared = outer * outer + C{splat<V>(excess.re), splat<V>(excess.im)};
    squared.re = squared_modulus(squared) < 1e-48 ? splat<V>(1e-24) : squared.re;
    squared.im = magnitude(squared.im);  // rounding must not make the wave grow
    return square_root(squared);
  };
  const double *re = waves + KZ * pitch, *im = re + pitch;
  const C incident = within({splat<V>(re[pitch - 1]), splat<V>(im[pitch - 1])});
  FOR_EACH(item) {
    const i64 at = item * L;
    const C leaving = within({load_lanes(re + at), load_lanes(im + at)});
    store_lanes(kz + at, leaving.re);
    store_lanes(kz + pitch + at, leaving.im);
    UNROLL for (int opposed = 0; opposed < 2; opposed++) {
      double* rows = refracted + 3 * opposed * pitch + at;
      UNROLL for (int k = 0; k < 2; k++) store_lanes(rows + k * pitch, load_lanes(q + k * pitch + at));
      store_lanes(rows + 2 * pitch, opposed ? incident.re - leaving.re : incident.re + leaving.re);
    }
  }
}

struct Variant {
  double weight;
  double rise;  // of its centre
  double closing;  // in the last variant of a class, 1 over the class's weight
};

// Weighted sums over the variants of a class, with e_t = exp(i q_t rise).
constexpr int MEANS = 0;  // A_t / e_t
constexpr int OVERLAPS = 4;  // A / e_t
constexpr int BEATS = 8;  // e_t / e_u, for each u < t
constexpr int SUMS = 14;

// What the order adds to the class's sum of |A|^2. `gains` are the roots of the two S, less one.
INLINE V order_term(const C* sums, const V* gains, double closing) {
  C holes[TERMS];
  V result{};
  UNROLL for (int t = 0; t < TERMS; t++) {
    holes[t] = sums[MEANS + t] * (gains[t == 1 || t == 2] * closing);
    result += 2 * (holes[t] * conjugate(sums[OVERLAPS + t])).re + squared_modulus(holes[t]) / closing;
    UNROLL for (int u = 0; u < t; u++)
      result += 2 * (holes[t] * conjugate(holes[u]) * sums[BEATS + t * (t - 1) / 2 + u]).re;
  }
  return result;
}

// `amplitudes` is [part][variant][2][pitch]. The parts are those in the waves themselves, and in the slopes of both,
// of the incident wave, and of the exit wave. With one part nothing is reflected, and with two no variant has a rise.
// `carried`, [2 SUMS][pitch], takes the sums from one batch of variants to the next.
KERNEL(average, const real* amplitudes, i32 parts, const double* variants, i32 count, const double* sines,
       const double* kz, i64 pitch, const double* structure_factors, i32 is_first, i32 is_last, double* carried,
       double density, double* total) {
  auto over_i_kz = [](C value) {
    return reciprocal(plus_i(C{}, choose(squared_modulus(value) < MIN_KZ * MIN_KZ, constant<C>(MIN_KZ), value)));
  };
  const C incident{splat<V>(kz[pitch - 1]), splat<V>(kz[2 * pitch - 1])};
  FOR_EACH(item) {
    const i64 at = item * L;
    const C leaving{load_lanes(kz + at), load_lanes(kz + pitch + at)};
    const C per_incident = over_i_kz(incident), per_leaving = over_i_kz(leaving);
    const auto is_below = load_lanes(sines + at) < 0;
    V gains[2], result{};
    UNROLL for (int k = 0; k < 2; k++) gains[k] = square_root(load_lanes(structure_factors + k * pitch + at)) - 1;
    C sums[SUMS] = {};
    UNROLL for (int k = 0; k < SUMS; k++) {
      const double* row = carried + 2 * k * pitch + at;
      if (!is_first) sums[k] = {load_changing_lanes(row), load_changing_lanes(row + pitch)};
    }

    for (int number = 0; number < count; number++) {
      // 1. Split the amplitude into its terms.
      const Variant& variant = ((const Variant*)variants)[number];
      auto part = [&](i64 k) {
        return k < parts ? load_amplitude(amplitudes + 2 * (k * count + number) * pitch + at, pitch) : C{};
      };
      const C whole = part(0);
      C terms[TERMS] = {choose(is_below, C{}, whole), C{}, choose(is_below, whole, C{}), C{}};
      if (parts > 1) {
        const C both = part(1) * per_incident * per_leaving;
        const C first = part(2) * per_incident, second = part(3) * per_leaving;
        UNROLL for (int t = 0; t < TERMS; t++) {
          const C down = whole + (t & 1 ? first : -first), up = second + (t & 1 ? both : -both);
          terms[t] = (down + (t & 2 ? up : -up)) * splat<V>(0.25);
        }
      }

      // 2. Add them up about the variant's centre.
      C phases[TERMS] = {constant<C>(1), constant<C>(1), constant<C>(1), constant<C>(1)};
      if (variant.rise != 0) {
        phases[1] = exp_i((incident.re - leaving.re) * variant.rise);
        phases[3] = exp_i((incident.re + leaving.re) * variant.rise);
        phases[0] = conjugate(phases[3]);
        phases[2] = conjugate(phases[1]);
      }
      UNROLL for (int t = 0; t < TERMS; t++) {
        const C back = conjugate(phases[t]) * splat<V>(variant.weight);
        sums[MEANS + t] = sums[MEANS + t] + terms[t] * back;
        sums[OVERLAPS + t] = sums[OVERLAPS + t] + whole * back;
        UNROLL for (int u = 0; u < t; u++) {
          C& beat = sums[BEATS + t * (t - 1) / 2 + u];
          beat = beat + conjugate(back * phases[u]);
        }
      }
      result += squared_modulus(whole) * variant.weight;
      if (variant.closing != 0) {
        result += order_term(sums, gains, variant.closing);
        UNROLL for (int k = 0; k < SUMS; k++) sums[k] = C{};
      }
    }

    UNROLL for (int k = 0; k < SUMS; k++) {
      if (is_last) continue;
      store_lanes(carried + 2 * k * pitch + at, sums[k].re);
      store_lanes(carried + (2 * k + 1) * pitch + at, sums[k].im);
    }
    store_lanes(total + at, load_changing_lanes(total + at) + result * density);
  }
}
