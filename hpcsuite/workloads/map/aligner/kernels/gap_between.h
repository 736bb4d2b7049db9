// Finds where the one long gap lies that explains the jump between two hits of a long read. Both hits are extended
// toward each other, through the read's small errors, and the gap lies between the ends of the two extensions.
#include "chain_path.h"

constexpr int MIN_GAP = 25;  // Smith-Waterman's band takes smaller jumps wherever they lie
// The bases beside a gap that may fit neither side. They must be fewer where a burst of errors could explain the jump.
constexpr int MAX_UNEXPLAINED = 64, MAX_UNEXPLAINED_IF_NOISY = 16;

INLINE bool may_be_noise(int jump, int rows) { return jump <= NOISE_JUMP + rows / NOISE_DRIFT; }

struct Extension { int rows, columns, score; };

// The best alignment that starts between two bases of the strand and of the contig, and goes forward or backward
// within `limit`. It has linear gap costs and an X-drop, in a band that follows the best cell.
INLINE Extension extend_from(const Strand& strand, int row, const Contig& contig, i64 position, bool is_forward,
                             Extension limit) {
  constexpr int BAND = 16;  // the bases of a word
  constexpr int COST_OF_MISMATCH = 2, COST_OF_GAP = 3, X_DROP = 40, LOST = -(1 << 20);
  Extension best{};
  int scores[BAND + 1];
  int first = -BAND / 2;  // cell k has taken first + k columns more than rows
  UNROLL for (int k = 0; k <= BAND; k++) scores[k] = k < BAND / 2 || k == BAND ? LOST : -COST_OF_GAP * (first + k);
  KEEP_ROLLED for (int rows = 1; rows <= limit.rows; rows++) {
    const int columns = rows + first;
    const u64 code = strand[is_forward ? row + rows - 1 : row - rows];
    const i64 leftmost = is_forward ? position + columns - 1 : position - columns - (BAND - 1);
    const u64 differing = contig.differing(code * EACH_BASE, leftmost);
    int left = LOST, peak = LOST, peak_cell = 0;
    UNROLL for (int k = 0; k < BAND; k++) {
      const int gain = differing >> 4 * (is_forward ? k : BAND - 1 - k) & 1 ? -COST_OF_MISMATCH : 1;
      left = maximum(scores[k] + gain, maximum(scores[k + 1], left) - COST_OF_GAP);
      scores[k] = left;
      if (left > peak && columns + k <= limit.columns) peak = left, peak_cell = k;
    }
    if (peak > best.score) best = {rows, columns + peak_cell, peak};
    if (peak < best.score - X_DROP) break;
    if (peak_cell > BAND / 2) {
      UNROLL for (int k = 0; k < BAND; k++) scores[k] = scores[k + 1];
      first++;
    } else if (peak_cell < BAND / 2 - 1) {
      UNROLL for (int k = BAND - 1; k > 0; k--) scores[k] = scores[k - 1];
      scores[0] = LOST;
      first--;
    }
  }
  return best;
}

// Of equally good places for the gap, it takes the leftmost.
INLINE Break gap_between(const Strand& strand, const Contig& contig, const ChainPath& path, int next) {
  const int top = seed_begin(path.seeds[path.hit]), bottom = seed_begin(path.seeds[next]);
  const i64 start = position_of(path.keys[path.hit]), end = position_of(path.keys[next]);
  const int rows = bottom - top, columns = end - start;
  if (distance(rows, columns) < MIN_GAP) return {-1, -1};
  auto extend = [&](bool is_forward, Extension other) {
    const Extension limit{rows - other.rows, columns - other.columns};
    return extend_from(strand, is_forward ? top : bottom, contig, is_forward ? start : end, is_forward, limit);
  };
  auto size_of_gap = [&](Extension left, Extension right) {
    return distance(rows - left.rows - right.rows, columns - left.columns - right.columns);
  };
  Extension right = extend(false, {1, 1});  // the first hit keeps a base
  Extension left = extend(true, right);
  if (size_of_gap(left, right) < MIN_GAP) return {-1, -1};
  // The side that goes first may take bases by chance that the other fits better.
  const Extension longer_left = extend(true, {}), shorter_right = extend(false, longer_left);
  if (longer_left.score + shorter_right.score > left.score + right.score) left = longer_left, right = shorter_right;
  const int spare_rows = rows - left.rows - right.rows;
  const int unexplained = minimum(spare_rows, columns - left.columns - right.columns);
  const int max_unexplained = may_be_noise(distance(rows, columns), rows) ? MAX_UNEXPLAINED_IF_NOISY : MAX_UNEXPLAINED;
  if (unexplained > max_unexplained || size_of_gap(left, right) < MIN_GAP) return {-1, -1};
  const int begin = top + left.rows + unexplained / 2;
  return {begin, begin + spare_rows - unexplained, short(left.columns - left.rows), short(right.rows - right.columns)};
}
