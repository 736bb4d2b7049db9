// Tables whose rows have `width` words, and are ordered by the first `key_width` of them.
#include "portable.h"

constexpr i64 PREFETCHED_ROWS = 32;

INLINE bool precedes(const u64* row, const u64* other, i64 key_width) {
  for (i64 word = 0; word < key_width; word++)
    if (row[word] != other[word]) return row[word] < other[word];
  return false;
}

KERNEL(take_first_words, const u64* rows, i64 width, u64* keys, u32* order) {
  FOR_EACH(i) {
    keys[i] = rows[i * width];
    order[i] = i;
  }
}

// Stable, and linear on what is in order already.
static void merge_sort(const u64* rows, i64 width, i64 key_width, u32* order, u32* spare, i64 count) {
  if (count < 2) return;
  const auto before = [&](u32 a, u32 b) { return precedes(rows + a * width, rows + b * width, key_width); };
  const i64 half = count / 2;
  merge_sort(rows, width, key_width, order, spare, half);
  merge_sort(rows, width, key_width, order + half, spare, count - half);
  if (!before(order[half], order[half - 1])) return;
  __builtin_memcpy(spare, order, half * sizeof *order);
  for (i64 left = 0, right = half, out = 0; left < half; out++)
    order[out] = right < count && before(order[right], spare[left]) ? order[right++] : spare[left++];
}

// `keys` and `order` are sorted by the first word. The item at the start of a stretch of equal ones sorts it.
KERNEL(sort_ties, const u64* rows, i64 width, i64 key_width, i64 count, const u64* keys, u32* order, u32* spare) {
  FOR_EACH(first) {
    if (first > 0 && keys[first - 1] == keys[first]) continue;
    i64 stop = first + 1;
    while (stop < count && keys[stop] == keys[first]) stop++;
    if (stop > first + 1) merge_sort(rows, width, key_width, order + first, spare + first, stop - first);
  }
}

KERNEL(take_rows, const u64* rows, i64 width, const u32* order, i64 count, u64* taken) {
  FOR_EACH(i) {
    const u64* ahead = rows + order[minimum(i + PREFETCHED_ROWS, count - 1)] * width;
    __builtin_prefetch(ahead);
    __builtin_prefetch(ahead + width - 1);
    __builtin_memcpy(taken + i * width, rows + order[i] * width, width * sizeof *rows);
  }
}

// One item. Part k takes the sorted rows up to and including splitter k. It adds their number to sizes[k][0], and
// to sizes[k][1] the bytes of their records, which are their last words.
KERNEL(measure_parts, const u64* rows, i64 width, i64 key_width, i64 count, i32 has_records, const u64* splitters,
       i64 splitter_count, i64* sizes) {
  i64 part = 0;
  for (const u64* row = rows; row < rows + count * width; row += width) {
    while (part < splitter_count && precedes(splitters + part * width, row, key_width)) part++;
    sizes[2 * part]++;
    if (has_records) sizes[2 * part + 1] += row[width - 1];
  }
}
