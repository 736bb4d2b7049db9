// A block becomes a flat list of tokens, each of which stands for one code word of deflate's output (RFC 1951).
// Counting and writing them takes no branch, whereas runs of literals between matches end unpredictably.
#include "matches.h"

constexpr int END_OF_BLOCK = 256, LITERAL_SYMBOLS = 286, DISTANCE_SYMBOLS = 30;
// The tokens are the symbols for literals and lengths, those for distances, and up to 7 plain bits behind a leading 1.
constexpr int FIRST_DISTANCE = LITERAL_SYMBOLS, FIRST_PLAIN = FIRST_DISTANCE + DISTANCE_SYMBOLS;
constexpr int PLAIN_BITS = 7, TOKEN_KINDS = FIRST_PLAIN + (2 << PLAIN_BITS);
constexpr int TOKENS_PER_GROUP = 4, LITERALS_AT_ONCE = 64;
// A match has fewer tokens than bytes.
constexpr int MAX_TOKENS = BLOCK_BYTES + LITERALS_AT_ONCE + TOKENS_PER_GROUP;

// A number as a symbol for its range, and extra bits for its offset in the range.
struct Ranged { u32 symbol, extra, extra_bits; };

// Ranges double in width after every 2^STEP symbols.
template <int STEP> constexpr Ranged ranged(u32 value) {
  u32 extra_bits = 31 - STEP - __builtin_clz(value | 1 << STEP);
  return {(extra_bits << STEP) + (value >> extra_bits), value & ((1 << extra_bits) - 1), extra_bits};
}

constexpr u16 plain_token(u32 bits, u32 length) { return FIRST_PLAIN + (1 << length) + bits; }

// The tokens of matches, as far as they can be known ahead. The first of a word is in its lowest bits.
struct MatchTokens {
  u32 of_length[MAX_MATCH + 1] = {};       // the symbol and the extra bits
  u64 of_distance[DISTANCE_SYMBOLS] = {};  // the symbol, and two tokens of extra bits that are all 0

  constexpr MatchTokens() {
    for (u32 length = MIN_MATCH; length <= MAX_MATCH; length++) {
      const Ranged range = length == MAX_MATCH ? Ranged{28, 0, 0} : ranged<2>(length - MIN_MATCH);
      of_length[length] = (END_OF_BLOCK + 1 + range.symbol) | plain_token(range.extra, range.extra_bits) << 16;
    }
    for (u32 symbol = 0; symbol < DISTANCE_SYMBOLS; symbol++) {
      const u32 bits = symbol < 2 ? 0 : symbol / 2 - 1, low_bits = bits < PLAIN_BITS ? bits : PLAIN_BITS;
      const u64 low = plain_token(0, low_bits), high = plain_token(0, bits - low_bits);
      of_distance[symbol] = (FIRST_DISTANCE + symbol) | low << 16 | high << 32;
    }
  }
};
constexpr MatchTokens MATCH_TOKENS;

// It may write two tokens more than it adds.
INLINE u16* add_match(u16* next, Match match) {
  __builtin_memcpy(next, &MATCH_TOKENS.of_length[match.length], sizeof(u32));
  next += 2;
  const Ranged distance = ranged<1>(match.distance - 1);
  const u64 extra = u64(distance.extra % (1 << PLAIN_BITS)) << 16 | u64(distance.extra >> PLAIN_BITS) << 32;
  const u64 tokens = MATCH_TOKENS.of_distance[distance.symbol] + extra;
  __builtin_memcpy(next, &tokens, sizeof tokens);
  return next + 2 + (distance.extra_bits > PLAIN_BITS);
}

// May copy more literals than asked, from before `limit`.
INLINE u16* add_literals(u16* __restrict__ next, const u8* __restrict__ literals, i64 count, const u8* limit) {
  if (limit - literals < count + LITERALS_AT_ONCE) {
    for (i64 k = 0; k < count; k++) next[k] = literals[k];
  } else {
    i64 done = 0;
    do {
      KEEP_ROLLED for (int k = 0; k < LITERALS_AT_ONCE; k++) next[done + k] = literals[done + k];
    } while ((done += LITERALS_AT_ONCE) < count);
  }
  return next + count;
}

// Returns their number, which is padded to whole groups.
inline int tokenize(const u8* data, int size, u16* tokens) {
  u16* next = tokens;
  i64 covered = 0;
  for_each_match(data, size, [&](Match match) {
    next = add_match(add_literals(next, data + covered, match.start - covered, data + size), match);
    covered = match.start + match.length;
  });
  next = add_literals(next, data + covered, size - covered, data + size);
  *next++ = END_OF_BLOCK;
  while ((next - tokens) % TOKENS_PER_GROUP) *next++ = plain_token(0, 0);
  return next - tokens;
}
