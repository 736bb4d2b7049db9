// Fills the slots of a comb, whose series dwba/combs.py describes. A pair of terms is stored as a layer of no thickness
// at the window's centre, with kz = p, in which the incident wave is 1. So any kernel of amplitudes can read it.
#include "thin_slices.h"
#include "waves.h"

using V = Lanes<double>;
using C = Complex<V>;
constexpr int L = LANES<double>, BATCH = 8;  // the number of nodes is a multiple of this

struct Step { Complex<double> susceptibility; double thickness, ends_at_node; };

// Follows a wave from the window's bottom upward. A wave from above grows that way, so errors do not.
struct Climb {
  Solution<V, 6> wave;
  V outside;  // kz^2 / k^2, less the layer's susceptibility
  const Step* step;

  // `load` reads a row of the slot of the window's lowest layer.
  template <class Load>
  INLINE Climb(Load load, double below_top, double above_bottom, V outside, const double* steps)
      : outside(outside), step((const Step*)steps) {
    C kz{load(KZ), load(KZ + 1)};
    C down = C{load(DOWN), load(DOWN + 1)} * exp_i(kz * splat<V>(below_top));
    C up = C{load(UP), load(UP + 1)} * exp_i(kz * splat<V>(above_bottom));
    wave = {down + up, plus_i(C{}, kz * (up - down))};
  }

  INLINE C at_next_node(double k, bool takes_slope) {
    do {
      C squared{outside + step->susceptibility.re, splat<V>(step->susceptibility.im)};
      wave.cross(squared * splat<V>(k * k), step->thickness);
    } while (!step++->ends_at_node);
    return takes_slope ? wave.slope : wave.value;
  }
};

// `ambient` and `substrate` are the real parts of their susceptibilities.
INLINE V outside(V sine, double ambient, double substrate) {
  return sine * sine - (sine < 0 ? splat<V>(substrate) : splat<V>(ambient));
}

// One item finds the `incident` wave at the nodes. `start` is the slot of the window's lowest layer.
KERNEL(follow_beam, const double* sines, i64 pitch, double k, double ambient, double substrate, i32 start,
       double below_top, double above_bottom, const double* steps, i32 nodes, Complex<double>* incident,
       i32 takes_slope, const double* waves) {
  FOR_EACH(item) {
    auto load = [&](int field) { return splat<V>(waves[((i64)start * WAVE_FIELDS + field + 1) * pitch - 1]); };
    Climb climb(load, below_top, above_bottom, outside(splat<V>(sines[pitch - 1]), ambient, substrate), steps);
    for (int node = 0; node < nodes; node++) {
      C value = climb.at_next_node(k, takes_slope);
      incident[node] = {lane(value.re, 0), lane(value.im, 0)};
    }
  }
}

// `matrix` is [pair][node][2].
KERNEL(fill_comb, const double* sines, i64 pitch, double k, double ambient, double substrate, i32 start,
       double below_top, double above_bottom, const double* steps, i32 nodes, const Complex<double>* incident,
       const double* matrix, i32 first_slot, i32 pairs, double spacing, i32 takes_slope, double* waves) {
  const i64 slot_size = WAVE_FIELDS * pitch;
  FOR_EACH(item) {
    const V sine = load_lanes(sines + item * L);
    double* first = waves + first_slot * slot_size + item * L;
    const bool has_incident = (item + 1) * L == pitch;
#if !ON_GPU
    // Along a row of an angular detector, the waves stay the same.
    if (item > span.begin && !has_incident && all_lanes(sine == load_lanes(sines + (item - 1) * L))) {
      for (i64 row = 0; row < pairs * WAVE_FIELDS; row++)
        store_lanes(first + row * pitch, load_changing_lanes(first + row * pitch - L));
      continue;
    }
#endif
    auto get = [&](const double* row) { return C{load_changing_lanes(row), load_changing_lanes(row + pitch)}; };
    auto put = [&](double* row, C value) { store_lanes(row, value.re), store_lanes(row + pitch, value.im); };
    auto load = [&](int field) { return load_changing_lanes(waves + start * slot_size + field * pitch + item * L); };
    Climb climb(load, below_top, above_bottom, outside(sine, ambient, substrate), steps);

    KEEP_ROLLED for (int node = 0; node < nodes; node += BATCH) {
      // 1. Climb through a batch of nodes.
      C products[BATCH];
      UNROLL for (int n = 0; n < BATCH; n++) {
        const Complex<double> half = incident[node + n] * 0.5;
        products[n] = climb.at_next_node(k, takes_slope) * C{splat<V>(half.re), splat<V>(half.im)};
      }

      // 2. Add their part of a cos(p z) + b sin(p z) = (a + i b) / 2 exp(-i p z) + (a - i b) / 2 exp(i p z).
      KEEP_ROLLED for (int pair = 0; pair < pairs; pair++) {
        const double* factors = matrix + 2 * ((i64)pair * nodes + node);
        C even{}, odd{};
        UNROLL for (int n = 0; n < BATCH; n++) {
          even = even + products[n] * splat<V>(factors[2 * n]);
          odd = odd + products[n] * splat<V>(factors[2 * n + 1]);
        }
        double* slot = first + pair * slot_size;
        put(slot + DOWN * pitch, plus_i(even, odd) + (node ? get(slot + DOWN * pitch) : C{}));
        put(slot + UP * pitch, plus_i(even, -odd) + (node ? get(slot + UP * pitch) : C{}));
      }
    }

    for (int pair = 0; pair < pairs; pair++) {
      double* slot = first + pair * slot_size;
      put(slot + KZ * pitch, constant<C>((pair + 0.5) * spacing));
      if (has_incident)
        for (int field = 0; field < WAVE_FIELDS; field++) slot[field * pitch + L - 1] = field == DOWN;
    }
  }
}
