// Bruker's frames, once zstd has unpacked them: four planes of bytes, which make words of 32 bits.
// Word 0 counts the scans; then come twice the points of each scan but the last; then (TOF step, intensity) pairs.
#include "portable.h"

// A range of scans in a frame.
struct Part {
  const u8* planes;
  i64 words, scans, first_scan, end_scan;

  INLINE u32 word(i64 i) const {
    return planes[i] | planes[words + i] << 8 | planes[2 * words + i] << 16 | (u32)planes[3 * words + i] << 24;
  }

  i64 start_of(i64 scan) const {
    if (scan == scans) return words;
    i64 start = scans;
    for (i64 i = 0; i < scan; i++) start += word(i + 1) & ~1u;
    return start;
  }
};

// Flight time = time_offset + time_step index = linear s + square s^2, and m/z = s^2 - mz_offset.
// Voltage = voltage_offset + voltage_step scan, and K0 = mobility_offset + mobility_slope / |voltage|.
struct Calibration {
  double time_offset, time_step, linear, square, mz_offset;
  double voltage_offset, voltage_step, mobility_offset, mobility_slope, accumulation_time;
};

// -1 if the frame is damaged.
KERNEL(count_points, const i64* parts, i64* counts) {
  FOR_EACH(i) {
    const Part& part = ((const Part*)parts)[i];
    bool is_sound = part.word(0) == part.scans && part.start_of(part.scans - 1) <= part.words;
    counts[i] = is_sound ? (part.start_of(part.end_scan) - part.start_of(part.first_scan)) / 2 : -1;
  }
}

KERNEL(decode_points, const i64* parts, const double* calibrations, const i64* starts, double* __restrict__ mz,
       float* __restrict__ drift, float* __restrict__ intensity, u8* are_good) {
  FOR_EACH(i) {
    const Part part = ((const Part*)parts)[i];
    const Calibration c = ((const Calibration*)calibrations)[i];
    i64 at = part.start_of(part.first_scan), point = starts[i];
    for (i64 scan = part.first_scan; scan < part.end_scan; scan++) {
      i64 end = scan + 1 == part.scans ? part.words : at + (part.word(scan + 1) & ~1u);
      double voltage = MATH(fabs)(c.voltage_offset + c.voltage_step * scan);
      float inverse_k0 = 1 / (c.mobility_offset + c.mobility_slope / voltage);
      for (i64 index = -1; at < end; at += 2, point++) {
        mz[point] = index += part.word(at);
        drift[point] = inverse_k0;
        intensity[point] = MATH(floor)(part.word(at + 1) * 100.0 / c.accumulation_time + 0.5);
      }
    }
    int is_good = 1;
    for (i64 k = starts[i]; k < point; k++) {
      double time = c.time_offset + c.time_step * mz[k];
      double root = 2 * time / (c.linear + MATH(sqrt)(c.linear * c.linear + 4 * c.square * time));
      mz[k] = root * root - c.mz_offset;
      is_good &= (mz[k] > 0) & (mz[k] < 1e30) & (MATH(fabsf)(drift[k]) < 1e30f) & (MATH(fabsf)(intensity[k]) < 1e30f);
    }
    are_good[i] = is_good;
  }
}
