// Vectors of scores, and the moves between their lanes.
#include "lanes.h"
#include "weights.h"

using Scores = Lanes<Score>;
constexpr int WIDTH = LANES<Score>;

// Lane k of the result is lane Rule::source(k) of `low` followed by `high`.
template <class Rule, int... SOURCES> INLINE Scores shuffled(Scores low, Scores high) {
  if constexpr (sizeof...(SOURCES) < WIDTH) {
    return shuffled<Rule, SOURCES..., Rule::source(sizeof...(SOURCES))>(low, high);
  } else {
#ifdef __clang__
    return __builtin_shufflevector(low, high, SOURCES...);
#else
    return __builtin_shuffle(low, high, Scores{SOURCES...});
#endif
  }
}

struct PreviousLane {
  static constexpr int source(int k) { return WIDTH - 1 + k; }
};

struct LastLane {
  static constexpr int source(int) { return WIDTH - 1; }
};

template <int HALF> struct EndOfLowerHalf {
  static constexpr int source(int k) { return k & HALF ? k / HALF * HALF - 1 : k; }
};

// Sklansky's scan, whose first steps stay inside 128 bits, where shuffles are cheap.
template <int HALF = 1> INLINE Scores running_maximum(Scores scores) {
  if constexpr (HALF == WIDTH) return scores;
  else return running_maximum<2 * HALF>(most_lanes(scores, shuffled<EndOfLowerHalf<HALF>>(scores, scores)));
}

INLINE Score maximum(const Score* scores, i64 count) {
  Scores best = splat<Scores>(IMPOSSIBLE);
  i64 k = 0;
  for (; k + WIDTH <= count; k += WIDTH) best = most_lanes(best, load_lanes(scores + k));
  Score result = running_maximum(best)[WIDTH - 1];
  for (; k < count; k++) result = most(result, scores[k]);
  return result;
}

// `wanted` must be among the scores.
INLINE i64 first_index_of(Score wanted, const Score* scores, i64 count) {
  i64 k = 0;
  while (k + WIDTH <= count && all_lanes(load_lanes(scores + k) != wanted)) k += WIDTH;
  while (scores[k] != wanted) k++;
  return k;
}
