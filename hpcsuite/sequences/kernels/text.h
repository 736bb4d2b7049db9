// A text, of which nothing outside its `size` bytes is read. On the GPU it must start at an allocation's start.
#include "chunk.h"

constexpr int CHUNKS_PER_TILE = TILE_BYTES / CHUNK_BYTES;

struct Text {
  const u8* bytes;
  i64 size;

  // Line ends lie all around the text.
  INLINE u32 operator[](i64 at) const { return at >= 0 && at < size ? bytes[at] : '\n'; }

  INLINE Chunk chunk_at(i64 begin) const {
    if (begin + CHUNK_BYTES <= size) return Chunk(bytes + begin);
    u64 padded[CHUNK_BYTES / 8];
    for (int i = 0; i < CHUNK_BYTES; i++) ((u8*)padded)[i] = (*this)[begin + i];
    return Chunk((const u8*)padded);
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
