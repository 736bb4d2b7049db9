// A fragment is a body, or the part of one, that lies within one layer: the points centre + axes p, for p in a unit
// shape. In the DWBA its amplitude is a sum of four terms, one for each pair of an incident and an exit wave.
//
// The kernels use the reference formulas' q = k_i - k_f and exp(+i q.r). Phases that may be large are taken in double.
#include "../../kernels/special_functions.h"
#include "../../kernels/wavevector.h"
#include "waves.h"

using V = Lanes<real>;
using C = Complex<V>;
using W = Wide<real>;
constexpr int L = LANES<real>, TERMS = 4;

#if ON_GPU
#define FOR_EACH_TERM(t) UNROLL for (int t = 0; t < TERMS; t++)
#else
#define FOR_EACH_TERM(t) KEEP_ROLLED for (int t = 0; t < TERMS; t++)
#endif

// `records_of` in dwba/direct_sum.py fills these fields.
struct Fragment {
  double slot, material, host, factor;
  double x, y, below_top, above_bottom;
  Triple<double> axes[3];
  double repeats[3];  // along the lattice's vectors
  double parameters[4];  // of the unit shape
};

// What all the fragments of a launch have in common.
struct BlockState {
  const double *q, *waves;
  i64 pitch;
  const Complex<double>* slds;  // scattering length densities, by material
  const Triple<double>* lattice;  // its three vectors, then a Displacement
  double cosine, sine;  // of the angle by which the fragments are turned about the normal
};
#define BLOCK_STATE BlockState{q, waves, pitch, slds, (const Triple<double>*)lattice, cosine, sine}

struct InPlane {
  W x, y;
  INLINE InPlane(const BlockState& state, i64 first) {
    W along = load_wide<real>(state.q + first), across = load_wide<real>(state.q + state.pitch + first);
    x = along * -state.cosine - across * state.sine;
    y = along * state.sine - across * state.cosine;
  }
  INLINE W times(const Triple<double>& vector) const { return x * vector.x + y * vector.y; }
};

INLINE C narrowed_phase(W re, W im) { return {narrowed<real>(wrapped(re)), narrowed<real>(im)}; }

// 1 + exp(i x) + ... + exp(i (count - 1) x)
INLINE C geometric_sum(W re, W im, double count) {
  W step = wrapped(re);
  C less_one = exp_i_less_one(narrowed_phase(step, im));
  C sum = exp_i_less_one(narrowed_phase(step * count, im * count)) * reciprocal(less_one);
  return choose(squared_modulus(less_one) < (real)1e-32, constant<C>(count), sum);
}

// Of the sites of a 3D lattice: a Gaussian one that is averaged over, and a fixed one along z.
struct Displacement {
  double variance, vertical_variance, shift;
  double max_decay;  // beyond this Im q_z, a displaced particle would leave the layer in which its waves hold

  INLINE bool is_none() const { return variance == 0 && shift == 0; }

  // The mean of exp(i q.u). With no shift it is the Debye-Waller factor.
  INLINE C factor(const InPlane& plane, C qz) const {
    qz.im = min_lanes(max_lanes(qz.im, splat<V>(-max_decay)), splat<V>(max_decay));
    C exponent = qz * qz * splat<V>(vertical_variance / 2);
    exponent.re += narrowed<real>(plane.x * plane.x + plane.y * plane.y) * (real)(variance / 2);
    return exp_i(wrapped(plus_i(qz * splat<V>(shift), exponent)));
  }
};

INLINE const Displacement& displacement_of(const BlockState& state) {
  return *(const Displacement*)(state.lattice + 3);
}

// A term's weight is all of it but the form factor. Bit 0 of its index says that the incident wave runs up, and bit 1
// that the exit wave does.
struct Terms {
  C weight[TERMS], qz[TERMS];
  bool absent[TERMS];
  V horizontal[3];  // the in-plane part of q along each of the fragment's axes
  real rise[3];  // what qz adds to that

