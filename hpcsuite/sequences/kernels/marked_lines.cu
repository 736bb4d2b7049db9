// FASTA and FASTQ, a tile of text for each item. A marked line is one whose first solid byte is one of two markers.
#include "text_index.h"

struct Masks { u64 line_ends, solid, illegal; };

INLINE Masks classify(Text text, i64 begin, u8 forbidden) {
  Chunk chunk = text.chunk_at(begin);
  u64 solid = ~(chunk.between('\t', '\r') | equal_to(chunk, ' '));
  u64 illegal = solid & (~chunk.between('!', '~') | equal_to(chunk, forbidden));
  u64 marks = text.byte_order_marks(begin, illegal);
  return {line_ends_of(chunk), solid & ~marks, illegal & ~marks};
}

// Fills `chunks`, and `tiles` with what each tile knows alone: its first position of each kind,
// and its count of solid bytes.
KERNEL(index_tiles, const u8* bytes, i64 size, u8 forbidden, u64* chunks, i64* tiles) {
  FOR_EACH(tile) {
    i64 first[4] = {size, size, size, size};
    i64 rank = 0;
    for (i64 chunk = tile * CHUNKS_PER_TILE; chunk < (tile + 1) * CHUNKS_PER_TILE; chunk++) {
      Masks masks = classify({bytes, size}, chunk * CHUNK_BYTES, forbidden);
      u64 of_kind[4] = {masks.line_ends, masks.solid, masks.illegal, ~masks.solid};
      UNROLL for (int kind = 0; kind < 4; kind++) {
        if (kind != NOT_SOLID) chunks[CHUNK_FIELDS * chunk + kind] = of_kind[kind];
        first[kind] = minimum(first[kind], of_kind[kind] ? chunk * CHUNK_BYTES + lowest_bit(of_kind[kind]) : size);
      }
      chunks[CHUNK_FIELDS * chunk + RANK_IN_TILE] = rank;
      rank += count_bits(masks.solid);
    }
    UNROLL for (int kind = 0; kind < 4; kind++) tiles[kind * tile_row_length(size) + tile] = first[kind];
    tiles[TILE_RANK * tile_row_length(size) + tile] = rank;
  }
}

// Visits the marker of each marked line that begins in the tile.
template <class Visit> INLINE void for_markers(const TextIndex& index, i64 tile, u32 marker, u32 other, Visit visit) {
  u64 carry = tile == 0 ? 1 : index.mask(LINE_END, tile * CHUNKS_PER_TILE - 1) >> 63;
  for (i64 chunk = tile * CHUNKS_PER_TILE; chunk < (tile + 1) * CHUNKS_PER_TILE; chunk++) {
    u64 ends = index.mask(LINE_END, chunk);
    for (u64 begins = (ends << 1 | carry) & ~ends; begins; begins &= begins - 1) {
      i64 begin = chunk * CHUNK_BYTES + lowest_bit(begins), first = index.next(SOLID, begin);
      u32 byte = index.text[first];
      if ((byte == marker || byte == other) && (first == begin || first < index.next(LINE_END, begin))) visit(first);
    }
    carry = ends >> 63;
  }
}

KERNEL(count_marked, const u8* bytes, i64 size, const u64* chunks, const i64* tiles, u32 marker, u32 other,
       i64* counts) {
  FOR_EACH(tile) {
    i64 count = 0;
    for_markers({{bytes, size}, chunks, tiles}, tile, marker, other, [&](i64) { count++; });
    counts[tile] = count;
  }
}

// table[6][lines] holds the fields of the Python class MarkedLines, in their order.
KERNEL(list_marked, const u8* bytes, i64 size, const u64* chunks, const i64* tiles, u32 marker, u32 other,
       const i64* lines_before, i64 lines, u8* markers, i64* table) {
  TextIndex index{{bytes, size}, chunks, tiles};
  FOR_EACH(tile) {
    i64 line = lines_before[tile];
    for_markers(index, tile, marker, other, [&](i64 at) {
      i64 end = index.next(LINE_END, at);
      i64 name = minimum(index.next(SOLID, at + 1), end);
      i64 name_length = index.next(NOT_SOLID, name) - name;
      i64 fields[6] = {at, index.rank(at), index.rank(end), end, name_length, index.next(ILLEGAL, end)};
      UNROLL for (int field = 0; field < 6; field++) table[field * lines + line] = fields[field];
      markers[line++] = bytes[at];
    });
  }
}

constexpr int STEP = 16;

// Characters from 'a' to 'z' lose `case_bit`.
INLINE u8 folded(u8 byte, u8 case_bit) { return byte ^ ((u8)(byte - 'a') < 26 ? case_bit : 0); }

INLINE void copy_step(const u8* from, u8* to, u8 case_bit) {
#if ON_GPU
  u8 bytes[STEP];
  UNROLL for (int i = 0; i < STEP; i++) bytes[i] = from[i];
  UNROLL for (int i = 0; i < STEP; i++) to[i] = folded(bytes[i], case_bit);
#else
  using Bytes = u8 __attribute__((vector_size(STEP)));
  Bytes bytes;
  __builtin_memcpy(&bytes, from, STEP);
  bytes ^= (Bytes)(bytes - 'a' < 26) & case_bit;
  __builtin_memcpy(to, &bytes, STEP);
#endif
}

INLINE void copy_run(const u8* from, u8* to, int count, u8 case_bit) {
  if (count < STEP) {
    for (int i = 0; i < count; i++) to[i] = folded(from[i], case_bit);
    return;
  }
  // The last step overlaps the one before, which spares a tail of single bytes.
  for (int i = 0; i < count - STEP; i += STEP) copy_step(from + i, to + i, case_bit);
  copy_step(from + count - STEP, to + count - STEP, case_bit);
}

INLINE i64 first_above(const i64* sorted, i64 count, i64 value) {
  i64 low = 0;
  while (low < count) {
    i64 middle = (low + count) / 2;
    if (sorted[middle] > value) count = middle;
    else low = middle + 1;
  }
  return low;
}

// Range r is the solid bytes from begins[r] on that fill `out` from starts[r] to starts[r + 1]. Ranges do not overlap.
KERNEL(copy_ranges, const u8* bytes, i64 size, const u64* chunks, const i64* tiles, const i64* begins,
       const i64* starts, i64 ranges, u8 case_bit, u8* out) {
  TextIndex index{{bytes, size}, chunks, tiles};
  FOR_EACH(tile) {
    i64 tile_begin = tile * TILE_BYTES, tile_end = minimum(tile_begin + TILE_BYTES, size);
    i64 range = maximum<i64>(first_above(begins, ranges, tile_begin) - 1, 0);
    for (; range < ranges && begins[range] < tile_end; range++) {
      i64 at = maximum(begins[range], tile_begin);
      i64 to = starts[range], to_end = starts[range + 1];
      if (at > begins[range]) to += index.rank(at) - index.rank(begins[range]);
      while (to < to_end && (at = index.next(SOLID, at)) < tile_end) {
        int count = minimum(minimum(index.next(NOT_SOLID, at), tile_end) - at, to_end - to);
        copy_run(bytes + at, out + to, count, case_bit);
        at += count, to += count;
      }
    }
  }
}
