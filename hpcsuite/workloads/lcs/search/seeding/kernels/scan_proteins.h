// Scores a window around each pair of similar words of proteins, and lists those that pass as seeds.
#include "bytes.h"
#include "words.h"

// The row is one of the four bytes of `quad`. A GPU's dot product does all of this in one instruction.
INLINE u32 place_in_table(u32 quad, int byte, u32 column) {
#if ON_GPU && __CUDA_ARCH__ >= 610
  return __dp4a(quad, (u32)LETTERS << 8 * byte, column);
#else
  return (quad >> 8 * byte & 255) * LETTERS + column;
#endif
}

// The windows of some subject positions, which stay in registers or L1 while the queries' windows pass.
// They may reach into other subjects, which can only raise a score.
struct SubjectWindows {
#if HAS_BYTES
  static constexpr int COUNT = 32;
  Letters columns[WINDOW];

  INLINE void load(const u8* codes, i64 code_count, i64 first, const u32* positions, int count) {
    u8 letters[WINDOW][COUNT] = {};
    for (int lane = 0; lane < count; lane++) prefetch(codes + first + positions[lane]);
    for (int lane = 0; lane < count; lane++) {
      const i64 start = first + positions[lane] - WINDOW_BEFORE;
      if (start >= 0 && start + WINDOW <= code_count)
        for (int k = 0; k < WINDOW; k++) letters[k][lane] = codes[start + k];
      else
        for (int k = 0; k < WINDOW; k++) letters[k][lane] = codes[minimum(maximum(start + k, 0ll), code_count - 1)];
    }
    for (int k = 0; k < WINDOW; k++) columns[k] = Letters(load_bytes(letters[k]) & _mm256_set1_epi8(LETTERS - 1));
  }

  // A bit for each window that has a gapless hit of at least this score with the query's window.
  INLINE u32 reaching(const u8* query, const i8* table, int least) const {
    Bytes score = biased(0), best = score;
    UNROLL for (int k = 0; k < WINDOW; k++) {
      score = _mm256_adds_epi8(score, columns[k].scores(table + query[k] * LETTERS));
      best = _mm256_max_epi8(best, score);
    }
    return lanes_at_least(best, least);
  }
#else
  static constexpr int COUNT = 1;
  int letters[WINDOW];

  INLINE void load(const u8* codes, i64 code_count, i64 first, const u32* positions, int) {
    const i64 start = first + *positions - WINDOW_BEFORE;
    UNROLL for (int k = 0; k < WINDOW; k++)
      letters[k] = letter_of(codes[minimum(maximum(start + k, 0ll), code_count - 1)]);
  }

  INLINE u32 reaching(const u8* query, const i8* table, int least) const {
    struct alignas(16) { u32 quads[WINDOW / 4]; } window;
    window = *(const decltype(window)*)query;
    int score = 0, best = 0;
    UNROLL for (int k = 0; k < WINDOW; k++) {
      score = maximum(score + table[place_in_table(window.quads[k / 4], k % 4, letters[k])], 0);
      best = maximum(best, score);
    }
    return best >= least;
  }
#endif
};

// Goes through the query words that a subject's word hits: itself, and those that reach the least score with it.
// `partners` has a row for each letter of a subject, with the letters of a query from the best score to the worst.
struct SimilarWords {
  const u8* partners;
  const i8* table;
  u32 own, word = 0;
  int least, ranks[3] = {0, 0, -2};

  INLINE SimilarWords(u32 own, const u8* partners, const i8* table, int least)
      : partners(partners), table(table), own(own), least(least) {}

  // Counts like an odometer, in which a digit carries as soon as the score is too low.
  INLINE bool advance() {
    word = own;
    if (++ranks[2] < 0) return true;
    while (ranks[0] < RADIX) {
      if (ranks[1] < RADIX && ranks[2] < RADIX && spell() >= least) {
        if (word != own) return true;
        ranks[2]++;
      } else if (ranks[2]) {
        ranks[2] = 0;
        ranks[1]++;
      } else if (ranks[1]) {
        ranks[1] = 0;
        ranks[0]++;
      } else {
        break;
      }
    }
    return false;
  }

  // Sets the word that has these ranks, and returns its score.
  INLINE int spell() {
    const u32 letters[3] = {own / (RADIX * RADIX), own / RADIX % RADIX, own % RADIX};
    int score = 0;
    word = 0;
    UNROLL for (int k = 0; k < 3; k++) {
      const u32 partner = partners[letters[k] * RADIX + ranks[k]];
      score += table[partner * LETTERS + letters[k]];
      word = word * RADIX + partner;
    }
    return score;
  }
};

// The subjects' positions are sorted by word, so that the lanes of a vector or a warp meet the same query windows.
// An item is `tile` of them, and items count from `first_item`.
KERNEL(scan_proteins, i64 first_item, const u8* codes, i64 code_count, i64 first, i64 size, i64 tile,
       const u64* subject_words, const u32* subject_positions, const u8* partners, i32 word_score,
       const u32* buckets, const u32* positions, const u8* windows, const u8* least_scores, const u8* table,
       u32* seeds, u64* counter, i64 capacity) {
  const i8* scores = near_table(table);
  RowList<Seed> found{(Seed*)seeds, counter, capacity};
  SubjectWindows subjects;
  FOR_EACH(i) {
    const i64 item = first_item + i, end = minimum(size, (item + 1) * tile);
    for (i64 next = item * tile; next < end && subject_words[next] != word_count(3);) {
      const u32 word = subject_words[next];
      const u32* lanes = subject_positions + next;
      int count = 1;
      while (count < SubjectWindows::COUNT && next + count < end && subject_words[next + count] == word) count++;
      next += count;
      bool is_loaded = false;
      for (SimilarWords similar(word, partners, scores, word_score); similar.advance();) {
        const u32 first_entry = buckets[similar.word], end_entry = buckets[similar.word + 1];
        if (first_entry < end_entry && !is_loaded) {
          subjects.load(codes, code_count, first, lanes, count);
          is_loaded = true;
        }
        for (i64 entry = first_entry; entry < end_entry; entry++) {
          u32 passed = subjects.reaching(windows + entry * WINDOW, scores, least_scores[entry]) & ~0u >> (32 - count);
          for (; passed; passed &= passed - 1) found.add({positions[entry], lanes[bit_count(~passed & (passed - 1))]});
        }
      }
    }
  }
  found.flush();
}
