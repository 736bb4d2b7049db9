// Gapped extension: local alignment (Smith and Waterman, 1981) with affine gaps (Gotoh, 1982) in a band of BAND
// diagonals, with a penalty for clipping either end of the read. traceback.h gives the layouts.
// A long read's band follows its chain: by one diagonal a row through an insertion, and at once over a deletion.
// After a wide band's trace comes a word for each row, with the reference bases by which the band moved.
#include "band_in_lanes.h"

#ifndef TAKES_LONG_READS
#define TAKES_LONG_READS 0  // following a chain takes more of a GPU's registers
#endif

constexpr int ROW_WORDS = BAND / 8;
constexpr bool IS_WIDE = BAND > NARROW_BAND;

// The threads' traces lie far apart, so a store costs the same for one word as for these four.
struct alignas(16) TraceQuad { u32 words[4]; };

INLINE i64 trace_words(const Candidate&, int rows) { return (i64)rows * ROW_WORDS + IS_WIDE * ((rows + 3) / 4 * 4); }

// An item is a task from `first_task` on. A task's CIGAR ends in raw_cigars[] at `cigar_shift` plus its scanned size.
KERNEL(extend_gapped, const u64* fm_index, const u64* packed, const i64* starts, const i64* candidates, const u64* keys,
       const u32* seeds, const i32* links, const i32* breaks, const i32* task_candidates, const i64* ends, i64 tasks,
       i64 first_task, u32* traces, i64 cigar_shift, u32* raw_cigars, i32* extensions) {
  const FmIndex index = *(const FmIndex*)fm_index;
#if !ON_GPU
  if (FITS_LANES)
    align_in_lanes(index, packed, starts, (const Candidate*)candidates, task_candidates, first_task + span.begin,
                   first_task + span.end, raw_cigars, cigar_shift - ends[tasks - 1], ends + tasks,
                   (Alignment*)extensions);
#endif
  FOR_EACH(item) {
    const i64 task = first_task + item;
    const Candidate candidate = ((const Candidate*)candidates)[task_candidates[task]];
    const Strand strand = strand_of(packed, starts, candidate.read, candidate.is_reverse);
    if (!ON_GPU && FITS_LANES && !strand.is_long()) continue;
    const Contig contig(index, candidate.contig);
    const RowRange rows = rows_of(candidate, strand.length);
    const bool is_long = TAKES_LONG_READS && strand.is_long();
    const int mismatch = is_long ? LONG_MISMATCH : MISMATCH;
    const int open_insertion = (is_long ? LONG_INSERTION_OPEN : INSERTION_OPEN) + INSERTION_EXTEND;
    const int open_deletion = (is_long ? LONG_DELETION_OPEN : DELETION_OPEN) + DELETION_EXTEND;
    u32* trace = traces + (item ? ends[task - 1] - start_of(ends, first_task) : 0);
    u32* steps = trace + (i64)(rows.end - rows.begin) * ROW_WORDS;

    // Cell k of a row lies on the diagonal centre - BAND / 2 + k. best, inserting and deleting are Gotoh's matrices.
    ChainPath path{keys, seeds, (const Link*)links, (const Break*)breaks, candidate.first_hit};
    i64 centre = is_long ? path.diagonal_at(rows.begin) : candidate.middle();
    Window<BITS> window(contig, centre - BAND / 2 + rows.begin);
    int best[BAND + 1], inserting[BAND + 1];
    UNROLL for (int k = 0; k <= BAND; k++) best[k] = inserting[k] = UNREACHABLE;
    End end{UNREACHABLE};
    int past_the_band = UNREACHABLE;  // the score of a deletion that goes on from a row's last cell
    int inserted_rows = 0;            // for so many the band has stood still

    for (int row = rows.begin; row < rows.end; row++) {
      // Move the band, and shift the row before to match.
      int step = 1;
      if (row > rows.begin) {
        if (is_long) step += maximum(-1ll, path.diagonal_at(row) - centre);
        centre += step - 1;
        for (int k = 0; k < step; k++) window.advance();
      }
      if (step > 1) {
        KEEP_ROLLED for (int moved = 1; moved < step; moved++) {
          UNROLL for (int k = 0; k < BAND; k++) best[k] = best[k + 1], inserting[k] = inserting[k + 1];
          // The gap has already paid for the half of the band that it has crossed.
          best[BAND - 1] = past_the_band - minimum(moved, MAX_PAID_GAP - (BAND / 2 - 1)) * DELETION_EXTEND;
        }
      } else if (step == 0) {
        UNROLL for (int k = BAND - 1; k > 0; k--) best[k] = best[k - 1], inserting[k] = inserting[k - 1];
        best[0] = inserting[0] = UNREACHABLE;
      }

      // Fill the row. An alignment may begin in any cell, with the score `fresh`.
      inserted_rows = step ? 0 : inserted_rows + 1;
      const int extend_insertion = inserted_rows > MAX_PAID_GAP ? 0 : INSERTION_EXTEND;
      const int code = strand[row];
      const int fresh = row ? -CLIP : 0;
      const BITS open = is_long ? path.open_diagonals(row, centre - BAND / 2) : ~BITS{};
      const BITS same = window.matching(code) & open, inside = window.inside & open;
      const BITS acgt = code ? (window.a | window.c | window.g | window.t) & open : 0;
      TraceQuad* row_trace = (TraceQuad*)(trace + (i64)(row - rows.begin) * ROW_WORDS);
      int left = UNREACHABLE, deleting = UNREACHABLE;
      int peak = UNREACHABLE;  // the row's best score times BAND, plus its cell counted from the right
      TraceQuad quad{};
      UNROLL for (int k = 0; k < BAND; k++) {
        const int gain = same >> k & 1 ? MATCH_SCORE
            : acgt >> k & 1 ? -mismatch
            : inside >> k & 1 ? -AMBIGUOUS : OUTSIDE_CONTIG;
        const int diagonal = maximum(best[k], fresh) + gain;
        const int opened_up = best[k + 1] - open_insertion, longer_up = inserting[k + 1] - extend_insertion;
        const int opened_left = left - open_deletion, longer_left = deleting - DELETION_EXTEND;
        inserting[k] = maximum(opened_up, longer_up), deleting = maximum(opened_left, longer_left);
        const int gapped = maximum(inserting[k], deleting);
        const int source = diagonal >= gapped ? best[k] < fresh  // BEGINS or GOES_ON
            : inserting[k] >= deleting ? INSERTED : DELETED;
        const u32 longer = (longer_up > opened_up) * LONGER_INSERTION | (longer_left > opened_left) * LONGER_DELETION;
        quad.words[k / 8 % 4] |= (source | longer) << 4 * (k % 8);
        if (k % 32 == 31) row_trace[k / 32] = quad, quad = {};
        best[k] = left = maximum(diagonal, gapped);
        peak = maximum(peak, diagonal >= gapped ? diagonal * BAND + (BAND - 1 - k) : UNREACHABLE);
      }
      if (IS_WIDE) steps[row - rows.begin] = step;
      past_the_band = deleting;

      // Keep the best cell to end in.
      const int cell = BAND - 1 - (peak & (BAND - 1));
      const int adjusted = (peak - (peak & (BAND - 1))) / BAND - (row + 1 < strand.length) * CLIP;
      if (adjusted >= end.adjusted_score) end = {adjusted, row, cell, centre - BAND / 2 + row + cell};
    }

    const i64 cigar_end = cigar_shift + ends[tasks + task] - ends[tasks - 1];
    store_alignment(index, candidate, strand.length, PackedCells{trace}, BAND, IS_WIDE ? steps : nullptr, end,
                    raw_cigars, cigar_end, ((Alignment*)extensions)[task_candidates[task]]);
  }
}

KERNEL(copy_words, const u32* source, u32* target) { FOR_EACH(k) target[k] = source[k]; }
