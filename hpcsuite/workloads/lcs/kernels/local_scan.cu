// Smith-Waterman scores of all pairs on a GPU, in signed 16-bit cells, for the DPX instructions.
//
// A register holds the cells of two patterns against the same text, so one word of the query profile serves both as it
// is. Two cells then take 3.5 instructions of the integer pipe, which is the bottleneck, and two additions of another.
// GROUP threads share a text, each with up to ROWS rows and one column behind the thread before it. All groups of a
// block have the same patterns, and share one profile. Longer patterns take several passes, with the bottom row kept in
// `borders`. Rows and columns outside a pair have the padding code, which scores 0 and so cannot raise a local score.
#include "search.h"

constexpr int BLOCK = 128, GROUPS = BLOCK / GROUP;
constexpr int QUADS = ROWS / 4;  // a thread loads the scores of four rows at once
constexpr u32 FULL_MASK = ~0u;
// As constants, these spare the register file a fifth of its reads.
constexpr u32 OPEN = (u16)(GAP_OPEN + GAP_EXTEND) * 0x10001u, EXTEND = (u16)GAP_EXTEND * 0x10001u;
static_assert(GROUP + STEPS <= MARGIN);

// What a row passes to the one below: its cell, and the best that ends in a gap there.
struct alignas(8) Border { u32 cell, gap; };

// [code][quad][thread]. The threads of a group read different banks, whatever their codes.
extern __shared__ uint4 profile[];

struct Sequence {
  const u8* codes;
  int length;

  INLINE int at(int index, int padding) const { return (u32)index < (u32)length ? codes[index] : padding; }
};

// One thread's part in the passes over its text.
struct Sweep {
  Sequence text;
  int thread, steps, padding;
  Border* border;  // with GROUPS entries for each column

  // Returns the best of `best` and this thread's cells.
  template <int quads> INLINE u32 pass(bool is_first, bool is_last, u32 best) const {
    const bool reads_border = thread == 0 && !is_first, writes_border = thread == GROUP - 1 && !is_last;
    // A step finishes the cells of one column, and keeps only their sums with the next column's scores. Otherwise the
    // compiler would copy registers, or fuse the addition into one more instruction of the integer pipe.
    u32 sums[4 * quads] = {}, gaps[4 * quads] = {};
    Border above{}, top{};
    int column = -thread, code = text.at(column, padding);
    Border* here = border + column * GROUPS;
    const u8* codes = text.codes + column;

    UNROLL_ON_GPU(1) for (int left = steps; left > 0; left -= STEPS) {
      UNROLL for (int step = 0; step < STEPS; step++) {
        above.cell = __shfl_up_sync(FULL_MASK, above.cell, 1, GROUP);
        above.gap = __shfl_up_sync(FULL_MASK, above.gap, 1, GROUP);
        if (thread == 0) above = top;
        const uint4* scores = profile + code * (QUADS * GROUP) + thread;
        // These loads have a whole step to arrive.
        code = (u32)++column < (u32)text.length ? codes[step + 1] : padding;
        if (reads_border) top = here[(step + 1) * GROUPS];

        UNROLL for (int quad = 0; quad < quads; quad++) {
          const uint4 four = scores[quad * GROUP];
          const u32 gains[4] = {four.x, four.y, four.z, four.w};
          UNROLL for (int r = 4 * quad; r < 4 * quad + 4; r++) {
            const u32 cell = __vimax3_s16x2_relu(sums[r], gaps[r], above.gap);
            const u32 opened = __vadd2(cell, OPEN);
            sums[r] = __vadd2(above.cell, gains[r % 4]);
            gaps[r] = __viaddmax_s16x2(gaps[r], EXTEND, opened);
            if (r % 2) best = __vimax3_s16x2(best, cell, above.cell);
            above = {cell, __viaddmax_s16x2(above.gap, EXTEND, opened)};
          }
        }
        if (writes_border) here[step * GROUPS] = above;
      }
      codes += STEPS;
      here += STEPS * GROUPS;
    }
    return best;
  }

