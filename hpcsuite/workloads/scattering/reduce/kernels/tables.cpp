// Which bin each pixel falls in, and the table of binning.cu that follows from it.
#include "portable.h"

constexpr double DEGREES = 57.29577951308232;
enum Coordinate { QY, QR, QZ, Q, CHI };

struct Point { double x, y, z; };

// `plane` has three vectors: the centre of the first pixel, and the steps to the next row and to the next column.
INLINE Point pixel_centre(const double* plane, int row, int column) {
  auto along = [&](int axis) { return plane[axis] + row * plane[3 + axis] + column * plane[6 + axis]; };
  return {along(0), along(1), along(2)};
}

INLINE double inverse_length(Point p) { return 1 / __builtin_sqrt(p.x * p.x + p.y * p.y + p.z * p.z); }

INLINE double coordinate(int kind, Point q) {
  if (kind == QY) return q.y;
  if (kind == QZ) return q.z;
  if (kind == Q) return __builtin_sqrt(q.x * q.x + q.y * q.y + q.z * q.z);
  double qr = __builtin_copysign(__builtin_sqrt(q.x * q.x + q.y * q.y), q.y);
  return kind == QR ? qr : DEGREES * __builtin_atan2(qr, q.z);
}

// An item is a row. It multiplies the weights by the solid angle, relative to that of a pixel at `distance` on the
// detector's normal, and by the polarization factor. `plane` is along the beam's axes. A distance of 0 is for none.
KERNEL(weigh, const double* plane, i32 columns, double distance, double horizontal, double vertical, float* weights) {
  FOR_EACH(row) for (int column = 0; column < columns; column++) {
    Point p = pixel_centre(plane, row, column);
    double inverse = inverse_length(p);
    double cosine = distance > 0 ? distance * inverse : 1;
    double polarization = 1 - (horizontal * p.y * p.y + vertical * p.z * p.z) * inverse * inverse;
    weights[row * columns + column] *= cosine * cosine * cosine * polarization;
  }
}

// An item is a row. `plane` and the wave vector `incident` are along the sample's axes. A pixel gets the flat index of
// its bin, or -1. The bins have two axes, `across` and then `along`; an azimuth goes on round from its start.
KERNEL(locate, const double* plane, i32 columns, const double* incident, double k, const float* weights,
       i32 across, double across_start, double across_step, i32 across_bins,
       i32 along, double along_start, double along_step, i32 along_bins, i32* bins, float* positions) {
  auto offset_from = [](double start, int kind, Point q) {
    double offset = coordinate(kind, q) - start;
    return kind == CHI ? offset - 360 * __builtin_floor(offset / 360) : offset;
  };
  double across_scale = 1 / across_step;
  double along_scale = 1 / along_step;
  FOR_EACH(row) for (int column = 0; column < columns; column++) {
    i64 pixel = row * columns + column;
    bins[pixel] = -1;
    if (!(weights[pixel] > 0)) continue;
    Point p = pixel_centre(plane, row, column);
    double scale = k * inverse_length(p);
    Point q = {scale * p.x - incident[0], scale * p.y - incident[1], scale * p.z - incident[2]};
    double line = offset_from(across_start, across, q) * across_scale;
    if (!(line >= 0 && line < across_bins)) continue;
    double offset = offset_from(along_start, along, q);
    double place = offset * along_scale;
    if (!(place >= 0 && place < along_bins)) continue;
    bins[pixel] = (i32)line * along_bins + (i32)place;
    positions[pixel] = along_start + offset;
  }
}

// One item. `counts` begins as zeros, and ends so. `starts` gets the first row of each slice, and the number of rows.
KERNEL(size_slices, const i32* bins, i64 frame_size, i64 slices, i32 width, i32* counts, i64* starts) {
  for (i64 pixel = 0; pixel < frame_size; pixel++)
    if (bins[pixel] >= 0) counts[bins[pixel]]++;
  starts[0] = 0;
  for (i64 slice = 0; slice < slices; slice++) {
    i32 rows = 0;
    for (i64 bin = slice * width; bin < (slice + 1) * width; bin++) {
      rows = maximum(rows, counts[bin]);
      counts[bin] = 0;
    }
    starts[slice + 1] = starts[slice] + rows;
  }
}

// One item. A bin's pixels keep their order. `width` is a power of two, and the table begins as zeros.
KERNEL(fill_table, const i32* bins, i64 frame_size, i32 width, const i64* starts, i32* counts,
       const float* pixel_weights, i32* pixels, float* weights) {
  int shift = __builtin_ctz(width);
  for (i64 pixel = 0; pixel < frame_size; pixel++) {
    i32 bin = bins[pixel];
    if (bin < 0) continue;
    i64 at = ((starts[bin >> shift] + counts[bin]++) << shift) + (bin & (width - 1));
    pixels[at] = pixel;
    weights[at] = pixel_weights[pixel];
  }
}
