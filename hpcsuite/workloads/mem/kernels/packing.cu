// Three letters in a byte, as the digits of a number in base RADIX. The first letter is the highest digit.
#include "portable.h"

// An item is a byte. `digits` has the digit of each of the 256 letters, or RADIX for one that cannot be packed.
KERNEL(pack, const u8* letters, i64 size, const u8* digits, u8* packed, u32* has_others) {
  FOR_EACH(i) {
    u32 value = 0, highest = 0;
    UNROLL for (int k = 0; k < 3; k++) {
      const u32 digit = digits[letters[minimum(3 * i + k, size - 1)]];
      value = RADIX * value + digit;
      highest = maximum(highest, digit);
    }
    packed[i] = value;
    if (highest == RADIX && !*has_others) *has_others = 1;
  }
}

// `triples` is [RADIX^3][3]: the letters of each byte. The first byte's first `skipped` letters are not wanted.
KERNEL(unpack, const u8* packed, const u8* triples, i32 skipped, i64 size, u8* letters) {
  FOR_EACH(i) {
    const u8* triple = triples + 3 * packed[i];
    const i64 first = 3 * i - skipped;
    UNROLL for (int k = 0; k < 3; k++)
      if (u64(first + k) < u64(size)) letters[first + k] = triple[k];
  }
}
