// Between a grid of q and the list of its points, which are in C order.
#include "wavevector.h"

// `axes` holds the values of x, then y, then z.
KERNEL(list_points, const double* axes, u32 nx, u32 ny, u32 nz, double* points) {
  i64 count = (i64)nx * ny * nz;
  FOR_EACH(i) {
    u32 row = (u32)i / nz;
    points[i] = axes[row / ny], points[count + i] = axes[nx + row % ny],
        points[2 * count + i] = axes[nx + ny + (u32)i % nz];
  }
}

// From amplitudes about the body's centre (x, y, z) to amplitudes about the origin.
KERNEL(move_to_centre, const double* points, i64 count, const Complex<double>* amplitudes, double x, double y, double z,
       Complex<real>* out) {
  FOR_EACH(i) out[i] = convert<real>(amplitudes[i] * exp_i(dot(point_of(points, count, i), Triple<double>{x, y, z})));
}

// F |q / scale|^2, which is what gets interpolated.
KERNEL(weigh_by_q_squared, const double* points, i64 count, const Complex<double>* amplitudes, double scale,
       Complex<real>* out) {
  FOR_EACH(i) out[i] = convert<real>(amplitudes[i] * (squared_length(point_of(points, count, i)) / (scale * scale)));
}

// Copies a patch [nx][ny][nz] into a block [][block_ny][block_nz]. `places` holds its x, then y, then z indices there.
KERNEL(place_patch, const Complex<real>* patch, const i64* places, u32 nx, u32 ny, u32 nz, i64 block_ny, i64 block_nz,
       Complex<real>* block) {
  FOR_EACH(i) {
    u32 row = (u32)i / nz;
    block[(places[row / ny] * block_ny + places[nx + row % ny]) * block_nz + places[nx + ny + (u32)i % nz]] = patch[i];
  }
}
