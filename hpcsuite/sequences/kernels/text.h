// Looks at text 8 bytes at a time, and describes each chunk of 64 bytes by masks with one bit for each byte.
// The text starts at an allocation's start, and nothing outside its `size` bytes is read.
#include "portable.h"

constexpr int CHUNK_BYTES = 64;
constexpr int CHUNKS_PER_TILE = TILE_BYTES / CHUNK_BYTES;
constexpr u64 EACH_BYTE = 0x0101010101010101ull;
constexpr u64 TOP_BITS = 0x80 * EACH_BYTE;

#if ON_GPU
INLINE int count_bits(u64 mask) { return __popcll(mask); }
INLINE int lowest_bit(u64 mask) { return __ffsll(mask) - 1; }
INLINE u64 load_word(const u8* aligned) { return *(const u64*)aligned; }
#else
INLINE int count_bits(u64 mask) { return __builtin_popcountll(mask); }
INLINE int lowest_bit(u64 mask) { return __builtin_ctzll(mask); }
INLINE u64 load_word(const u8* bytes) {
  u64 word;
  __builtin_memcpy(&word, bytes, sizeof word);
  return word;
}
#endif

INLINE u64 bits_below(int bit) { return (1ull << bit) - 1; }

struct Text {
  const u8* bytes;
  i64 size;

  // Line ends lie all around the text.
  INLINE u32 operator[](i64 at) const { return at >= 0 && at < size ? bytes[at] : '\n'; }

  INLINE void load_chunk(i64 begin, u64 (&words)[8]) const {
    if (begin + CHUNK_BYTES <= size) {
      UNROLL for (int word = 0; word < 8; word++) words[word] = load_word(bytes + begin + 8 * word);
      return;
    }
    UNROLL for (int word = 0; word < 8; word++) {
      words[word] = 0;
      for (int byte = 0; byte < 8; byte++) words[word] |= (u64)(*this)[begin + 8 * word + byte] << 8 * byte;
    }
  }

  INLINE bool is_in_byte_order_mark(i64 at) const {
    u32 byte = (*this)[at];
    i64 first = byte == 0xBF ? at - 2 : byte == 0xBB ? at - 1 : at;
    return (*this)[first] == 0xEF && (*this)[first + 1] == 0xBB && (*this)[first + 2] == 0xBF;
  }

  INLINE u64 byte_order_marks(i64 begin, u64 candidates) const {
    u64 marks = 0;
    for (; candidates; candidates &= candidates - 1) {
      int bit = lowest_bit(candidates);
      marks |= (u64)is_in_byte_order_mark(begin + bit) << bit;
    }
    return marks;
  }
};

// These answer in the top bit of each byte, and leave noise in the others. The limits are ASCII.
INLINE u64 at_least(u64 word, u32 low) { return word | ((word & ~TOP_BITS) + (0x80 - low) * EACH_BYTE); }
INLINE u64 between(u64 word, u32 low, u32 high) { return at_least(word, low) & ~at_least(word, high + 1); }
INLINE u64 equal_to(u64 word, u32 value) { return ~at_least(word ^ value * EACH_BYTE, 1); }
INLINE u64 is_line_end(u64 word) { return equal_to(word, '\n') | equal_to(word, '\r'); }

// The answers for a chunk's word, at their places in the chunk's mask.
INLINE u64 to_mask(u64 answers, int word) { return ((answers & TOP_BITS) * 0x0002040810204081ull >> 56) << 8 * word; }
