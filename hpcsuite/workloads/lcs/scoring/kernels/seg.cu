// SEG (Wootton and Federhen 1993). A window of low entropy is extended over its neighbours of moderate entropy, and the
// stretch is trimmed to its least probable part. Logarithms are in fixed point, so that every sum of them is exact.
#include "row_list.h"
#include "search.h"

constexpr int KINDS = 20, MAX_UNKNOWN = 2, MAX_TRIM = 50;
enum Level : u8 { COMPLEX, EXTENDS, TRIGGERS };

INLINE int kind_of(u8 code) { return minimum(code & ~MASKED, KINDS); }

// The level of the window that starts at each residue. `entropy_terms[c]` is c ln c. `low` and `high` are in its units.
KERNEL(grade_windows, const u8* codes, const i64* starts, i64 count, i64 size, i32 tile, i32 window,
       const i64* entropy_terms, i64 low, i64 high, u8* levels, u8* marked) {
  FOR_EACH(item) {
    i64 at = item * tile, end = minimum(at + tile, size);
    for (i64 k = last_at_most(starts, count, at); at < end; k++) {
      u8 counts[KINDS + 1] = {};
      i64 terms = 0, sequence_end = starts[k + 1];
      auto change = [&](i64 position, int by) {
        int kind = kind_of(codes[position]), before = counts[kind];
        counts[kind] = before + by;
        terms += entropy_terms[before + by] - entropy_terms[before];
      };
      for (i64 position = at; position < minimum(at + window - 1, sequence_end); position++) change(position, 1);
      for (; at < minimum(end, sequence_end); at++) {
        marked[at] = codes[at] & ~MASKED;
        levels[at] = COMPLEX;
        if (at + window > sequence_end) continue;
        change(at + window - 1, 1);
        int unknown = counts[KINDS], known = window - unknown;
        i64 entropy = entropy_terms[known] - terms + entropy_terms[unknown];
        if (unknown <= MAX_UNKNOWN) levels[at] = (entropy <= low * known) + (entropy <= high * known);
        change(at, -1);
      }
    }
  }
}

struct Logarithms {
  const i64* table;
  INLINE i64 operator()(i64 x) const { return x < TABULATED ? table[x] : (i64)(MATH(log)((double)x) * UNIT + 0.5); }
};

// The log of the probability that a random stretch has these counts, whichever amino acids have them.
struct Composition {
  i32 counts[KINDS];
  i64 log_probability;

  INLINE int kinds_with(i32 count) const {
    int kinds = 0;
    for (int kind = 0; kind < KINDS; kind++) kinds += counts[kind] == count;
    return kinds;
  }
  INLINE void change(u8 code, int by, Logarithms ln) {
    int kind = kind_of(code);
    if (kind == KINDS) return;
    i32 before = counts[kind], after = before + by;
    log_probability += ln(kinds_with(before)) - ln(kinds_with(after) + 1) - by * ln(maximum(before, after));
    counts[kind] = after;
  }
};

struct Range { i64 begin, end; };

// The least probable part of a stretch. Of equal ones, the longest wins, and then the first.
INLINE Range trimmed(const u8* codes, Range stretch, Logarithms ln) {
  i64 size = stretch.end - stretch.begin, least = 1ll << 62;
  Range best = stretch;
  Composition prefix = {};
  for (i64 at = stretch.begin; at < stretch.end; at++) prefix.change(codes[at], 1, ln);
  for (i64 length = size; length > maximum(size - MAX_TRIM, 1ll); length--) {
    Composition part = prefix;
    for (i64 begin = stretch.begin;; begin++) {
      if (part.log_probability < least) {
        least = part.log_probability;
        best = {begin, begin + length};
      }
      if (begin + length == stretch.end) break;
      part.change(codes[begin], -1, ln);
      part.change(codes[begin + length], 1, ln);
    }
    prefix.change(codes[stretch.begin + length - 1], -1, ln);
    prefix.log_probability += ln(KINDS) - ln(length);
  }
  return best;
}

// Masks within a run of windows that are not complex. What trimming cuts off is searched again.
INLINE void mask_run(const u8* codes, const u8* levels, Range run, int window, Logarithms ln, u8* marked) {
  Range pending[MAX_TRIM] = {run};
  for (int waiting = 1; waiting > 0;) {
    Range windows = pending[--waiting];
    i64 trigger = windows.begin;
    while (trigger < windows.end && levels[trigger] != TRIGGERS) trigger++;
    if (trigger >= windows.end) continue;
    Range part = trimmed(codes, {windows.begin, windows.end + window - 1}, ln);
    for (i64 at = part.begin; at < part.end; at++) marked[at] = codes[at] | MASKED;
    if (part.end < windows.end) pending[waiting++] = {part.end, windows.end};
    if (trigger + window <= part.begin) pending[waiting++] = {windows.begin, part.begin - window + 1};
  }
}

// Lists where the runs start that have a triggering window. An item takes those that start in its tile.
KERNEL(list_runs, const u8* levels, i64 size, i32 tile, i64* runs, u64* counter, i64 capacity) {
  RowList<i64> found{runs, counter, capacity};
  FOR_EACH(item) {
    for (i64 at = item * tile; at < minimum((item + 1) * tile, size); at++) {
      if (levels[at] == COMPLEX || (at > 0 && levels[at - 1] != COMPLEX)) continue;
      i64 trigger = at;
      while (levels[trigger] == EXTENDS) trigger++;
      if (levels[trigger] == TRIGGERS) found.add(at);
    }
  }
  found.flush();
}

// Runs may overlap, but then they write equal values.
KERNEL(mask_runs, const u8* codes, const u8* levels, const i64* runs, i32 window, const i64* logarithms, u8* marked) {
  FOR_EACH(k) {
    Range run = {runs[k], runs[k]};
    while (levels[run.end] != COMPLEX) run.end++;
    mask_run(codes, levels, run, window, {logarithms}, marked);
  }
}
