// Where a pair's cluster lay on the flow cell. A location is a hash of its tile, then x, then y, or 0 if unknown.
#include "portable.h"

constexpr i64 PIXELS = 1 << PIXEL_BITS;

// Returns -1 unless the text starts with a number below PIXELS.
INLINE i64 leading_number(const u8* text) {
  i64 number = -1;
  for (; *text >= '0' && *text <= '9' && number < PIXELS; text++) number = 10 * maximum(number, 0ll) + (*text - '0');
  return number < PIXELS ? number : -1;
}

// Illumina's names have five or seven fields that end in tile:x:y, and a UMI may follow the seven. Copies from the
// two strands of a fragment cannot come from one cluster, so `strand` counts as a part of the tile.
INLINE u64 location_of(const u8* name, bool strand) {
  constexpr int MAX_COLONS = 7;
  const u8* colons[MAX_COLONS];
  int count = 0;
  for (const u8* at = name; (at = (const u8*)__builtin_strchr((const char*)at, ':')); at++) {
    if (count == MAX_COLONS) return 0;
    colons[count++] = at;
  }
  if (count != 4 && count < 6) return 0;
  const u8* const* after_tile = colons + (count == 4 ? 2 : 4);
  const i64 x = leading_number(after_tile[0] + 1), y = leading_number(after_tile[1] + 1);
  if (x < 0 || y < 0) return 0;
  u32 tile = 0;
  for (const u8* at = name; at <= *after_tile; at++) tile = (tile ^ *at) * 0x01000193;  // FNV-1a
  return ((u64)(tile << 2 | 2 | strand) << PIXEL_BITS | x) << PIXEL_BITS | y;
}

INLINE u64 tile_of(u64 location) { return location >> 2 * PIXEL_BITS; }
INLINE i64 x_of(u64 location) { return (location >> PIXEL_BITS) % PIXELS; }
INLINE i64 y_of(u64 location) { return location % PIXELS; }
