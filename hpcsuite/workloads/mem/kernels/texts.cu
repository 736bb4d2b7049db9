// Makes the texts of texts.h and what is kept beside them, and extends matches into further texts.
#include "strands.h"
#include "texts.h"

// `codes` is [2][256]: what a base becomes on the forward and on the reverse strand.
// In `bases`, each record is followed by `gap` other bytes. `padded` begins with the padding.
KERNEL(lay_out, const u8* bases, i32 gap, const i64* record_starts, i64 record_count, i32 strand_mask,
       const u8* codes, u8 separator, i64 size, i64 bytes_per_item, u8* padded) {
  const Strands strands{record_starts, record_count, strand_mask};
  u8* __restrict__ text = padded + PADDING;
  FOR_EACH(item) {
    i64 at = item * bytes_per_item - PADDING;
    const i64 end = minimum(at + bytes_per_item, size + PADDING);
    for (; at < minimum(end, 0ll); at++) text[at] = separator;
    if (at < minimum(end, size))
      for (Strand strand = strands.containing(at);; strand = strands.numbered(strand.number + 1)) {
        const i64 stop = minimum(end, strand.start + strand.length);
        const i64 first = record_starts[strand.record] + gap * strand.record;
        if (strand.is_reverse)
          for (; at < stop; at++) text[at] = codes[256 + bases[first + strand.length - 1 - (at - strand.start)]];
        else
          for (; at < stop; at++) text[at] = codes[bases[first + at - strand.start]];
        if (at < end) text[at++] = separator;
        if (at == minimum(end, size)) break;
      }
    for (; at < end; at++) text[at] = separator;
  }
}

KERNEL(clear, u8* bytes) { FOR_EACH(i) bytes[i] = 0; }

KERNEL(find_large_buckets, const u32* table, u32 limit, u32* found) {
  FOR_EACH(key) if (table[key + 1] - table[key] > limit && !*found) *found = 1;
}

// After a running maximum, size - contexts[size - 1 - i] is the next suffix after i that has other `step` bases
// before it.
KERNEL(mark_contexts, const u8* bases, const u32* suffixes, i64 size, i32 step, u32* contexts) {
  FOR_EACH(i) {
    bool same = i + 1 == size || common_suffix(bases + suffixes[i], bases + suffixes[i + 1], step) == step;
    contexts[size - 1 - i] = same ? 0 : size - 1 - i;
  }
}

// Each match ends within both texts, which begin at these positions.
KERNEL(extend, const u8* reference, const u64* reference_fingerprints, i64 reference_size, i64 reference_start,
       const u8* query, const u64* query_fingerprints, i64 query_size, i64 query_start, i64* rows) {
  const PaddedText reference_text{reference, {reference_fingerprints}, reference_size};
  const PaddedText query_text{query, {query_fingerprints}, query_size};
  FOR_EACH(i) {
    Match& match = ((Match*)rows)[i];
    const i64 r = match.reference + match.length - reference_start, q = match.query + match.length - query_start;
    match.length += match_forward(reference_text, r, query_text, q);
  }
}

// Turns about half of the N into O, by a hash of the position. Both lie between G and T.
KERNEL(scramble_gaps, u8* bases) {
  FOR_EACH(i) if (bases[i] == 'N') {
    u64 hash = (i + 1) * 0x9E3779B97F4A7C15;
    hash = (hash ^ hash >> 30) * 0xBF58476D1CE4E5B9;
    hash = (hash ^ hash >> 27) * 0x94D049BB133111EB;
    bases[i] += hash >> 63;
  }
}
