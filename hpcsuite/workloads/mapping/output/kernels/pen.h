// Writes those of its bytes that fall in a window of the whole output, and counts them all. Stores are of single
// bytes, since nothing in a record is aligned.
#include "portable.h"

struct Text {
  const u8* bytes;
  i64 size;
};

// Texts end to end.
struct Texts {
  const u8* bytes;
  const i64* starts;
  INLINE Text operator[](i64 i) const { return {bytes + starts[i], starts[i + 1] - starts[i]}; }
};

struct Pen {
  u8* window;
  i64 at, size;

  INLINE void put_at(i64 place, u8 byte) {
    if ((u64)place < (u64)size) window[place] = byte;
  }
  INLINE void put(u8 byte) { put_at(at++, byte); }
  INLINE void text(Text text) {
    for (i64 k = most(0ll, -at), end = least(text.size, size - at); k < end; k++) window[at + k] = text.bytes[k];
    at += text.size;
  }
  INLINE void little_endian(u32 value, int bytes) {
    for (int k = 0; k < bytes; k++) put(value >> 8 * k);
  }
  INLINE void decimal(u32 value) {
    const i64 first = at++;
    for (u32 rest = value; rest >= 10; rest /= 10) at++;
    for (i64 place = at - 1; size && place >= first; place--, value /= 10) put_at(place, '0' + value % 10);
  }
  INLINE void signed_decimal(i64 value) {
    if (value < 0) put('-');
    decimal(value < 0 ? -value : value);
  }
};
