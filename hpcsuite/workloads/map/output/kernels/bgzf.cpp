// BGZF blocks. An item makes `share` of them, end to end, in as many slots of SLOT_BYTES.
#include "portable.h"

#include "crc32.h"
#include "deflate.h"

constexpr u8 HEADER[] = {0x1F, 0x8B, 8, 4, 0, 0, 0, 0, 0, 0xFF, 6, 0, 'B', 'C', 2, 0};

// Returns the block's end.
inline u8* put_block(const u8* bytes, u32 size, u8* block) {
  u32 tail[] = {crc32(bytes, size), size};
  u16 bsize;  // BGZF's field for the block's size minus 1
  u8* end = deflate(bytes, size, block + sizeof HEADER + sizeof bsize);
  bsize = end + sizeof tail - block - 1;
  __builtin_memcpy(block, HEADER, sizeof HEADER);
  __builtin_memcpy(block + sizeof HEADER, &bsize, sizeof bsize);
  __builtin_memcpy(end, tail, sizeof tail);
  return end + sizeof tail;
}

KERNEL(compress_blocks, const u8* data, i64 data_size, i64 share, u8* slots, i64* sizes) {
  FOR_EACH(i) {
    u8 *start = slots + i * share * SLOT_BYTES, *end = start;
    for (i64 at = i * share * BLOCK_BYTES; at < minimum(data_size, (i + 1) * share * BLOCK_BYTES); at += BLOCK_BYTES)
      end = put_block(data + at, minimum<i64>(BLOCK_BYTES, data_size - at), end);
    sizes[i] = end - start;
  }
}

// For shares of one block.
KERNEL(join_blocks, const u8* slots, const i64* sizes, const i64* ends, u8* joined) {
  FOR_EACH(block) __builtin_memcpy(joined + ends[block] - sizes[block], slots + block * SLOT_BYTES, sizes[block]);
}
