// Gapless X-drop extension (Altschul et al. 1990). Seeds that no drop separates form one hit, which the first of them
// reports. The others find that out by looking back, so no table of diagonals is needed.
#include "bytes.h"
#include "words.h"

// A hit ends after this many query positions that seed nothing, so that a repeat costs no more than its seeds.
constexpr int MAX_IDLE = 256;

// Places on it are counted as in the query, from `first` to `end`.
struct Diagonal {
  const u8 *query, *subject, *seeding;
  const i8* table;
  int first, end, word_length, word_score;

  INLINE int score(int i) const { return score_of(table, query[i], subject[i]); }

  // Whether a walk that has come to `i` has passed MAX_IDLE places that seed nothing. `active` is the last place known
  // to seed. It is looked for only when it lies that far back, which few walks live to see.
  INLINE bool ends_idle(int i, int direction, int& active) const {
    if (i - active != direction * MAX_IDLE) return false;
    int at = i;
    while (at != active && !seeding[at]) at -= direction;
    const bool is_idle = at == active;
    active = at;
    return is_idle;
  }

  INLINE bool has_good_window(int i) const {
    int sum = 0, best = 0;
    for (int k = maximum(first, i - WINDOW_BEFORE); k < minimum(end, i - WINDOW_BEFORE + WINDOW); k++) {
      sum = maximum(sum + score(k), 0);
      best = maximum(best, sum);
    }
    return best >= seeding[i];
  }
};

// Walks a diagonal leftwards and tells where seeds start. It remembers the residues behind it, and reads each once.
struct SeedFinder {
  const Diagonal& diagonal;
  int at, matches = 0, scores[3] = {-128, -128, -128};

  // The first step goes to the place before `place`.
  INLINE SeedFinder(const Diagonal& diagonal, int place)
      : diagonal(diagonal), at(minimum<i64>(diagonal.end, (i64)place + diagonal.word_length - 1)) {
    while (at > place) step();
  }

  INLINE int step() {
    at--;
    const u8 query = diagonal.query[at], subject = diagonal.subject[at];
    matches = (matches + 1) * (query == subject);
    scores[2] = scores[1];
    scores[1] = scores[0];
    return scores[0] = score_of(diagonal.table, query, subject);
  }

  INLINE bool is_at_word() const {
    if (!PROTEINS) return matches >= diagonal.word_length && diagonal.seeding[at];
    if (!((matches >= 3) | (scores[0] + scores[1] + scores[2] >= diagonal.word_score))) return false;
    const u8* word = diagonal.subject + at;
    return at + 3 <= diagonal.end && diagonal.seeding[at] && word[0] < RADIX && word[1] < RADIX && word[2] < RADIX;
  }

  INLINE bool word_is_seed() const { return !PROTEINS || diagonal.has_good_window(at); }
};

// The walks below do their rare and costly steps after an inner loop, where the threads of a warp take them together
// and not one by one. This hides why that loop ended, or the compiler would merge it with the outer one.
INLINE bool after_meeting(int condition) {
#if ON_GPU
  asm volatile("" : "+r"(condition));
#endif
  return condition;
}

// The last seed after `first` and up to `last`, or else `first`.
INLINE int last_seed(const Diagonal& diagonal, int first, int last) {
  SeedFinder finder(diagonal, last + 1);
  do {
    bool is_at_word = false;
    while (!is_at_word && finder.at > first + 1) {
      finder.step();
      is_at_word = finder.is_at_word();
    }
    if (!after_meeting(is_at_word)) return first;
  } while (!finder.word_is_seed());
  return finder.at;
}

struct Segment { int start, end, score; };

// Returns the best segment of the seed's hit, or an empty one if an earlier seed reports that.
INLINE Segment extended(const Diagonal& diagonal, int seed, int max_drop) {
  int start = seed, sum = 0, left = 0, active = seed;
  for (SeedFinder finder(diagonal, seed);;) {
    bool is_at_word = false;
    while (!is_at_word && finder.at > diagonal.first) {
      left += finder.step();
      if (sum - left >= max_drop || diagonal.ends_idle(finder.at, -1, active)) break;
      is_at_word = finder.is_at_word();
      start = left > sum ? finder.at : start;
      sum = maximum(sum, left);
    }
    if (!after_meeting(is_at_word)) break;
    if (finder.word_is_seed()) return {};
  }

  Segment best{start, seed, sum};
  const auto take = [&](int i, int score) {
    sum = minimum(maximum(sum + score, 0), 1 << 30);
    start = sum ? start : i + 1;
    if (sum > best.score) best = {start, i + 1, sum};
  };
  active = seed;
  for (int i = seed, drop = 0, peak = seed;; i++) {
    for (; i < diagonal.end && !diagonal.ends_idle(i, 1, active); i++) {
      const int score = diagonal.score(i);
      drop = maximum(drop - score, 0);
      peak = drop ? peak : i;
      if (drop >= max_drop) break;
      take(i, score);
    }
    if (!after_meeting(drop >= max_drop)) break;

    // A seed within the drop has left its hit to this one, so the drop counts only from there.
    const int last = last_seed(diagonal, peak, i);
    if (last == peak) break;
    peak = last;
    drop = 0;
    for (int k = last; k <= i; k++) drop = maximum(drop - diagonal.score(k), 0);
    if (drop >= max_drop) break;
    take(i, diagonal.score(i));
  }
  return best;
}

// `seeding` and the seeds' query positions count from `query_first`, and their subject positions from `first`.
KERNEL(extend_seeds, const u32* seeds, const u8* query_codes, const i64* query_starts, i64 queries, i64 query_first,
       const u8* seeding, const i32* limits, const u8* codes, const i64* starts, i64 sequences, i64 first,
       const u8* table, i32 word_length, i32 word_score, i32* hits, u64* counter, i64 capacity) {
  const i8* scores = near_table(table);
  RowList<Anchor> found{(Anchor*)hits, counter, capacity};
  FOR_EACH(i) {
    const Seed seed = ((const Seed*)seeds)[i];
    const i64 query_at = query_first + seed.query_position, subject_at = first + seed.subject_position;
    if (!ON_GPU && i + 4 < span.end) {
      const Seed later = ((const Seed*)seeds)[i + 4];
      prefetch(codes + first + later.subject_position);
      prefetch(query_codes + query_first + later.query_position);
      prefetch(seeding + later.query_position);
    }
    const i32 query = last_at_most(query_starts, queries, query_at);
    const i32 subject = last_at_most(starts, sequences, subject_at);
    const i64 origin = query_starts[query];
    const i32 place = query_at - origin, shift = subject_at - starts[subject] - place;
    const Diagonal diagonal{
        query_codes + origin, codes + subject_at - place, seeding + (origin - query_first), scores, maximum(0, -shift),
        (i32)minimum(query_starts[query + 1] - origin, starts[subject + 1] - subject_at + place), word_length,
        word_score};
    const bool is_cut = place - WINDOW_BEFORE < diagonal.first || place - WINDOW_BEFORE + WINDOW > diagonal.end;
    if (PROTEINS && is_cut && !diagonal.has_good_window(place)) continue;
    const QueryLimits least = ((const QueryLimits*)limits)[query];
    const Segment hit = extended(diagonal, place, least.drop);
    if (hit.score >= least.trigger)
      found.add({query, subject, hit.start, hit.start + shift, hit.end - hit.start, hit.score});
  }
  found.flush();
}
