// Base64, with white space anywhere.
#include "numbers.h"

// For each place in a group of four letters, a letter's bits where they belong in the three bytes.
struct Base64Tables {
  static constexpr u32 OTHER = 1u << 31;
  u32 bits[4][256] = {};

  constexpr Base64Tables() {
    constexpr char LETTERS[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    for (int place = 0; place < 4; place++) {
      for (u32& entry : bits[place]) entry = OTHER;
      for (u32 value = 0; value < 64; value++)
        bits[place][(u8)LETTERS[value]] = __builtin_bswap32(value << (26 - 6 * place));
    }
  }
};

// The bytes' count, or -1. One byte more is overwritten.
inline i64 decode_base64(const u8* at, const u8* end, u8* bytes) {
  static constexpr Base64Tables TABLES;
  auto& bits = TABLES.bits;
  u8* to = bytes;
  while (at < end) {
    for (u32 group; end - at >= 4; at += 4, to += 3) {
      group = bits[0][at[0]] | bits[1][at[1]] | bits[2][at[2]] | bits[3][at[3]];
      if (group & TABLES.OTHER) break;
      __builtin_memcpy(to, &group, 4);
    }
    u32 group = 0, letters = 0;
    for (; at < end && letters < 4 && *at != '='; at++) {
      if (is_space(*at)) continue;
      if (end - at >= 5 && (!__builtin_memcmp(at, "&#13;", 5) || !__builtin_memcmp(at, "&#xD;", 5))) at += 4;
      else group |= bits[letters++][*at];
    }
    if (group & TABLES.OTHER || letters == 1) return -1;
    __builtin_memcpy(to, &group, 4);
    to += letters * 3 / 4;
    if (letters < 4)
      for (; at < end; at++)
        if (*at != '=' && !is_space(*at) && !__builtin_memchr("&#13xD;", *at, 7)) return -1;
  }
  return to - bytes;
}