  INLINE Terms(const BlockState& state, const Fragment& fragment, const InPlane& plane, i64 first) {
    // 1. Carry each of the four waves to the fragment's centre.
    const double* rows = state.waves + (i64)fragment.slot * WAVE_FIELDS * state.pitch;
    Complex<W> kz[2];
    C at_centre[2][2];
    UNROLL for (int exit = 0; exit < 2; exit++) {
      auto row = [&](int field) {
        const double* values = rows + field * state.pitch;
        return exit ? load_wide<real>(values + first) : splat<W>(values[state.pitch - 1]);
      };
      kz[exit] = {row(KZ), row(KZ + 1)};
      UNROLL for (int up = 0; up < 2; up++) {
        int field = up ? UP : DOWN;
        double path = up ? fragment.above_bottom : fragment.below_top;
        // Only in an outermost layer is the path negative, and there that wave is lossless or absent.
        C travel = exp_i(narrowed_phase(kz[exit].re * path, kz[exit].im * maximum(path, 0.0)));
        at_centre[exit][up] = C{narrowed<real>(row(field)), narrowed<real>(row(field + 1))} * travel;
      }
    }

    // 2. The terms share the contrast, and the phase of the position in the plane.
    Complex<double> contrast = (state.slds[(int)fragment.material] - state.slds[(int)fragment.host]) * fragment.factor;
    C common = spread<V>(contrast);
    if (fragment.x != 0 || fragment.y != 0)
      common = common * exp_i(narrowed<real>(wrapped(plane.times({fragment.x, fragment.y, 0}))));
    UNROLL for (int k = 0; k < 3; k++) {
      horizontal[k] = narrowed<real>(plane.times(fragment.axes[k]));
      rise[k] = fragment.axes[k].z;
    }

    // 3. Pair the waves.
    auto wide_qz = [&](int t) { return (t & 1 ? kz[0] : -kz[0]) + (t & 2 ? kz[1] : -kz[1]); };
    UNROLL for (int t = 0; t < TERMS; t++) {
      weight[t] = at_centre[0][t & 1] * at_centre[1][t >> 1];
      auto none = magnitude(weight[t].re) + magnitude(weight[t].im) == 0;
      absent[t] = all_lanes(none);
      qz[t] = choose(none, C{}, C{narrowed<real>(wide_qz(t).re), narrowed<real>(wide_qz(t).im)});
    }

    // 4. Sum the repeats along each vector of a 3D lattice.
    KEEP_ROLLED for (int k = 0; k < 3; k++) {
      if (fragment.repeats[k] == 1) continue;
      const Triple<double>& vector = state.lattice[k];
      if (vector.z == 0) {
        common = common * geometric_sum(plane.times(vector), W{}, fragment.repeats[k]);
        continue;
      }
      FOR_EACH_TERM(t) {
        Complex<W> climb = wide_qz(t) * splat<W>(vector.z);
        weight[t] = weight[t] * geometric_sum(plane.times(vector) + climb.re, climb.im, fragment.repeats[k]);
      }
    }

    // 5. Displace the sites.
    if (const Displacement& displacement = displacement_of(state); !displacement.is_none()) {
      FOR_EACH_TERM(t) weight[t] = weight[t] * displacement.factor(plane, qz[t]);
    }
    UNROLL for (int t = 0; t < TERMS; t++) weight[t] = weight[t] * common;
  }

  // q along one of the fragment's axes.
  INLINE C along(int k, int t) const { return {horizontal[k] + qz[t].re * rise[k], qz[t].im * rise[k]}; }
};

// amplitudes[variant][2][pitch]
INLINE void add_amplitude(real* amplitudes, i64 pitch, i64 variant, i64 first, C value) {
  real *re = amplitudes + 2 * variant * pitch + first, *im = re + pitch;
  store_lanes(re, load_changing_lanes(re) + value.re), store_lanes(im, load_changing_lanes(im) + value.im);
}
