// Lists of matches: parsed from mummer's text, or found by a plain search that shares nothing with the workload.
// Both kernels count every match in `found`, and store as many as there is `room` for.
#include "portable.h"

struct Match { i64 query, strand, reference_start, query_start, length; };

// One item: the whole text. Names are numbers; a match is the last three numbers of its line, positions from 1.
KERNEL(parse_text, const u8* text, i64 size, i64 room, i64* matches, i64* found) {
  i64 query = -1, strand = 0;
  for (const u8 *at = text, *end = text + size; at < end; at++) {
    bool is_header = *at == '>', says_reverse = false;
    i64 numbers[3] = {}, count = 0;
    while (at < end && *at != '\n') {
      if (*at < '0' || *at > '9') {
        says_reverse |= *at++ == 'R';
        continue;
      }
      i64 number = 0;
      while (at < end && *at >= '0' && *at <= '9') number = 10 * number + *at++ - '0';
      numbers[0] = numbers[1], numbers[1] = numbers[2], numbers[2] = number, count++;
    }
    if (is_header)
      query = numbers[2], strand = says_reverse ? -1 : 1;
    else if (count > 0 && ++*found <= room)
      ((Match*)matches)[*found - 1] = {query, strand, numbers[0] - 1, numbers[1] - 1, numbers[2]};
  }
}

constexpr i64 SEED_LETTERS = 20;

INLINE u64 bucket_of(const u8* seed, i64 bucket_bits) {
  u64 hash = 0;
  for (i64 at = 0; at < SEED_LETTERS; at += 4) {
    u32 word;
    __builtin_memcpy(&word, seed + at, 4);
    hash = (hash ^ hash >> 29 ^ word) * 0x9e3779b97f4a7c15;
  }
  return hash >> (64 - bucket_bits);
}

// One item. Chains the places in `reads` where a match could start, by their seeds. -1 ends a chain.
KERNEL(chain_seeds, const u8* reads, i64 count, i64 length, i64 min_length, i64 bucket_bits, i32* heads, i32* next) {
  for (i64 read = 0; read < count; read++)
    for (i64 place = read * length; place <= (read + 1) * length - min_length; place++) {
      i32& head = heads[bucket_of(reads + place, bucket_bits)];
      next[place] = head, head = place;
    }
}

// An item is a start in the reference. `reads` has no N, and min_length is at least SEED_LETTERS.
KERNEL(scan_reference, const u8* reference, i64 reference_length, const u8* reads, i64 length, i64 min_length,
       i64 bucket_bits, const i32* heads, const i32* next, i64 room, i64* matches, i64* found) {
  FOR_EACH(start) {
    for (i64 place = heads[bucket_of(reference + start, bucket_bits)]; place >= 0; place = next[place]) {
      i64 offset = place % length, longest = least(length - offset, reference_length - start), equal = 0;
      if (start > 0 && offset > 0 && reference[start - 1] == reads[place - 1]) continue;
      while (equal < longest && reference[start + equal] == reads[place + equal]) equal++;
      if (equal < min_length) continue;
      i64 slot = __atomic_fetch_add(found, 1, __ATOMIC_RELAXED);
      if (slot < room) ((Match*)matches)[slot] = {place / length, 1, start, offset, equal};
    }
  }
}
