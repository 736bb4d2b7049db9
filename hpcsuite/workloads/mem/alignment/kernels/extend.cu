// Computes extensions: the gaps within clusters, and the clusters' ends.
#include "antidiagonals.h"
#include "row_list.h"

INLINE void mark_letters(i64 first, i64 last, i64 size, int page_bits, u8* is_wanted) {
  const i64 one = first < size ? first : 2 * size - 1 - first, other = last < size ? last : 2 * size - 1 - last;
  for (i64 page = minimum(one, other) >> page_bits; page <= maximum(one, other) >> page_bits; page++)
    if (!is_wanted[page]) is_wanted[page] = 1;
}

KERNEL(mark_pages, const i64* extensions, i64 size, i32 page_bits, u8* is_wanted) {
  FOR_EACH(i) {
    const Extension& extension = ((const Extension*)extensions)[i];
    if (extension.status != PENDING) continue;
    const int step = extension.mode & BACKWARD ? -1 : 1;
    mark_letters(extension.reference, extension.reference + step * (extension.rows - 1), size, page_bits, is_wanted);
    mark_letters(extension.query, extension.query + step * (extension.columns - 1), size, page_bits, is_wanted);
  }
}

// Two mismatches cost 20, and an insertion with a deletion at least 23. So a square box with no more is aligned along
// its diagonal, provided that the matrix would not have given up.
INLINE bool align_without_gaps(Extension& extension, const PagedText& text, int break_length, u32* operations) {
  constexpr int MAX_MISMATCHES = 2, MISMATCH_COST = MATCH_SCORE - MISMATCH_SCORE;
  static_assert(GAPLESS_OPERATIONS > 2 * MAX_MISMATCHES, "the operations must fit their place");
  const int size = extension.rows;
  if (extension.mode != 0 || size != extension.columns || 2 * size > break_length) return false;
  if (MAX_MISMATCHES * MISMATCH_COST > MATCH_SCORE * break_length) return false;
  int count = 0, mismatches = 0;
  for (int offset = 0; offset < size - 1; offset++) {
    const u32 code = text.code_of_pair(extension.reference + offset, extension.query + offset);
    if ((mismatches += code != IDENTICAL) > MAX_MISMATCHES) return false;
    if (count == 0 || (operations[count - 1] & 15) != code) operations[count++] = code;
    operations[count - 1] += operation_of(1, 0);
  }
  extension.status = REACHED;
  extension.end_row = extension.end_column = extension.seen_row = extension.seen_column = size;
  extension.operation_count = count;
  extension.last_code = IDENTICAL;
  return true;
}

// Each extension has GAPLESS_OPERATIONS places at the start of `operations`. Those that need a matrix are listed.
KERNEL(align_gapless, i64* extensions, i64 first, const u8* pages, const i32* slots, i32 page_bits, i64 size,
       i32 break_length, u32* operations, u32* pending, u64* pending_count) {
  const PagedText text{pages, slots, page_bits, size};
  RowList<u32> others{pending, pending_count, 1ll << 32};
  FOR_EACH(i) {
    Extension& extension = ((Extension*)extensions)[first + i];
    if (extension.status != PENDING) continue;
    extension.operation_start = GAPLESS_OPERATIONS * (first + i);
    if (!align_without_gaps(extension, text, break_length, operations + extension.operation_start))
      others.add(first + i);
  }
  others.flush();
}