  // Rows are in registers, so each height of a pass has its own code.
  template <int most = QUADS> INLINE u32 pass_of(int quads, bool is_first, bool is_last, u32 best) const {
    if constexpr (most > 1) {
      if (quads < most) return pass_of<most - 1>(quads, is_first, is_last, best);
    }
    return pass<most>(is_first, is_last, best);
  }
};

INLINE void fill_profile(const Sequence (&patterns)[2], int first_row, int quads, const u16* table, int padding) {
  for (int word = threadIdx.x; word < 4 * quads * GROUP; word += BLOCK) {
    const int thread = word / 4 % GROUP, quad = word / 4 / GROUP;
    const int row = first_row + 4 * (thread * quads + quad) + word % 4;
    const u16 *low = table + patterns[0].at(row, padding), *high = table + patterns[1].at(row, padding);
    for (int code = 0; code <= padding; code++)
      ((u32*)profile)[code * (ROWS * GROUP) + word] = low[code * (padding + 1)] | (u32)high[code * (padding + 1)] << 16;
  }
}

// Job k is the patterns 2 k and 2 k + 1, with the texts from `first_texts[k]` on. An item is GROUPS of those texts, and
// blocks take items from `next_item` until none is left. `table` is [text code][pattern code], with `padding` last.
// Each block has borders for `longest` columns, and for MARGIN more on both sides.
KERNEL(scan, const u8* pattern_codes, const i64* pattern_starts, const i32* pattern_lengths, i64 pattern_count,
       const u8* text_codes, const i64* text_starts, const i32* text_lengths, i64 text_count, const u16* table,
       i32 padding, const i64* first_items, const i64* first_texts, i64 job_count, u64* next_item, u64* borders,
       i64 longest, i64 pattern_stride, i64 text_stride, i32* scores) {
  const int thread = threadIdx.x % GROUP, group = threadIdx.x / GROUP;
  Border* const border = (Border*)borders + (blockIdx.x * (longest + 2 * MARGIN) + MARGIN) * GROUPS + group;
  __shared__ i64 item;

  for (;;) {
    if (threadIdx.x == 0) item = atomicAdd(next_item, 1ull);
    __syncthreads();
    if (item >= first_items[job_count]) return;
    const i64 job = last_at_most(first_items, job_count, item);
    const i64 first_text = first_texts[job] + (item - first_items[job]) * GROUPS;
    const i64 text = minimum(first_text + group, text_count - 1);
    Sequence patterns[2];
    UNROLL for (int half = 0; half < 2; half++) {
      const i64 pattern = minimum(2 * job + half, pattern_count - 1);
      patterns[half] = {pattern_codes + pattern_starts[pattern], pattern_lengths[pattern]};
    }

    // Sequences are sorted, so the first text and the first pattern are the longest.
    const int steps = (text_lengths[first_text] + GROUP + STEPS - 1) / STEPS * STEPS;
    const int all_quads = ceil_div(maximum(patterns[0].length, 1), 4 * GROUP), passes = ceil_div(all_quads, QUADS);
    const Sweep sweep{{text_codes + text_starts[text], text_lengths[text]}, thread, steps, padding, border};
    border[(i64)(steps - thread) * GROUPS] = {};  // a pass reads further than the one before it writes
    u32 best = 0;
    for (int pass = 0, first_row = 0; pass < passes; pass++) {
      const int quads = (all_quads + pass) / passes;
      fill_profile(patterns, first_row, quads, table, padding);
      __syncthreads();
      best = sweep.pass_of(quads, pass == 0, pass == passes - 1, best);
      __syncthreads();
      first_row += 4 * quads * GROUP;
    }

    UNROLL for (int apart = 1; apart < GROUP; apart *= 2)
      best = __vmaxs2(best, __shfl_xor_sync(FULL_MASK, best, apart));
    if (thread < 2 && 2 * job + thread < pattern_count && first_text + group < text_count)
      scores[(2 * job + thread) * pattern_stride + text * text_stride] = (best >> 16 * thread) & 0xFFFF;
  }
}
