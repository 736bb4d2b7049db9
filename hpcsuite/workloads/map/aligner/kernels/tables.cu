// Keeps the table of each read's best alignments, and lists the reads that need another round of seeding.
#include "candidates.h"

// records[reads] and groups[reads] are those of Reads in reads.py, if it has them. salts[reads] gets a hash of each
// read's name.
KERNEL(clear_reads, const i64* starts, const u8* names, const i64* name_starts, const i32* records, i32 has_records,
       const i32* groups, i32 has_groups, i64 first_pair, const i64* stretch_starts, i64 stretches, i32* active,
       i32* min_edits, u32* salts, i32* outcomes, u32* has_long_reads) {
  FOR_EACH(read) {
    active[read] = read;
    min_edits[read] = 1 << 30;
    u32 salt = 0;
    for (i64 at = name_starts[read]; at < name_starts[read + 1]; at++)
      salt = (salt ^ names[at]) * 0x01000193;  // FNV-1a
    salts[read] = salt;
    const i64 pair = first_pair + (has_records ? records[read & ~1ll] : read) / 2;
    const i64 key = (has_groups ? (i64)groups[read] << GROUP_SHIFT : 0) + pair;
    const Pairing pairing = !has_records || records[read | 1] >= 0 ? IMPROPER : read & 1 ? ABSENT : SINGLE;
    ((Outcome*)outcomes)[read] = {0, pairing, 0, (i32)last_at_most(stretch_starts, stretches, key)};
    if (read_length(starts, read) > MAX_SHORT_READ) *has_long_reads = 1;
  }
}

// Whether the first is a piece of the second, between two of its gaps.
INLINE bool lies_within(const Alignment& piece, const Alignment& whole) {
  const i64 diagonal = (i64)piece.start - piece.begin;
  const i64 first = (i64)whole.start - whole.begin, last = (i64)whole.start + whole.span - whole.end;
  return piece.begin > whole.begin && piece.end < whole.end && diagonal >= minimum(first, last) &&
      diagonal <= maximum(first, last);
}

// Whether two alignments are one locus, found twice, by the distances of their diagonals at their two ends.
INLINE bool is_same_locus(const Alignment& a, const Alignment& b, int length) {
  constexpr int BASES_PER_DIAGONAL = 20;                       // a short read may drift by one diagonal in so many
  constexpr int LONG_SLACK = 20, LONG_BASES_PER_DIAGONAL = 8;  // a long one too, on the rows that only one of them has
  if (a.is_reverse != b.is_reverse || a.contig != b.contig || a.begin >= b.end || b.begin >= a.end) return false;
  const i64 at_start = distance((i64)a.start - a.begin, (i64)b.start - b.begin);
  const i64 at_end = distance((i64)a.start + a.span - a.end, (i64)b.start + b.span - b.end);
  if (length <= MAX_SHORT_READ)
    return minimum(at_start, at_end) == 0 || maximum(at_start, at_end) <= length / BASES_PER_DIAGONAL ||
        lies_within(a, b) || lies_within(b, a);
  const bool shares_bases = a.start < b.start + b.span && b.start < a.start + a.span;
  return shares_bases && minimum(at_start, at_end) <=
      LONG_SLACK + minimum(distance(a.begin, b.begin), distance(a.end, b.end)) / LONG_BASES_PER_DIAGONAL;
}

INLINE bool is_better(const Alignment& a, const Alignment& b, int length) {
  if (is_preferred(a, length) != is_preferred(b, length)) return is_preferred(a, length);
  return a.adjusted_score != b.adjusted_score ? a.adjusted_score > b.adjusted_score : a.tie_breaker < b.tie_breaker;
}

INLINE bool is_rescued(const Alignment& hit) { return hit.tie_breaker < 0; }

