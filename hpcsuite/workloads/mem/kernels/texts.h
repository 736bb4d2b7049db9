// A text is a stretch of the reference or of the queries' strands, with 128 bytes of padding on each side.
// Padding and the ends of records are 0 in the reference and 255 in the queries, as are the queries' letters that may
// not match. So every comparison ends by itself.
//
// runs[b] is the first of the adjoining blocks of RUN_BLOCK bytes that hold one and the same letter as block b does, or
// b itself. With it, megabases of N take no longer to compare than a few letters.
#include "search.h"
#include "words.h"

constexpr i64 STRIDE = 4 * RUN_BLOCK;  // between looks at the runs

struct Match { i64 query, reference, length; };

struct Text {
  const u8* letters;
  const u32* runs;
  i64 size;

  INLINE i64 blocks() const { return size / RUN_BLOCK + 2; }

  // How many letters from here on are surely the same as this one.
  INLINE i64 run_ahead(i64 at) const {
    const i64 block = at / RUN_BLOCK;
    if (runs[block + 1] != runs[block]) return 0;
    return (block + 1 + last_at_most(runs + block, blocks() - block, runs[block])) * RUN_BLOCK - at;
  }

  // The same for the letters before this place.
  INLINE i64 run_behind(i64 at) const {
    const i64 block = (at - 1) / RUN_BLOCK;
    return at > 0 && runs[block] < block ? at - (i64)runs[block] * RUN_BLOCK : 0;
  }
};

constexpr i64 UNLIMITED = 1ll << 60;

INLINE i64 agree_ahead(const Text& reference, i64 r, const Text& query, i64 q, i64 limit = UNLIMITED) {
  for (i64 length = 0;;) {
    i64 stride = least(STRIDE, limit - length);
    i64 gained = common_prefix(reference.letters + r + length, query.letters + q + length, stride);
    length += gained;
    if (gained < STRIDE) return length;
    // From the last letter that agreed, so that both runs are of one letter.
    i64 run = least(reference.run_ahead(r + length - 1), query.run_ahead(q + length - 1));
    length = least(limit, length + most(0ll, run - 1));
  }
}

INLINE i64 agree_behind(const Text& reference, i64 r, const Text& query, i64 q) {
  for (i64 length = 0;;) {
    i64 gained = common_suffix(reference.letters + r - length, query.letters + q - length, STRIDE);
    length += gained;
    if (gained < STRIDE) return length;
    length += most(0ll, least(reference.run_behind(r - length + 1), query.run_behind(q - length + 1)) - 1);
  }
}
