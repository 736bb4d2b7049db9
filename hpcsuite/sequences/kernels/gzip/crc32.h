// gzip's checksum. Polynomials are reflected: the highest bit stands for 1.
#include "bits.h"

constexpr u32 times_x(u32 value) { return value >> 1 ^ (value & 1 ? 0xEDB88320 : 0); }

struct CrcTables {
  u32 after_zeros[8][256] = {};
  constexpr CrcTables() {
    for (u32 byte = 0; byte < 256; byte++) {
      u32 value = byte;
      for (auto& table : after_zeros) {
        for (int bit = 0; bit < 8; bit++) value = times_x(value);
        table[byte] = value;
      }
    }
  }
};
constexpr CrcTables CRC_TABLES;

inline u32 remainder_by_tables(u32 state, const u8* data, i64 size) {
  for (; size >= 8; data += 8, size -= 8) {
    u64 word = load<u64>(data) ^ state;
    state = 0;
    UNROLL for (int byte = 0; byte < 8; byte++) state ^= CRC_TABLES.after_zeros[7 - byte][word >> 8 * byte & 255];
  }
  for (; size > 0; size--) state = state >> 8 ^ CRC_TABLES.after_zeros[0][(state ^ *data++) & 255];
  return state;
}

inline u32 extended_crc(u32 crc, const u8* data, i64 size) {
  u32 state = ~crc;
#ifdef __PCLMUL__
  // Carry-less products fold each 64 bytes onto the next, which leaves the remainder as it is.
  using Pair = i64 __attribute__((vector_size(16)));
  if (size >= 128) {
    const Pair shifts = {0x154442BD4, 0x1C6E41596};  // x^(512 + 32) and x^(512 - 32)
    Pair sums[4];
    __builtin_memcpy(sums, data, 64);
    sums[0] ^= Pair{state, 0};
    for (data += 64, size -= 64; size >= 64; data += 64, size -= 64)
      UNROLL for (int i = 0; i < 4; i++)
        sums[i] = __builtin_ia32_pclmulqdq128(sums[i], shifts, 0x00) ^
                  __builtin_ia32_pclmulqdq128(sums[i], shifts, 0x11) ^ load<Pair>(data + 16 * i);
    state = remainder_by_tables(0, (const u8*)sums, 64);
  }
#endif
  return ~remainder_by_tables(state, data, size);
}

inline u32 polynomial_product(u32 a, u32 b) {
  u32 product = 0;
  for (; a; a <<= 1, b = times_x(b)) product ^= a >> 31 ? b : 0;
  return product;
}

inline u32 joined_crc(u32 first, u32 second, i64 second_size) {
  for (u32 power = 1u << (31 - 8); first && second_size; second_size >>= 1, power = polynomial_product(power, power))
    if (second_size & 1) first = polynomial_product(first, power);
  return first ^ second;
}