// Inserts into a sorted table, which keeps the best alignment of each locus. Returns the new count.
INLINE int insert(Alignment* table, int count, const Alignment& found, int length) {
  const bool is_full = count == MAX_ALIGNMENTS;
  if (is_full && !is_rescued(found) && !is_better(found, table[MAX_ALIGNMENTS - 1], length)) return count;
  for (int k = 0; k < count; k++)
    if (table[k].adjusted_score >= found.adjusted_score && is_same_locus(table[k], found, length)) return count;
  int left = 0;
  for (int k = 0; k < count; k++)
    if (!is_same_locus(table[k], found, length)) table[left++] = table[k];
  if (left == MAX_ALIGNMENTS) {  // drop the worst that no mate vouches for
    int worst = --left;
    while (worst > 0 && is_rescued(table[worst])) worst--;
    for (; worst < left; worst++) table[worst] = table[worst + 1];
  }
  int rank = left;
  for (; rank > 0 && is_better(found, table[rank - 1], length); rank--) table[rank] = table[rank - 1];
  table[rank] = found;
  return left + 1;
}

constexpr int LOOK_AHEAD = 16;

// A bit for each of the next candidates. A repeat has thousands, and these loads need not wait for each other.
INLINE u64 aligned_among(const Candidate* next, int left) {
  u32 bits = 0;
  UNROLL for (int k = 0; k < LOOK_AHEAD; k++) bits |= next[minimum(k, left - 1)].is_aligned() << k;
  return bits & ((1u << minimum(left, LOOK_AHEAD)) - 1);
}

// An item is a slot. A hash of name, bases and position breaks ties, so that equal loci are taken evenly, and always
// in the same way. Rescued alignments win ties.
KERNEL(keep_best, const u64* packed, const i64* starts, const i32* active, const i32* offsets, const i64* candidates,
       const i32* extensions, const u32* salts, i32 are_rescued, i32* alignments, i32* outcomes) {
  FOR_EACH(slot) {
    const i64 read = active[slot];
    const Strand strand = strand_of(packed, starts, read, 0);
    int count = ((Outcome*)outcomes)[read].count;
    for (int first = offsets[slot], end = offsets[slot + 1]; first < end; first += LOOK_AHEAD)
      for (u64 bits = aligned_among((const Candidate*)candidates + first, end - first); bits; bits &= bits - 1) {
        Alignment found = ((const Alignment*)extensions)[first + lowest_bit(bits)];
        if (found.score < MIN_KEPT_SCORE) continue;
        found.tie_breaker = hash_of(strand.words[0] + salts[read], found.start, found.is_reverse) - (are_rescued << 30);
        count = insert((Alignment*)alignments + read * MAX_ALIGNMENTS, count, found, strand.length);
      }
    ((Outcome*)outcomes)[read].count = count;
  }
}

// Marks the reads that go on to this round.
KERNEL(mark_unresolved, const i64* starts, const i32* alignments, const i32* outcomes, const i32* seed_stats, i32 round,
       u32* marks) {
  constexpr int MAX_FOR_NEIGHBOURS = 100;  // a longer read is likely to have an exact seed
  constexpr int SEEN_EDITS = 2;            // MAPQ needs a hit at each locus with up to so many edits over the best
  // What is clipped of a long read may only be too noisy for the first round, and one with few seeds lies in a repeat.
  constexpr int LONG_SURE_SCORE = 150, LONG_MAX_CLIPPED = 100, LONG_MIN_SEEDS = 20;
  FOR_EACH(read) {
    const int length = read_length(starts, read);
    const bool has_any = ((const Outcome*)outcomes)[read].count;
    const Alignment* best = has_any ? (const Alignment*)alignments + read * MAX_ALIGNMENTS : nullptr;
    const int score = best ? best->adjusted_score : 0;
    const int clipped = length - (best ? best->end - best->begin : 0);
    const SeedStats* strands = (const SeedStats*)seed_stats + 2 * read;
    const int edits = ceil_div(length * MATCH_SCORE - score, SUBSTITUTION);  // the mismatches that would lose as much
    const int seeds = minimum(strands[0].disjoint_seeds, strands[1].disjoint_seeds);
    if (round == NEIGHBOURS) marks[read] = length <= MAX_FOR_NEIGHBOURS && 2 * score < length * MATCH_SCORE;
    else if (length <= MAX_SHORT_READ) marks[read] = seeds <= edits + SEEN_EDITS;
    else marks[read] = score < LONG_SURE_SCORE * MATCH_SCORE || clipped > LONG_MAX_CLIPPED || seeds < LONG_MIN_SEEDS;
  }
}

// `marks` has been scanned.
KERNEL(list_marked, const u32* marks, i32* active) {
  FOR_EACH(read) if (marks[read] > start_of(marks, read)) active[marks[read] - 1] = read;
}
