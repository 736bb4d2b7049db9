// From a position on the detector to a ray, and from rays to pixels.
#include "../../kernels/wavevector.h"

using V = Lanes<double>;
constexpr int L = LANES<double>, ANGULAR = 0, Q_GRID = 1;

struct Geometry {
  Triple<double> rotation[3];  // from the detector's axes to the sample's
  Triple<double> on_beam, across, upward;  // of a flat detector
  Triple<double> beam, horizontal, vertical;  // along the sample's axes
  double horizontal_fraction, vertical_fraction, k, flux;
  double pixel_area, first_edge, column_width;  // of the columns. The width is 0 unless the pixels are integrated
  // The rows and then the columns follow: in radians, in units of k, or in mm.
};

struct Pixel { Triple<V> direction; V solid_angle; };

// Within a pixel's width of the rim of the Ewald sphere, a ray's place in its pixel stands for that share of the angle
// which the pixel spans along its row. That leaves out what is off the sphere, and the pole of the solid angle.
INLINE void follow_rim(const Geometry& geometry, Pixel& pixel) {
  const double width = geometry.column_width;
  for (int k = 0; k < L; k++) {
    const double up = lane(pixel.direction.z, k), place = (lane(pixel.direction.y, k) - geometry.first_edge) / width;
    const double column = MATH(floor)(place), left = geometry.first_edge + column * width, right = left + width;
    const double radius = MATH(sqrt)(maximum(1 - up * up, 0.0));
    if (radius == 0 || maximum(-left, right) + width < radius) continue;
    const double first = MATH(asin)(minimum(maximum(left / radius, -1.0), 1.0));
    const double span = MATH(asin)(minimum(maximum(right / radius, -1.0), 1.0)) - first;
    const double angle = first + (place - column) * span;
    set_lane(pixel.direction.x, k, radius * MATH(cos)(angle));
    set_lane(pixel.direction.y, k, radius * MATH(sin)(angle));
    set_lane(pixel.solid_angle, k, geometry.pixel_area * span / width);
  }
}

INLINE Pixel pixel_at(const Geometry& geometry, int kind, V up, V aside) {
  const double size = geometry.pixel_area;
  if (kind == ANGULAR) {
    Complex<V> alpha = exp_i(up), phi = exp_i(aside);
    return {{alpha.re * phi.re, alpha.re * phi.im, alpha.im}, magnitude(alpha.re) * size};
  }
  if (kind == Q_GRID) {
    V squared = 1 - up * up - aside * aside;
    V forward = square_root(max_lanes(squared, splat<V>(1e-100)));
    Pixel pixel{{forward, aside, up}, squared > 0 ? size / forward : V{}};
    const V margin = splat<V>(2 * geometry.column_width), outer = magnitude(aside) + margin;
    const V inner = max_lanes(magnitude(aside) - margin, V{});
    auto is_near = (outer * outer + up * up > 1) & (inner * inner + up * up < 1);
    if (geometry.column_width > 0 && !all_lanes(!is_near)) follow_rim(geometry, pixel);
    return pixel;
  }
  Triple<double> start = geometry.on_beam, a = geometry.across, b = geometry.upward;
  Triple<V> point{start.x + aside * a.x + up * b.x, aside * a.y + up * b.y, aside * a.z + up * b.z};
  V inverse = 1 / square_root(max_lanes(squared_length(point), splat<V>(1e-100)));
  double from_plane = magnitude(start.x * (a.y * b.z - a.z * b.y));
  return {{point.x * inverse, point.y * inverse, point.z * inverse}, size * from_plane * inverse * inverse * inverse};
}

// Its direction along the sample's axes, and the factor from a cross-section per area to counts.
struct Ray { Triple<V> exit; V factor; };

INLINE Ray ray_at(const Geometry& geometry, int kind, V up, V aside) {
  Pixel seen = pixel_at(geometry, kind, up, aside);
  const Triple<double>* axes = geometry.rotation;
  Triple<V> exit{dot(seen.direction, axes[0]), dot(seen.direction, axes[1]), dot(seen.direction, axes[2])};
  V horizontal = dot(exit, geometry.horizontal), vertical = dot(exit, geometry.vertical);
  V factor = seen.solid_angle * geometry.flux *
      (1 - geometry.horizontal_fraction * horizontal * horizontal - geometry.vertical_fraction * vertical * vertical);
  return {exit, factor};
}

// The terms of an axis's rule, as `packed` in integration/pixel_rules.py has them.
struct Terms {
  const i32 *starts, *nodes;
  const double* weights;
  INLINE Terms(const double* packed, u32 pixels, u32 count)
      : starts((const i32*)(packed + count)), nodes(starts + pixels + 1), weights(packed) {}
};
