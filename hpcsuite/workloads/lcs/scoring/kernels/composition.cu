// Compositional score matrix adjustment (Yu and Altschul 2005), and a hit's score under the adjusted matrix.
//
// The target frequencies closest to the matrix's own, with given marginals p and q and a given relative entropy, are
// p[i] q[j] a[i] b[j] exp(slope * lambda * s[i][j]). So the adjusted score is slope * s[i][j] plus a term for each
// residue, and a and b come from iterative proportional fitting. A fixed number of steps keeps the result continuous.
#include "search.h"
#include "site.h"

constexpr int KINDS = 20, SLOPE_STEPS = 6, FITTING_STEPS = 3, SCORE_RANGE = 40;
constexpr float MAX_SLOPE = 2, UNKNOWN_SCORE = -1;

struct Adjustment {
  float slope, query_terms[KINDS], subject_terms[KINDS];
  i32 kept;  // the bits of the subject's codes that count
};
static_assert(sizeof(Adjustment) == 4 * ADJUSTMENT_WORDS);

// A diagonal's latest cell, and the scores of the two gaps that leave it.
struct Cell { float score, down, across; };

// On a GPU a warp shares a site, since one thread would take half a second for a long one.
constexpr int TEAM = ON_GPU ? WARP_SIZE : 1;

INLINE void wait_for_team() {
#if ON_GPU
  __syncwarp();
#endif
}

INLINE float best_of_team(float score) {
#if ON_GPU
  UNROLL for (int apart = 1; apart < TEAM; apart *= 2) score = maximum(score, __shfl_xor_sync(~0u, score, apart));
#endif
  return score;
}

// Masked residues have codes above KINDS, so `kept` decides whether they count.
INLINE void count_residues(const u8* codes, i64 size, u8 kept, const float* background, float* frequencies) {
  i32 counts[KINDS + 1] = {};
  for (i64 at = 0; at < size; at++) counts[minimum(codes[at] & kept, KINDS)]++;
  float total = size - counts[KINDS] + PSEUDOCOUNTS;
  for (int kind = 0; kind < KINDS; kind++) frequencies[kind] = (counts[kind] + PSEUDOCOUNTS * background[kind]) / total;
}

// Gives one side the factors with which its marginals are right. The odds are symmetric.
INLINE void fit(const float (*odds)[KINDS], const float* other_frequencies, const float* other_factors,
                float* factors) {
  float sums[KINDS] = {};
  for (int i = 0; i < KINDS; i++) {
    float weight = other_frequencies[i] * other_factors[i];
    for (int j = 0; j < KINDS; j++) sums[j] += weight * odds[i][j];
  }
  for (int j = 0; j < KINDS; j++) factors[j] = 1 / sums[j];
}

INLINE Adjustment adjustment_for(const float* p, const float* q, const i32* matrix, float lambda, float entropy) {
  Adjustment found = {1};
  float odds[KINDS][KINDS], a[KINDS], b[KINDS];
  for (int kind = 0; kind < KINDS; kind++) b[kind] = 1;
  for (int step = 1;; step++) {
    float powers[SCORE_RANGE];
    for (int at = 0; at < SCORE_RANGE; at++) powers[at] = MATH(expf)(found.slope * lambda * (at - SCORE_RANGE / 2));
    for (int i = 0; i < KINDS; i++)
      for (int j = 0; j < KINDS; j++) odds[i][j] = powers[matrix[i * LETTERS + j] + SCORE_RANGE / 2];
    for (int fitting = 0; fitting < FITTING_STEPS; fitting++) {
      fit(odds, q, b, a);
      fit(odds, p, a, b);
    }
    for (int kind = 0; kind < KINDS; kind++) {
      found.query_terms[kind] = MATH(logf)(a[kind]) / lambda;
      found.subject_terms[kind] = MATH(logf)(b[kind]) / lambda;
    }
    if (step == SLOPE_STEPS) return found;

    // The relative entropy grows about as the square of the slope.
    float sums[KINDS] = {}, mean_score = 0;
    for (int i = 0; i < KINDS; i++)
      for (int j = 0; j < KINDS; j++)
        sums[j] += p[i] * a[i] * odds[i][j] * (found.slope * matrix[i * LETTERS + j] + found.query_terms[i]);
    for (int j = 0; j < KINDS; j++) mean_score += q[j] * (b[j] * sums[j] + found.subject_terms[j]);
    found.slope = minimum(found.slope * MATH(sqrtf)(entropy / (lambda * mean_score)), MAX_SLOPE);
  }
}

// Whether the site is long, or a whole sequence, and scores nearly as the query does with itself.
INLINE bool is_near_copy(Site site, const u8* query, i64 query_length, const i32* matrix) {
  if (site.query_end - site.query_start < minimum(query_length, (i64)COPY_LENGTH)) return false;
  i64 own_score = 0;
  for (i64 at = site.query_start; at < site.query_end; at++) own_score += matrix[(query[at] & ~MASKED) * (LETTERS + 1)];
  return 100ll * site.score >= COPY_PERCENT * own_score;
}

