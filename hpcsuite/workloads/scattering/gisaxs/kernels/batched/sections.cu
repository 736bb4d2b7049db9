// The counts that one structure sends along a grid of rays, for many candidates at once. A piece's amplitude is the
// sum over its heights of the transform of its section, at the real (q_x, q_y), times its profile from profiles.cu.
#include "../../../kernels/ridges.h"
#include "../approximations.h"
#include "../structure_factor/chains.h"
#include "../structure_factor/fluids.h"
#include "../structure_factor/infinite_lattice.h"
#include "meshes.h"

constexpr int L = LANES<real>, DOUBLES = LANES<double>;
constexpr int INVERSE = 1, TABLE = 2;  // the formula gives 1 / S, or there is none
constexpr double MIN_PHASE = 1e-5;  // as in dwba/cross_section.py

// The transform of a regular polygon with a corner on the x axis, over its area, as a sum over its edges.
INLINE C polygon(V x, V y, int sides) {
  constexpr real NEGLIGIBLE = sizeof(real) == 4 ? 1e-7 : 1e-16;
  const Complex<real> less_one = exp_i_less_one((real)PI / sides);
  Complex<real> normal{1 + less_one.re, less_one.im};
  const Complex<real> step = normal * normal;
  const real half_edge = normal.im / normal.re;
  C sum{};
  KEEP_ROLLED for (int side = 0; side < sides; side++) {
    const V outward = x * normal.re + y * normal.im, along = sinc((y * normal.re - x * normal.im) * half_edge);
    sum = sum + (exp_i_less_one(outward) * along + C{along - 1, V{}}) * outward;
    normal = normal * step;
  }
  const V squared = x * x + y * y;
  return choose(squared < NEGLIGIBLE, constant<C>(1), C{sum.im, -sum.re} * (2 / (squared * (real)sides)));
}

// `profile` points at the piece's first row and the rays' level.
INLINE C amplitude_of(const Piece& piece, const Layout& layout, const real* rules, V q_x, V q_y, const real* profile,
                      i64 pitch, const Meshes& meshes, i32 index) {
  const V x = q_x * piece.cosine + q_y * piece.sine, y = q_y * piece.cosine - q_x * piece.sine;
  if (HAS_MESHES && layout.section == TABULATED) {
    const real length = piece.half_lengths[0], width = piece.half_widths[0];
    const C sum = meshes.amplitude(index, layout.points * layout.panels, x * length, y * width, profile, pitch);
    return sum * C{splat<V>(piece.contrast[0] * length * width), splat<V>(piece.contrast[1] * length * width)};
  }
  C sum{};
  auto add = [&](Section section) {
    const real area = section.half_length * section.half_width;
    const C waves{splat<V>(profile[0] * area), splat<V>(profile[pitch] * area)};
    const V along = x * section.half_length, across = y * section.half_width;
    if (layout.section == ELLIPSE) sum = sum + waves * disc(along * along + across * across);
    else if (layout.section == RECTANGLE) sum = sum + waves * (end_factor(along, layout.sides) * sinc(across));
    else sum = sum + waves * polygon(along, across, layout.sides);
    profile += 2 * pitch;
  };
  const bool is_prism = layout.outline == PRISM;
  KEEP_ROLLED for (int panel = 0; panel < (is_prism ? 1 : layout.panels); panel++)
    KEEP_ROLLED for (int point = 0; point < (is_prism ? 1 : layout.points); point++)
      add(section_of(piece, layout, is_prism ? 0 : node_of(layout, rules, panel, point).share));
  const real area = unit_area(layout);
  return sum * C{splat<V>(piece.contrast[0] * area), splat<V>(piece.contrast[1] * area)};
}

// The same for an upright cylinder. Without the other shapes' loops and branches, it takes a fraction of the time.
INLINE C cylinder_amplitude(const Piece& piece, V q_x, V q_y, const real* profile, i64 pitch) {
  const real length = piece.half_lengths[0], width = piece.half_widths[0];
  const V along = (q_x * piece.cosine + q_y * piece.sine) * length;
  const V across = (q_y * piece.cosine - q_x * piece.sine) * width;
  const Complex<real> contrast{piece.contrast[0], piece.contrast[1]}, waves{profile[0], profile[pitch]};
  const Complex<real> strength = contrast * waves * ((real)PI * length * width);
  const V section = disc(along * along + across * across);
  return {section * strength.re, section * strength.im};
}

// The lanes of one vector of doubles.
INLINE Doubles part_of(V lanes, int part) {
  Doubles doubles;
  UNROLL for (int k = 0; k < DOUBLES; k++) set_lane(doubles, k, (double)lane(lanes, part * DOUBLES + k));
  return doubles;
}

INLINE Complex<Doubles> part_of(C lanes, int part) { return {part_of(lanes.re, part), part_of(lanes.im, part)}; }

// batched/orders.py fills it. The FORMULA's fields follow.
struct Order { double density, variance; };

