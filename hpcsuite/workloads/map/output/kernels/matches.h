// LZ77 (Ziv and Lempel, 1977): the matches within one block, taken greedily.
// They have 8 bytes or more: shorter ones are mostly chance in bases and qualities, cost time and save little.
//
// A BAM record has some twenty short matches, so a search that branches on each spends its time on mispredictions.
// Here every offset enters a hash table, and every STRIDE-th one, a probe, is looked up, without a branch.
// The probes that hit are then extended both ways.
#include "words.h"

constexpr int MIN_MATCH = 3, MAX_MATCH = 258, MAX_DISTANCE = 1 << 15;
constexpr int HASH_BITS = 14, KEY_BYTES = 8, STRIDE = 4;
constexpr int MAX_PROBES = BLOCK_BYTES / STRIDE, PROBES_AT_ONCE = 64;
constexpr int WALKS = 4;  // side by side, since each step of one waits for the step before

struct Match { i64 start, length, distance; };

// The size is below 2^16.
struct Probes {
  int count;
  u16 sources[MAX_PROBES];                         // the last offset before each that has the same hash
  u64 hits[MAX_PROBES / PROBES_AT_ONCE + 2] = {};  // a bit for each whose source has the same key, and is in reach

  Probes(const u8* data, int size) : count(maximum(0, size - KEY_BYTES) / STRIDE) {
    u16 last_offsets[1 << HASH_BITS] = {};
    int first = 0;
    for (; first + PROBES_AT_ONCE <= count; first += PROBES_AT_ONCE) look_up(data, first, PROBES_AT_ONCE, last_offsets);
    look_up(data, first, count - first, last_offsets);
  }

  // The bits of at least 56 probes.
  INLINE u64 hits_from(u64 probe) const { return load_word((const u8*)hits + probe / 8) >> probe % 8; }

 private:
  typedef u32 HalfKey __attribute__((aligned(1), may_alias));

  // The loops that are kept rolled become vector code.
  INLINE void look_up(const u8* data, int first, int number, u16* last_offsets) {
    const int start = first * STRIDE;
    u32 hashes[STRIDE][PROBES_AT_ONCE];
    for (int shift = 0; shift < STRIDE; shift++) {
      const HalfKey* halves = (const HalfKey*)(data + start + shift);
      KEEP_ROLLED for (int k = 0; k < number; k++)
        hashes[shift][k] = (halves[k] * 0x9E3779B1 + halves[k + 1] * 0x85EBCA77) >> (32 - HASH_BITS);
    }

    u16* found = sources + first;
    u64 keys[PROBES_AT_ONCE];
    for (i64 k = 0; k < number; k++) {
      const u16 source = found[k] = last_offsets[hashes[0][k]];
      keys[k] = load_word(data + source);
      UNROLL for (int shift = 0; shift < STRIDE; shift++) last_offsets[hashes[shift][k]] = start + k * STRIDE + shift;
    }

    const HalfKey* halves = (const HalfKey*)(data + start);
    u8 is_hit[PROBES_AT_ONCE] = {};
    KEEP_ROLLED for (int k = 0; k < number; k++) {
      // A match looks at the 8 bytes before its source.
      const bool is_in_reach = (u16(start + k * STRIDE - found[k] - 1) < MAX_DISTANCE) & (found[k] >= 8);
      is_hit[k] = (u32(keys[k]) == halves[k]) & (u32(keys[k] >> 32) == halves[k + 1]) & is_in_reach;
    }
    u64 bits = 0;  // the product gathers the lowest bits of eight bytes
    UNROLL for (int k = 0; k < PROBES_AT_ONCE; k += 8) bits |= load_word(is_hit + k) * 0x0102040810204080 >> 56 << k;
    hits[first / PROBES_AT_ONCE] = bits;
  }
};

// The bytes that agree from `at` and `source` on, with room left for the 7 that a match may grow backwards.
INLINE i64 common_length(const u8* data, i64 size, i64 at, i64 source) {
  const auto limit = [&] { return minimum<i64>(MAX_MATCH - 7, size - at); };
#ifdef __AVX2__
  // Most matches end within two vectors, so the branch is predicted.
  typedef char Bytes __attribute__((vector_size(32), aligned(1), may_alias));
  const Bytes *one = (const Bytes*)(data + at), *other = (const Bytes*)(data + source);
  const auto equal = [&](int k) -> u64 { return (u32)__builtin_ia32_pmovmskb256((Bytes)(one[k] == other[k])); };
  const u64 unequal = at + 64 <= size ? ~(equal(0) | equal(1) << 32) : 0;
  if (__builtin_expect(unequal != 0, 1)) return __builtin_ctzll(unequal);
#endif
  i64 length = common_prefix(data + at, data + source, limit() / 8 * 8);
  while (length < limit() && data[at + length] == data[source + length]) length++;
  return length;
}

// Up to 7.
INLINE i64 common_length_before(const u8* one, const u8* other) {
  return (u32)__builtin_clzll((load_word(one - 8) ^ load_word(other - 8)) | 1) / 8;
}

// A probe that hit, and how far it matches forwards.
struct Hit { u16 at, source, length; };

// Lists the hits of a range of the probes, but for those within an earlier one's match.
struct Walk {
  i64 probe, stop;
  Hit* next;

  INLINE void step(const u8* data, i64 size, const Probes& probes) {
    const u64 hits = probes.hits_from(probe);
    if (__builtin_expect(!hits, 0)) {
      probe += 56;
      return;
    }
    probe += __builtin_ctzll(hits);
    const i64 at = probe * STRIDE, source = probes.sources[probe], length = common_length(data, size, at, source);
    *next++ = {u16(at), u16(source), u16(length)};
    probe += u64(length + STRIDE - 1) / STRIDE;
  }
};

// In their order, and without overlaps.
template <class Take> INLINE void for_each_match(const u8* data, i64 size, Take take) {
  const Probes probes(data, size);
  Hit lists[WALKS][BLOCK_BYTES / WALKS / KEY_BYTES + 2];
  Walk walks[WALKS];
  UNROLL for (int k = 0; k < WALKS; k++)
    walks[k] = {probes.count * k / WALKS, probes.count * (k + 1) / WALKS, lists[k]};
  for (bool has_stepped = true; has_stepped;) {
    has_stepped = false;
    UNROLL for (int k = 0; k < WALKS; k++) {
      if (walks[k].probe >= walks[k].stop) continue;
      walks[k].step(data, size, probes);
      has_stepped = true;
    }
  }

  i64 covered = 0;
  for (int k = 0; k < WALKS; k++)
    for (const Hit *hit = lists[k], *end = walks[k].next; hit < end; hit++) {
      const i64 at = hit->at, source = hit->source;
      if (__builtin_expect(at < covered, 0)) continue;  // the walk before has overrun its range
      const i64 before = minimum(common_length_before(data + at, data + source), at - covered);
      take(Match{at - before, before + hit->length, at - source});
      covered = at + hit->length;
    }
}
