// The form factor of a stretched unit shape about its centre, in double precision. shapes/forms.py describes the unit
// shapes, of which FORM names one. u is q along each of the body's three axes.
#include "ridges.h"
#include "wavevector.h"

constexpr int GAUSS_POINTS = 16;
constexpr double PHASE_PER_PANEL = 14;  // that many points integrate it to the last digit

// `gauss` is [2][GAUSS_POINTS]: nodes, then weights, on (0, 1).
struct Geometry { Triple<double> axes[3]; double parameters[4], jacobian, gauss[2 * GAUSS_POINTS]; };

INLINE Complex<double> as_complex(Q value) { return plus_i(value, Q{}); }
INLINE double modulus(Q value) { return square_root(squared_modulus(value)); }

INLINE Complex<double> box(Triple<Q> u, const Geometry&) { return as_complex(sinc(u.x) * sinc(u.y) * sinc(u.z) * 8.0); }

INLINE Complex<double> ellipsoid(Triple<Q> u, const Geometry&) { return as_complex(ball(dot(u, u)) * (4 * PI / 3)); }

INLINE Complex<double> cylinder(Triple<Q> u, const Geometry&) {
  return as_complex(disc(u.x * u.x + u.y * u.y) * sinc(u.z) * (2 * PI));
}

// Sums a body's sections by Gauss-Legendre panels. `section` is the transform of one with a given half-width, whose
// phase grows by `across` for each unit of that.
template <class Outline, class Section>
INLINE Complex<double> stack(const Geometry& body, const Outline& outline, double across, Q upward, Section section) {
  double phase = across * outline.spread + modulus(upward) * outline.rise + outline.own_phase;
  i64 panels = 1 + (i64)(phase / PHASE_PER_PANEL);
  Complex<double> sum{};
  for (i64 panel = 0; panel < panels; panel++)
    for (int k = 0; k < GAUSS_POINTS; k++) {
      Strip<double> strip = outline.at((panel + body.gauss[k]) / panels);
      Q slice = section(strip.half_width) * (strip.thickness * body.gauss[GAUSS_POINTS + k]);
      sum = sum + exp_i(upward * strip.height) * slice;
    }
  return sum * (1.0 / panels);
}

template <class Outline> INLINE Complex<double> discs(Triple<Q> u, const Geometry& body, const Outline& outline) {
  Q squared = u.x * u.x + u.y * u.y;
  auto section = [&](double radius) { return disc(squared * (radius * radius)) * (PI * radius * radius); };
  return stack(body, outline, square_root(modulus(squared)), u.z, section);
}

INLINE Complex<double> cone(Triple<Q> u, const Geometry& body) {
  return discs(u, body, StraightOutline<double>(body.parameters));
}

// Unlike a ridge, a zone is not stretched along z.
INLINE Complex<double> zone(Triple<Q> u, const Geometry& body) {
  const RoundOutline<double> outline(body.parameters);
  double half_height = 1 / outline.stretch;
  return discs({u.x, u.y, u.z * half_height}, body, outline) * half_height;
}

template <class Outline> INLINE Complex<double> strips(Triple<Q> u, const Geometry& body) {
  auto section = [&](double half_width) { return sinc(u.y * half_width) * (4 * half_width); };
  return stack(body, Outline(body.parameters), modulus(u.y), u.z, section) * end_factor(u.x, (int)body.parameters[3]);
}

INLINE Complex<double> round_ridge(Triple<Q> u, const Geometry& body) { return strips<RoundOutline<double>>(u, body); }
INLINE Complex<double> cosine_ridge(Triple<Q> u, const Geometry& body) {
  return strips<CosineOutline<double>>(u, body);
}
INLINE Complex<double> straight_ridge(Triple<Q> u, const Geometry& body) {
  return strips<StraightOutline<double>>(u, body);
}

KERNEL(closed_form, const Q_TYPE* points, i64 count, const double* geometry, Complex<double>* amplitudes) {
  const Geometry& body = *(const Geometry*)geometry;
  FOR_EACH(i) {
    Triple<Q> q = point_of(points, count, i);
    amplitudes[i] = FORM({dot(q, body.axes[0]), dot(q, body.axes[1]), dot(q, body.axes[2])}, body) * body.jacobian;
  }
}
