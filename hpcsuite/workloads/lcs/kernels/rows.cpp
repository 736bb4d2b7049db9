// Passes over many rows on all the host's threads. NumPy would use one, and hold the interpreter's lock meanwhile.
#include "tiles/site.h"

// An item is a row of `width` words.
KERNEL(take_rows, const i32* rows, const i64* indices, i64 width, i32* taken) {
  FOR_EACH(row) __builtin_memcpy(taken + row * width, rows + indices[row] * width, 4 * width);
}

KERNEL(put_rows, const i32* values, const i64* indices, i64 width, i32* rows) {
  FOR_EACH(row) __builtin_memcpy(rows + indices[row] * width, values + row * width, 4 * width);
}

// An item is a run of rows, which goes from `firsts` to `starts`.
KERNEL(take_runs, const i32* rows, const i64* firsts, const i64* starts, i64 width, i32* taken) {
  FOR_EACH(run) {
    const i64 size = starts[run + 1] - starts[run];
    __builtin_memcpy(taken + starts[run] * width, rows + firsts[run] * width, 4 * width * size);
  }
}

// A row begins with its query and its subject.
KERNEL(mark_pairs, const i32* rows, i64 width, u8* is_first) {
  FOR_EACH(row) {
    const i32* here = rows + row * width;
    is_first[row] = row == 0 || here[0] != here[-width] || here[1] != here[1 - width];
  }
}

// The tiles of each window, as in tiles/window.h. A CIGAR takes at most two bytes for each step.
KERNEL(measure_windows, const i32* windows, i64* slots, i64* waves, i64* text_bytes) {
  FOR_EACH(k) {
    const Region& window = ((const Site*)windows)[k].region;
    const i64 width = window.subject_end - window.subject_start;
    const i64 strips = ceil_div((i64)window.query_end - window.query_start / PROFILE_ROWS * PROFILE_ROWS, (i64)TILE);
    const i64 columns = ceil_div(width, (i64)TILE);
    const i64 band = ceil_div((i64)window.high - window.low, (i64)TILE) + 2;
    slots[k] = strips * minimum(columns, band);
    waves[k] = strips + columns - 1;
    text_bytes[k] = 2 * (width + window.query_end - window.query_start);
  }
}
