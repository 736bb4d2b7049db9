// The exact waves of the mean profile of rough interfaces, which is a sum of error functions. The wave equation is
// integrated from edge to edge of dwba/graded_waves.py by the Magnus method of fourth order.
// Every array has a leading axis of stacks: one for an image, or the candidates of a fit.
#include "parratt.h"

// Step s lies between the edges s - 1 and s, so the first and the last are the outer media.
// `rise` is sqrt(3) / 12 times the susceptibility at the upper Gauss point less that at the lower one.
struct Step { Complex<double> mean, rise; double thickness, padding; };
static_assert(sizeof(Step) == 6 * sizeof(double),
              "graded_waves.py allots this, and a GPU aligns a Complex to its size");

constexpr double MAX_SERIES_PHASE_4 = 2;  // the phase of a step to the fourth power; the series then err by 4e-15

// `edges` descend, and `step_layers` has the layer of each step. Both, and `steps`, are `step_count` long, and
// `layers` and `heights` are `room` long. No interface is felt from beyond `reach`.
KERNEL(grade_steps, const double* layers, const double* heights, const i32* counts, i32 room, const double* edges,
       const i32* step_layers, i32 step_count, double reach, double* steps) {
  FOR_EACH(item) {
    const i64 stack = item / step_count, step = item % step_count;
    const Layer* own = (const Layer*)layers + stack * room;
    const double* height = heights + stack * room;
    const i32 layer = step_layers[item];
    auto profile = [&](double z) {
      Complex<double> value = own[layer].susceptibility;
      auto add_tail = [&](i32 near, i32 far, i32 interface) {
        if (double sigma = own[interface + 1].roughness; sigma > 0) {
          double share = 0.5 * MATH(erfc)(magnitude(z - height[interface]) * 0.7071067811865476 / sigma);
          value = value + (own[far].susceptibility - own[near].susceptibility) * share;
        }
      };
      for (i32 j = layer - 1; j >= 0 && height[j] - z < reach; j--) add_tail(j + 1, j, j);
      for (i32 j = layer; j < counts[stack] - 1 && z - height[j] < reach; j++) add_tail(j, j + 1, j);
      return value;
    };
    Step found{own[layer].susceptibility, {}, 0};
    if (step > 0 && step < step_count - 1) {
      const double thickness = edges[item - 1] - edges[item], middle = edges[item] + thickness / 2;
      const double offset = 0.28867513459481287 * thickness;
      const Complex<double> upper = profile(middle + offset), lower = profile(middle - offset);
      found = {(upper + lower) * 0.5, (upper - lower) * 0.14433756729740643, thickness};
    }
    ((Step*)steps)[item] = found;
  }
}

// For the lanes in `wanted`. The recursion runs on the ratio of slope to value, which cannot overflow.
template <class Mask>
INLINE void solve_graded(const Step* steps, i32 step_count, bool from_below, double k, V sine, Mask wanted,
                         double* column) {
  auto step_at = [&](i32 number) { return steps[from_below ? step_count - 1 - number : number]; };
  auto row = [&](i32 edge) { return column + 2 * TILE * (from_below ? step_count - 2 - edge : edge); };
  auto get = [&](i32 edge) { return C{load_changing_lanes(row(edge)), load_changing_lanes(row(edge) + TILE)}; };
  auto put = [&](i32 edge, C value) {
    value = choose(wanted, value, from_below ? get(edge) : C{});
    store_lanes(row(edge), value.re), store_lanes(row(edge) + TILE, value.im);
  };
  const double entry = step_at(0).mean.re;
  auto kz_squared = [&](const Step& step) {
    return C{sine * sine + (step.mean.re - entry), splat<V>(step.mean.im)} * splat<V>(k * k);
  };
  auto root = [](C squared) {
    squared.re = squared_modulus(squared) < 1e-60 ? splat<V>(1e-30) : squared.re;  // 0 would divide 0 by 0
    return square_root(squared);
  };
  const C one = constant<C>(1);

  // 1. From the far side back. Each edge gets its value over that of the edge before it.
  C ratio = -plus_i(C{}, root(kz_squared(step_at(step_count - 1))));
  for (i32 number = step_count - 2; number > 0; number--) {
    const Step step = step_at(number);
    const V thickness = splat<V>(step.thickness);
    const Complex<double> skew = step.rise * ((from_below ? -k : k) * k * step.thickness * step.thickness);
    const C diagonal{splat<V>(skew.re), splat<V>(skew.im)}, curvature = kz_squared(step) * thickness;
    const C phase_squared = curvature * thickness - diagonal * diagonal;
    C scale = one, cosine, sinc;  // the cosine and the cardinal sine of the phase, both times the scale
    if (all_lanes(squared_modulus(phase_squared) < MAX_SERIES_PHASE_4)) {
      cosine = alternating_series<0, 9>(phase_squared), sinc = alternating_series<1, 9>(phase_squared);
    } else {
      const C phase = root(phase_squared), less_one = exp_i_less_one(phase);
      const C half = less_one + less_one * less_one * splat<V>(0.5);
      scale = one + less_one, cosine = one + half, sinc = half * reciprocal(plus_i(C{}, phase));
    }
    const C inverse = reciprocal(cosine + sinc * (diagonal + ratio * thickness));
    ratio = (cosine * ratio - sinc * (curvature + diagonal * ratio)) * inverse;
    put(number, scale * inverse);
  }

  // 2. Forward again, from an arriving wave of 1.
  const C kz{magnitude(sine) * k + 1e-100, V{}};
  C value = (kz + kz) * reciprocal(plus_i(kz, ratio));
  put(0, value);
  for (i32 edge = 1; edge < step_count - 1; edge++) {
    value = value * get(edge);
    put(edge, value);
  }
}

// Fills each stack's values, as waves.h lays them out. The stacks' sines lie `stride` apart.
KERNEL(find_graded_waves, const double* steps, i32 step_count, const double* wavenumbers, const double* sines,
       i64 stride, i64 pitch, i32 transmits, double* values) {
  FOR_EACH(item) {
    const i64 stack = item / (pitch / L), column = item % (pitch / L) * L, rows = 2 * (step_count - 1);
    const double* own_sines = sines + stack * stride + column;
    const V sine = load_lanes(own_sines);
    double* own = values + stack * rows * pitch;
    double* first = own + first_edge(column, step_count - 1);
#if !ON_GPU
    // Along a row of an angular detector, the waves stay the same.
    if (item > span.begin && column && all_lanes(sine == load_lanes(own_sines - L))) {
      const double* before = own + first_edge(column - L, step_count - 1);
      for (i64 row = 0; row < rows; row++) store_lanes(first + row * TILE, load_changing_lanes(before + row * TILE));
      continue;
    }
#endif
    KEEP_ROLLED for (int from_below = 0; from_below <= transmits; from_below++) {
      auto wanted = from_below ? sine < 0 : sine >= 0;
      if (!from_below || !all_lanes(!wanted))
        solve_graded((const Step*)steps + stack * step_count, step_count, from_below, wavenumbers[stack], sine, wanted,
                     first);
    }
  }
}
