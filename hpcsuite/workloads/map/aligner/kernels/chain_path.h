// The path of a long read's chain through the alignment matrix, which the band follows.
#include "candidates.h"

// breaks[hit] tells what lies between a hit and the next of its chain, if not just noise. Either it is one gap, with
// the rows from `begin` to `end` inserted, or the chain has been cut, and no alignment may cross those rows.
struct Break {
  i32 begin, end;
  short drift_before, drift_after;  // of the diagonals at a gap's two edges from those of the two hits
  INLINE bool exists() const { return begin >= 0; }
};

struct RowRange { int begin, end; };

struct ChainPath {
  const u64* keys;
  const u32* seeds;
  const Link* links;
  const Break* breaks;
  int hit;

  INLINE i64 diagonal_of(int number) const { return position_of(keys[number]) - seed_begin(seeds[number]); }
  // Rows must be asked for in rising order.
  INLINE i64 diagonal_at(int row) {
    int next;
    while ((next = links[hit].next) >= 0 && seed_begin(seeds[next]) <= row) hit = next;
    if (next < 0) return diagonal_of(hit);
    const Break gap = breaks[hit];
    if (!gap.exists()) return interpolate(next, row);
    const int top = seed_begin(seeds[hit]), bottom = seed_begin(seeds[next]);
    if (row < gap.begin) return diagonal_of(hit) + gap.drift_before * maximum(0, row + 1 - top) / (gap.begin - top);
    if (row <= gap.end) return diagonal_of(next) + gap.drift_after + (gap.end - row);
    return diagonal_of(next) + gap.drift_after * (bottom - row) / (bottom - gap.end);
  }
  // A bit for each of 64 diagonals from `first` on, on which the row last asked for may be matched. Opening a gap is
  // cheap, so chance matches would break a long one into pieces. Near it, only the diagonals about its edges are open.
  INLINE u64 open_diagonals(int row, i64 first) const {
    constexpr int NEAR = 32, MIN_REACH = 1, ROWS_PER_DIAGONAL = 3;
    const Break gap = breaks[hit];
    const int away = maximum(0, maximum(gap.begin - row, row - gap.end));
    if (!gap.exists() || links[hit].next < 0 || away > NEAR || row < seed_begin(seeds[hit])) return ~0ull;
    const int reach = MIN_REACH + away / ROWS_PER_DIAGONAL;
    auto below = [](i64 cell) { return cell >= 64 ? ~0ull : cell <= 0 ? 0 : (1ull << cell) - 1; };
    auto about = [&](i64 diagonal) { return below(diagonal - first + reach + 1) & ~below(diagonal - first - reach); };
    return about(diagonal_of(hit) + gap.drift_before) | about(diagonal_of(links[hit].next) + gap.drift_after);
  }
  // Goes evenly from this hit's diagonal to the next one's.
  INLINE i64 interpolate(int next, int row) const {
    const int from = seed_end(seeds[hit]);
    if (row <= from) return diagonal_of(hit);
    const int drift = diagonal_of(next) - diagonal_of(hit);
    return diagonal_of(hit) + drift * (row - from) / (seed_begin(seeds[next]) - from);
  }
};
