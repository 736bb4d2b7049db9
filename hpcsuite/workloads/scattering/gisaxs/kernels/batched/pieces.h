// A piece is the part of an upright body that lies within one layer. batched/pieces.py fills both of its records.
#include "trigonometry.h"

constexpr int ELLIPSE = 0, RECTANGLE = 1, POLYGON = 2, TABULATED = 3;
constexpr int PRISM = 0, STRAIGHT = 1, ROUND = 2, LYING = 3, COSINE_RIPPLE = 4;

// The pairs are the values at the base and at the top, between which they are linear in the height.
struct alignas(16) Piece {
  real heights[2], half_lengths[2], half_widths[2];
  real sines[2];  // of the latitude, by which a curved outline narrows the section; or a tabulated shape's p_z
  real cosine, sine;  // of its turn about the normal
  real contrast[2];  // in n^2, against what it displaces: the real and the imaginary part
  real weight, shift;  // of its variant; see averages.cu
  real density, outer_density;  // per nm^2. The second is 0 within a shell
};

struct alignas(16) Layout {
  i32 section, outline;
  i32 sides;  // of a polygon, or the kind of a rectangle's ends, or the number of a tabulated shape
  i32 points, panels;  // of its Gauss-Legendre rule
  i32 first_row;  // in the table of profiles, where a prism has one row and any other piece one for each node
  i32 candidate, closes_variant;
};

INLINE real between(const real (&ends)[2], real share) { return ends[0] + (ends[1] - ends[0]) * share; }

struct Node { real share, weight; };  // both are relative to the piece's height

// `rules` has the nodes and weights of the rule with one point, then those with two, and so on.
INLINE Node node_of(const Layout& layout, const real* rules, int panel, int point) {
  const real* entry = rules + layout.points * (layout.points - 1) + 2 * point;
  Node node{entry[0], entry[1]};
  if (layout.panels > 1) node = {(panel + node.share) / layout.panels, node.weight / layout.panels};
  if (layout.outline < LYING) return node;
  // A ridge's width goes as a square root at its ends, and as a sine in this angle.
  const Complex<real> turn = exp_i_less_one(node.share * (real)PI);
  return {-turn.re / 2, node.weight * turn.im * (real)(PI / 2)};
}

struct Section { real half_length, half_width; };

INLINE Section section_of(const Piece& piece, const Layout& layout, real share) {
  const Section straight{between(piece.half_lengths, share), between(piece.half_widths, share)};
  if (layout.outline <= STRAIGHT) return straight;
  const real sine = maximum<real>(-1, minimum<real>(between(piece.sines, share), 1));
  if (layout.outline == COSINE_RIPPLE)
    return {straight.half_length, straight.half_width * (real)(MATH(acos)((double)sine) / PI)};
  const real narrowing = sizeof(real) == 4 ? MATH(sqrtf)(1 - sine * sine) : MATH(sqrt)(1 - sine * sine);
  return {straight.half_length * (layout.outline == ROUND ? narrowing : 1), straight.half_width * narrowing};
}

// The area of a section whose half-sizes are 1. For a polygon they are the radius of the inscribed circle.
INLINE real unit_area(const Layout& layout) {
  if (layout.section != POLYGON) return layout.section == ELLIPSE ? (real)PI : 4;
  const Complex<real> half_step = exp_i_less_one((real)PI / layout.sides);
  return layout.sides * half_step.im / (1 + half_step.re);
}