// Smith-Waterman within the site's ranges and diagonals, with a Cell for each diagonal and one more at either end.
// The cells of an antidiagonal lie on every other diagonal, and so read none that another one writes.
INLINE float rescored(Site site, const u8* query, const u8* subject, const i32* matrix, const Adjustment& adjustment,
                      float gap_first, float gap_extend, Cell* cells, int member) {
  for (i32 at = member; at < site.high_diagonal - site.low_diagonal + 3; at += TEAM) cells[at] = {};
  const float slope = adjustment.slope;
  const int kept = adjustment.kept;
  float best = 0;
  for (i32 sum = site.query_start + site.subject_start; sum < site.query_end + site.subject_end - 1; sum++) {
    wait_for_team();
    i32 first = maximum(maximum(site.query_start, sum - site.subject_end + 1), (sum - site.high_diagonal + 1) >> 1);
    i32 last = minimum(minimum(site.query_end - 1, sum - site.subject_start), (sum - site.low_diagonal) >> 1);
    for (i32 row = first + member; row <= last; row += TEAM) {
      int kind = query[row] & ~MASKED, other = subject[sum - row] & kept;
      const i32* scores = matrix + kind * LETTERS;
      float score = UNKNOWN_SCORE;
      if (kind < KINDS && other < KINDS)
        score = slope * scores[other] + adjustment.query_terms[kind] + adjustment.subject_terms[other];
      else if (other < LETTERS)
        score = minimum((float)scores[other], UNKNOWN_SCORE);
      Cell* cell = cells + (sum - 2 * row - site.low_diagonal + 1);
      float down = cell[1].down, across = cell[-1].across;
      float here = maximum(maximum(cell->score + score, down), 0.f), with_across = maximum(here, across);
      *cell = {with_across, maximum(with_across + gap_first, down + gap_extend),
               maximum(here + gap_first, across + gap_extend)};
      best = maximum(best, here);
    }
  }
  return best_of_team(best);
}

// Copies the subjects' residues around each site: those of site k from codes[sources[k]] to context[starts[k]].
KERNEL(gather_contexts, const u8* codes, const i64* sources, const i64* starts, i64 count, i64 size, i32 tile,
       u8* contexts) {
  FOR_EACH(item) {
    i64 at = item * tile, end = minimum(at + tile, size);
    for (i64 k = last_at_most(starts, count, at); at < end; k++)
      for (i64 shift = sources[k] - starts[k], stop = minimum(end, starts[k + 1]); at < stop; at++)
        contexts[at] = codes[at + shift];
  }
}

// The contexts are masked by now. Each starts FLANK residues before its site, or with its subject.
KERNEL(fit_adjustments, const i32* sites, const u8* query_codes, const i64* query_starts, const u8* contexts,
       const i64* context_starts, const i32* matrix, const float* background, float gapless_lambda, float entropy,
       u32* adjustments) {
  FOR_EACH(k) {
    Site site = ((const Site*)sites)[k];
    const u8* query = query_codes + query_starts[site.query];
    const u8* context = contexts + context_starts[k];
    i64 query_length = query_starts[site.query + 1] - query_starts[site.query];
    u8 kept = is_near_copy(site, query, query_length, matrix) ? MASKED - 1 : 255;

    float p[KINDS], q[KINDS];
    i64 begin = maximum(site.query_start - FLANK, 0), end = minimum((i64)site.query_end + FLANK, query_length);
    count_residues(query + begin, end - begin, MASKED - 1, background, p);
    count_residues(context, context_starts[k + 1] - context_starts[k], kept, background, q);
    Adjustment adjustment = adjustment_for(p, q, matrix, gapless_lambda, entropy);
    adjustment.kept = kept;
    ((Adjustment*)adjustments)[k] = adjustment;
  }
}

// A site has TEAM items.
KERNEL(rescore_sites, const i32* sites, const u8* query_codes, const i64* query_starts, const u8* contexts,
       const i64* context_starts, const i32* matrix, const u32* adjustments, i32 gap_open, i32 gap_extend,
       const i64* cell_starts, float* cells, float* scores) {
  FOR_EACH(item) {
    i64 k = item / TEAM;
    int member = item % TEAM;
    Site site = ((const Site*)sites)[k];
    const u8* subject = contexts + context_starts[k] - maximum(site.subject_start - FLANK, 0);
    float score = rescored(site, query_codes + query_starts[site.query], subject, matrix,
                           ((const Adjustment*)adjustments)[k], gap_open + gap_extend, gap_extend,
                           (Cell*)cells + cell_starts[k], member);
    if (member == 0) scores[k] = score;
  }
}