// rays[candidate] is [q_x, q_y or factor][rows][width], and they lie `ray_stride` apart. `run` rays share a level.
// It adds to counts[candidate][rows][columns], which lie `count_stride` apart.
// `source` says where S comes from. A table is powders[candidate][rows][width], which lie `powder_stride` apart.
KERNEL(add_structure, const real* pieces, const i32* layouts, const i32* starts, i32 structures, i32 structure,
       const real* rules, const real* profiles, i64 pitch, const double* orders, i64 order_stride, i32 approximation,
       i32 source, const double* powders, i64 powder_stride, const double* rays, i64 ray_stride, u32 rows, u32 width,
       u32 run, u32 columns, double* counts, i64 count_stride, const double* tables, const i32* places,
       const Complex<real>* sections) {
  const Meshes meshes{tables, places, sections};
  const u32 vectors = width / L, runs = (width + run - 1) / run;
  FOR_EACH(item) {
    const u32 candidate = (u32)item / vectors / rows, row = (u32)item / vectors % rows;
    const u32 column = (u32)item % vectors * L;
    const double* q_x = rays + candidate * ray_stride + (i64)row * width + column;
    const double *q_y = q_x + (i64)rows * width, *factors = q_y + (i64)rows * width;
    if (all_lanes(narrowed<real>(load_wide<real>(factors)) == 0)) continue;
    const Order& order = *(const Order*)(orders + candidate * order_stride);
    const Chain& chain = *(const Chain*)(&order + 1);  // if size and spacing are coupled
    auto transfer = [&](int part) {
      return Transfer{load_lanes(q_x + part * DOUBLES), load_lanes(q_y + part * DOUBLES), Doubles{}};
    };

    // 1. Sum over the variants. The amplitudes use q = k_i - k_f.
    const V x = -narrowed<real>(load_wide<real>(q_x)), y = -narrowed<real>(load_wide<real>(q_y));
    const real* level = profiles + row * runs + column / run;
    V power{};
    C amplitude{}, mean{};
    const i32* range = starts + (i64)candidate * structures + structure;
    const i32 end = range[1];
    i32 index = range[0];
    for (; index < end && approximation < SIZE_SPACING; index++) {
      const Piece piece = ((const Piece*)pieces)[index];
      const Layout layout = ((const Layout*)layouts)[index];
      if (layout.section != ELLIPSE || layout.outline != PRISM) break;
      amplitude = amplitude + cylinder_amplitude(piece, x, y, level + 2 * pitch * layout.first_row, pitch);
      if (!layout.closes_variant) continue;
      power += squared_modulus(amplitude) * piece.weight;
      mean = mean + amplitude * splat<V>(piece.weight);
      amplitude = C{};
    }
    Doubles in_plane[L / DOUBLES] = {}, spread[L / DOUBLES] = {}, local[L / DOUBLES] = {};
    Complex<Doubles> coupled[L / DOUBLES][3] = {};
    if (approximation >= SIZE_SPACING) {
      UNROLL for (int part = 0; part < L / DOUBLES; part++) {
        const Doubles length = square_root(transfer(part).in_plane_squared());
        in_plane[part] = max_lanes(length, everywhere(MIN_PHASE / chain.distance));
        spread[part] = chain.steps.on_line(in_plane[part] * in_plane[part]);
      }
    }
    for (; index < end; index++) {
      const Piece& piece = ((const Piece*)pieces)[index];
      const Layout& layout = ((const Layout*)layouts)[index];
      const real* profile = level + 2 * pitch * layout.first_row;
      amplitude = amplitude + amplitude_of(piece, layout, rules, x, y, profile, pitch, meshes, index);
      if (!layout.closes_variant) continue;
      const C weighted = amplitude * splat<V>(piece.weight);
      const V own_power = squared_modulus(amplitude) * piece.weight;
      power += own_power;
      mean = mean + weighted;
      amplitude = C{};
      if (approximation < SIZE_SPACING) continue;
      const double shift = piece.shift;
      UNROLL for (int part = 0; part < L / DOUBLES; part++) {
        if (approximation == LOCAL_SPACING) {
          const auto step = step_less_one(in_plane[part], chain.distance + 2 * shift, chain.damping, spread[part]);
          local[part] += part_of(own_power, part) * chain_of(step);
          continue;
        }
        const Complex<Doubles> less_one = exp_i_less_one(in_plane[part] * shift), phase{less_one.re + 1, less_one.im};
        coupled[part][0] = coupled[part][0] + part_of(weighted, part) * phase;
        coupled[part][1] = coupled[part][1] + conjugate(part_of(weighted, part)) * phase;
        coupled[part][2] = coupled[part][2] + (less_one * phase + less_one) * everywhere(piece.weight);
      }
    }

    // 2. Apply the order, as in averages.cu.
    UNROLL for (int part = 0; part < L / DOUBLES; part++) {
      Doubles result = approximation == LOCAL_SPACING ? local[part] : part_of(power, part);
      if (approximation == SIZE_SPACING) {
        const auto step = step_less_one(in_plane[part], chain.distance, chain.damping, spread[part]);
        result += size_spacing_term(step, coupled[part][0], coupled[part][1], coupled[part][2]);
      } else if (approximation == DECOUPLED || approximation == MONODISPERSE) {
        Doubles factor;
        if (source == TABLE) {
          factor = load_lanes(powders + candidate * powder_stride + (i64)row * width + column + part * DOUBLES);
        } else {
          factor = ((const FORMULA*)(&order + 1))->at(transfer(part));
          factor = with_debye_waller(source == INVERSE ? 1 / factor : factor, transfer(part), order.variance);
        }
        if (approximation == DECOUPLED) result += squared_modulus(part_of(mean, part)) * (factor - 1);
        else result *= factor;
      }
      result = max_lanes(result, Doubles{}) * load_lanes(factors + part * DOUBLES) * order.density;
      const u32 first = column + part * DOUBLES;
      double* to = counts + candidate * count_stride + (i64)row * columns + first;
      if (first + DOUBLES <= columns) store_lanes(to, load_changing_lanes(to) + result);
      else for (int k = 0; first + k < columns; k++) to[k] += lane(result, k);
    }
  }
}
