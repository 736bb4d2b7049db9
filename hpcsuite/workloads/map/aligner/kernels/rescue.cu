// Mate rescue: looks for a read beside each of its mate's best alignments, the anchors, that lacks a partner.
#include "pairs.h"
#include "../../kernels/warp.h"

constexpr int MAX_RESCUE_WINDOW = 32000;  // of more proper insert sizes than this, it tries those about the mean
constexpr int MIN_RESCUED_READ = 20;      // a shorter one would fit by chance
// A word of 16 bases counts by how far it stays under so many mismatches. Unrelated ones have 12.
constexpr int WORD_MISMATCHES = 7, MIN_EVIDENCE = 4;

INLINE bool is_searched(const InsertSizes& sizes) { return sizes.min <= sizes.max; }

INLINE InsertSizes searched_part(InsertSizes sizes) {
  sizes.min = maximum(sizes.min, minimum(sizes.mean - MAX_RESCUE_WINDOW / 2, sizes.max - MAX_RESCUE_WINDOW));
  sizes.max = sizes.min + minimum(sizes.max - sizes.min, MAX_RESCUE_WINDOW);
  return sizes;
}

// Whether the mate's alignment k is good, and yet none of the read's good ones pairs with it.
INLINE bool needs_rescue(const Read& read, const Read& mate, int k) {
  if (read.is_long() || read.length < MIN_RESCUED_READ || k >= mate.count || !mate.may_lead(k)) return false;
  const Alignment& anchor = mate.table[k];
  if (anchor.score < mate.min_score() || anchor.adjusted_score < mate.table[0].adjusted_score - UNPAIRED) return false;
  for (int l = 0; l < read.count; l++)
    if (is_proper(read, l, mate, k) && read.table[l].adjusted_score >= read.table[0].adjusted_score - 2 * UNPAIRED)
      return false;
  for (int orientation = 0; orientation < ORIENTATIONS; orientation++)
    if (is_searched(read.inserts[orientation])) return true;
  return false;
}

KERNEL(mark_for_rescue, const i64* starts, i32* alignments, const i32* outcomes, const i32* seed_stats,
       const i32* insert_sizes, u32* marks) {
  const Reads reads{starts, alignments, outcomes, seed_stats, insert_sizes};
  FOR_EACH(number) {
    const Read read = reads[number], mate = reads[number ^ 1];
    bool needed = false;
    for (int k = 0; k < ANCHORS && !needed; k++) needed = needs_rescue(read, mate, k);
    marks[number] = needed;
  }
}

constexpr int GROUP = ON_GPU ? 1 : 16;  // of consecutive diagonals, which a CPU tries in the lanes of its vectors

// Only the words that fit count, so that a read is found although an adapter or a gap spoils the rest.
INLINE void add_evidence(const Strand& strand, const Contig& contig, i64 first_diagonal, int* evidence) {
  for (int row = 0; row < strand.length; row += 16) {
    const int from = minimum(row, strand.length - 16);
    const u64 codes = strand.codes_at(from), ambiguous = nonzero(codes) ^ EACH_BASE;
    const u64 low = contig.codes_at(first_diagonal + from);
    const u64 high = GROUP > 1 ? contig.codes_at(first_diagonal + from + 16) : 0;
    KEEP_ROLLED for (u64 k = 0; k < GROUP; k++) {
      const u64 reference = low >> 4 * k | high << 1 << (63 - 4 * k);
      evidence[k] += maximum(0, WORD_MISMATCHES - popcount(nonzero(codes ^ reference) | ambiguous));
    }
  }
}

// A warp takes a slot and an anchor, and tries the diagonal of every proper insert size without gaps.
// candidates[slots][ANCHORS] gets the first with the most evidence, for Smith-Waterman.
KERNEL(rescue_mates, const u64* fm_index, const u64* packed, const i64* starts, i32* alignments, const i32* outcomes,
       const i32* seed_stats, const i32* insert_sizes, const i32* active, i64* candidates, i32* offsets) {
  const FmIndex index = *(const FmIndex*)fm_index;
  const Reads reads{starts, alignments, outcomes, seed_stats, insert_sizes};
  FOR_EACH(item) {
    const int task = item / WARP_SIZE, slot = task / ANCHORS, k = task % ANCHORS, number = active[slot];
    const Read read = reads[number], mate = reads[number ^ 1];
    const bool is_needed = needs_rescue(read, mate, k);
    Candidate found{};
    int max_evidence = MIN_EVIDENCE - 1;
    for (int orientation = 0; is_needed && orientation < ORIENTATIONS; orientation++) {
      if (!is_searched(read.inserts[orientation])) continue;
      const InsertSizes sizes = searched_part(read.inserts[orientation]);
      const Alignment& anchor = mate.table[k];
      const bool is_reverse = anchor.is_reverse != (orientation == FR || orientation == RF);
      const bool lies_ahead = orientation == FR || orientation == (mate.is_second ? RR : FF);
      const i64 origin = mate.five_prime_end(k) - (is_reverse ? read.length : 0);
      const i64 first = lies_ahead != anchor.is_reverse ? origin + sizes.min : origin - sizes.max;
      const Strand strand = strand_of(packed, starts, number, is_reverse);
      const Contig contig(index, anchor.contig);
      constexpr int SHIFTS = MAX_RESCUE_WINDOW + 1;
      int best = 0;
      for (int start = item % WARP_SIZE * GROUP; start <= sizes.max - sizes.min; start += WARP_SIZE * GROUP) {
        int evidence[GROUP] = {};
        add_evidence(strand, contig, first + start, evidence);
        UNROLL for (int shift = start, lane = 0; lane < GROUP; shift++, lane++)
          if (shift <= sizes.max - sizes.min) best = maximum(best, evidence[lane] * SHIFTS + (SHIFTS - 1 - shift));
      }
      best = -warp_min(-best);
      if (best / SHIFTS <= max_evidence) continue;
      max_evidence = best / SHIFTS;
      const i64 diagonal = first + (SHIFTS - 1 - best % SHIFTS);
      found = {diagonal, diagonal, diagonal, number, is_reverse, anchor.contig, NARROW};
    }
    if (item % WARP_SIZE) continue;
    ((Candidate*)candidates)[task] = found;
    if (k == 0) offsets[slot + 1] = task + ANCHORS;
    if (task == 0) offsets[0] = 0;
  }
}
