// 64 bytes of text, which answer each question with a mask of one bit for each byte.
//
// x86 has an instruction for that. Every other device, the GPU too, works on words of 8 bytes; BY_WORDS lets the tests
// run that form on any host.
#include "portable.h"

constexpr int CHUNK_BYTES = 64;

#if ON_GPU
INLINE int count_bits(u64 mask) { return __popcll(mask); }
INLINE int lowest_bit(u64 mask) { return __ffsll(mask) - 1; }
#else
INLINE int count_bits(u64 mask) { return __builtin_popcountll(mask); }
INLINE int lowest_bit(u64 mask) { return __builtin_ctzll(mask); }
#endif

INLINE u64 bits_below(int bit) { return (1ull << bit) - 1; }

#if !ON_GPU && defined(__AVX2__) && !defined(BY_WORDS)

struct Chunk {
  using Half = u8 __attribute__((vector_size(32)));
  using Answers = char __attribute__((vector_size(32)));
  Half halves[2];

  INLINE explicit Chunk(const u8* bytes) {
    __builtin_memcpy(&halves[0], bytes, sizeof(Half));
    __builtin_memcpy(&halves[1], bytes + sizeof(Half), sizeof(Half));
  }

  INLINE u64 between(u8 low, u8 high) const {
    u64 mask = 0;
    UNROLL for (int i = 0; i < 2; i++)
      mask |= (u64)(u32)__builtin_ia32_pmovmskb256((Answers)(halves[i] - low <= (u8)(high - low))) << 32 * i;
    return mask;
  }
};

#else

struct Chunk {
  u64 words[8];

  // On the GPU the address must be a multiple of 8.
  INLINE explicit Chunk(const u8* bytes) {
    UNROLL for (int i = 0; i < 8; i++) {
#if ON_GPU
      words[i] = ((const u64*)bytes)[i];
#else
      __builtin_memcpy(&words[i], bytes + 8 * i, 8);
#endif
    }
  }

  // Both limits must be ASCII, or neither.
  INLINE u64 between(u8 low, u8 high) const {
    constexpr u64 EACH_BYTE = 0x0101010101010101ull, TOP_BITS = 0x80 * EACH_BYTE, GATHER = 0x0002040810204081ull;
    u64 mask = 0;
    UNROLL for (int i = 0; i < 8; i++) {
      // A sum of seven bits carries into the byte's own top bit, and no further.
      u64 rest = words[i] & ~TOP_BITS, in_half = low & 0x80 ? words[i] : ~words[i];
      u64 from_low = rest + (0x80 - (low & 0x7F)) * EACH_BYTE, above_high = rest + (0x7F - (high & 0x7F)) * EACH_BYTE;
      mask |= ((in_half & from_low & ~above_high & TOP_BITS) * GATHER >> 56) << 8 * i;
    }
    return mask;
  }
};

#endif

INLINE u64 equal_to(const Chunk& chunk, u8 value) { return chunk.between(value, value); }
INLINE u64 line_ends_of(const Chunk& chunk) { return equal_to(chunk, '\n') | equal_to(chunk, '\r'); }
