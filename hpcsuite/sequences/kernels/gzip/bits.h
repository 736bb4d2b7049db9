// Deflate's bits, the lowest first. Nothing here checks a bound: the input is followed by SLACK_BYTES of anything.
#include "portable.h"

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__);

template <class T> INLINE T load(const void* from) {
  T value;
  __builtin_memcpy(&value, from, sizeof value);
  return value;
}

INLINE u64 low_bits(u64 bits, u32 count) { return bits & ((1ull << count) - 1); }

// At least 57 bits.
INLINE u64 bits_at(const u8* data, i64 bit) { return load<u64>(data + (bit >> 3)) >> (bit & 7); }

struct BitReader {
  const u8* next;
  u64 bits = 0;
  u32 count = 0;

  INLINE BitReader(const u8* data, i64 bit) : next(data + (bit >> 3)) { refill(), drop(bit & 7); }

  // To at least 56 bits.
  INLINE void refill() {
    bits |= load<u64>(next) << count;
    next += 7 - (count >> 3);
    count |= 56;
  }

  INLINE void drop(u32 used) { bits >>= used, count -= used; }

  INLINE u32 take(u32 wanted) {
    u32 value = low_bits(bits, wanted);
    drop(wanted);
    return value;
  }

  INLINE i64 position(const u8* data) const { return 8 * (next - data) - count; }
};