// Sets the status and the ends, and leaves the matrix ready for the traceback. Returns false if it is too small.
// A backward extension finds its end, and is then aligned forwards from there, so that its gaps lie to the left too.
INLINE bool find_end(Matrix& matrix, Extension& extension) {
  const bool is_backward = extension.mode & BACKWARD;
  matrix.reference = extension.reference;
  matrix.query = extension.query;
  matrix.step = is_backward ? -1 : 1;
  matrix.rows = extension.rows;
  matrix.columns = extension.columns;
  matrix.seeks_border = extension.mode & TO_BORDER;
  const int max_letters = extension.mode & PROBE ? PROBE_LENGTH : REACH;
  if (!matrix.fill(false, max_letters)) {
    extension.status = LONG;
    extension.end_row = extension.end_column = 1;
    return maximum(matrix.seen.row, matrix.seen.column) > max_letters;
  }
  extension.seen_row = matrix.seen.row;
  extension.seen_column = matrix.seen.column;

  const Cell corner{extension.rows, extension.columns};
  const bool is_aimed = !(extension.mode & UNAIMED), is_to_border = extension.mode & TO_BORDER;
  const bool takes_corner = matrix.is_at_corner && (is_aimed || is_to_border) && matrix.can_end_in_pair(corner);
  const bool takes_border = is_to_border && matrix.can_end_in_pair(matrix.border);
  Cell end = takes_corner ? corner : takes_border ? matrix.border : matrix.best;
  bool is_aligned = end.row + end.column > 1 && matrix.can_end_in_pair(end);
  if (is_backward && is_aligned) {
    matrix.reference -= end.row - 1;
    matrix.query -= end.column - 1;
    matrix.step = 1;
    matrix.rows = end.row;
    matrix.columns = end.column;
    if (!matrix.fill(true, REACH)) return false;
    is_aligned = matrix.is_at_corner && matrix.can_end_in_pair(end);
  }
  if (!is_aligned) end = {1, 1};
  extension.status = is_aligned && takes_corner && is_aimed ? REACHED : STOPPED;
  extension.end_row = end.row;
  extension.end_column = end.column;
  extension.last_code = IDENTICAL;
  if (!is_backward)
    extension.last_code = matrix.text.code_of_pair(matrix.reference + end.row - 1, matrix.query + end.column - 1);
  return true;
}

// Each warp takes pending extensions until none is left. One that does not fit the workspace or the operations stays
// pending. `counters` holds the extensions taken, the end of the operations, and how many the workspace did not fit.
// `words` and `traces` are addresses, since they may lie in the host's memory.
KERNEL(align_with_gaps, i64* extensions, const u32* pending, i64 pending_count, const u8* pages, const i32* slots,
       i32 page_bits, i64 size, i32 break_length, i64 words, i32 stride, i64 traces, i32 trace_size, u32* operations,
       i64 operation_capacity, u64* counters) {
  WORDS_OF_WARP(narrow_words, NARROW_WORDS);
  FOR_EACH(item) {
    const i64 warp = item / THREADS;
    const bool is_first = thread_in_warp() == 0;
    Matrix matrix{{pages, slots, page_bits, size}, narrow_words, (i32*)words + warp * WORKSPACE_ARRAYS * stride, stride,
                  (u8*)traces + warp * trace_size, trace_size, break_length};
    for (i64 taken; (taken = from_first_thread(is_first ? fetch_add(counters, 1) : 0)) < pending_count;) {
      Extension* stored = (Extension*)extensions + pending[taken];
      Extension extension = *stored;
      if (extension.status != PENDING) continue;
      if (!find_end(matrix, extension)) {
        if (is_first) fetch_add(counters + 2, 1);
        continue;
      }
      const int count = matrix.trace_back({extension.end_row, extension.end_column});
      extension.operation_count = count;
      extension.operation_start = from_first_thread(is_first ? fetch_add(counters + 1, count) : 0);
      if (extension.operation_start + count > operation_capacity) continue;
      for (int k = thread_in_warp(); k < count; k += THREADS)
        operations[extension.operation_start + k] = matrix.reversed_operations()[count - 1 - k];
      if (is_first) *stored = extension;
    }
  }
}

KERNEL(list_operation_counts, const i64* extensions, i64* counts) {
  FOR_EACH(i) counts[i] = ((const Extension*)extensions)[i].operation_count;
}

// Lays the operations end to end, in the order of the extensions.
KERNEL(pack_operations, i64* extensions, const i64* starts, const u32* scattered, u32* packed) {
  FOR_EACH(i) {
    Extension& extension = ((Extension*)extensions)[i];
    const u32* own = scattered + extension.operation_start;
    const i64 start = starts[i], count = extension.operation_count;
    for (i64 k = 0; k < count; k++) packed[start + k] = own[k];
    extension.operation_start = start;
  }
}
