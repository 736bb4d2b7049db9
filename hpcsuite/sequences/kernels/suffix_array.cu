// A suffix array by prefix doubling, and its LCP array.
//
// A slot is an index in the suffix array. Suffixes that agree on the symbols compared so far form a group of adjacent
// slots, and their rank is 1 + the first of these; the empty suffix has rank 0. A round sees only the tied suffixes,
// those in groups of two or more. Its key for one is where the group starts in that list, above `rank_bits` bits for
// the rank of the suffix `depth` symbols on.
#include "host_sort.h"
#include "prefetch.h"
#include "words.h"

constexpr u8 DEEP = 255;   // among the shallow LCPs: at least as many symbols as the first keys hold
constexpr int AHEAD = 32;  // items between a prefetch and its use

INLINE int bit_length(u64 value) {
#if ON_GPU
  return 64 - __clzll(value);
#else
  return 64 - __builtin_clzll(value);
#endif
}

KERNEL(find_symbols, const u8* text, u8* present) {
  FOR_EACH(i) if (!present[text[i]]) present[text[i]] = 1;
}

// A key holds the codes of a suffix's first `depth` symbols, the first highest. Past the end they are 0.
KERNEL(pack_symbols, const u8* text, i64 size, const u16* codes, i32 symbol_bits, i32 depth, u64* keys,
       u32* suffixes) {
  u64 key = 0;
  u64 mask = ~0ull >> (64 - depth * symbol_bits);
  i64 next = 0;  // a CPU thread's items are consecutive, and need one new symbol each
  FOR_EACH(i) {
    for (next = maximum(next, i); next < i + depth; next++)
      key = key << symbol_bits | (next < size ? codes[text[next]] : 0);
    keys[i] = key & mask;
    suffixes[i] = i;
  }
}

KERNEL(compare_keys, const u64* keys, i32 symbol_bits, i32 depth, u8* shallow_lcp) {
  int inverse = 65536 / symbol_bits + 1;  // for dividing by a multiplication
  FOR_EACH(i) {
    u64 difference = i > 0 ? keys[i - 1] ^ keys[i] : 1;
    if (difference == 0) shallow_lcp[i] = DEEP;
    else shallow_lcp[i] = i > 0 ? (depth * symbol_bits - bit_length(difference)) * inverse >> 16 : 0;
  }
}

// After a max-scan, heads[i] is twice the start of i's new group, plus 1 if the old one started elsewhere.
KERNEL(mark_groups, const u64* keys, i64 count, i32 rank_bits, u32* heads, u32* tied) {
  FOR_EACH(i) {
    bool first = i == 0 || keys[i - 1] != keys[i], last = i + 1 == count || keys[i + 1] != keys[i];
    heads[i] = first ? 2 * i + (keys[i] >> rank_bits != u64(i)) : 0;
    tied[i] = !(first && last);
  }
}

// `tied` holds prefix sums by now.
INLINE void keep_if_tied(i64 i, u32 head, u32 slot, const u32* tied, int rank_bits, u64* next_keys, u32* next_slots) {
  u32 index = i > 0 ? tied[i - 1] : 0;
  if (tied[i] == index) return;
  next_keys[index] = u64(index - (i - head)) << rank_bits;
  next_slots[index] = slot;
}

KERNEL(rank_all, const u32* suffixes, const u32* heads, const u32* tied, i32 rank_bits, u32* ranks, u64* next_keys,
       u32* next_slots) {
  FOR_EACH(i) {
    if (!ON_GPU && i + AHEAD < span.end) prefetch(ranks + suffixes[i + AHEAD]);
    ranks[suffixes[i]] = heads[i] / 2 + 1;
    keep_if_tied(i, heads[i] / 2, i, tied, rank_bits, next_keys, next_slots);
  }
}

KERNEL(rank_tied, const u32* members, const u32* slots, const u32* heads, const u32* tied, i32 rank_bits,
       u32* suffixes, u32* ranks, u64* next_keys, u32* next_slots) {
  FOR_EACH(i) {
    if (!ON_GPU && i + AHEAD < span.end && heads[i + AHEAD] % 2) prefetch(ranks + members[i + AHEAD]);
    suffixes[slots[i]] = members[i];
    if (heads[i] % 2) ranks[members[i]] = slots[i] - (i - heads[i] / 2) + 1;
    keep_if_tied(i, heads[i] / 2, slots[i], tied, rank_bits, next_keys, next_slots);
  }
}

KERNEL(extend_keys, const u32* slots, const u32* suffixes, const u32* ranks, i64 size, i64 depth, u64* keys,
       u32* members) {
  FOR_EACH(i) {
    if (!ON_GPU && i + AHEAD < span.end) prefetch(ranks + suffixes[slots[i + AHEAD]] + depth);
    u32 suffix = members[i] = suffixes[slots[i]];
    if (suffix + depth < size) keys[i] |= ranks[suffix + depth];
  }
}

// For the CPU alone, where sorting each group by itself is much faster. A group belongs to the item that starts it.
KERNEL(sort_groups, u64* keys, u32* members, i64 count, i32 rank_bits, u64* spare_keys, u32* spare_members) {
#if !ON_GPU
  // Another thread may be reordering these keys, which leaves their group as it is.
  auto group_of = [&](i64 i) { return i64(__atomic_load_n(keys + i, __ATOMIC_RELAXED) >> rank_bits); };
  for (i64 start = span.begin, end; start < span.end; start = end) {
    end = start + 1;
    if (group_of(start) != start) continue;
    while (end < count && group_of(end) == start) end++;
    Pairs group = Pairs{keys, members} + start;
    if (end - start <= MAX_TO_INSERT) insertion_sort(group, end - start, group);
    else sort_on_host(group, Pairs{spare_keys, spare_members} + start, end - start, false);
  }
#endif
}

KERNEL(clear, u32* values) { FOR_EACH(i) values[i] = 0; }

// On a GPU a whole warp calls this, and helps with each long match: one thread would take seconds over a chromosome.
INLINE i64 long_common_prefix(const u8* text, i64 a, i64 b, i64 limit) {
#if ON_GPU
  constexpr i64 SHARE = 64;
  int lane = threadIdx.x % 32;
  i64 length = common_prefix(text + a, text + b, minimum(limit, SHARE));
  for (u32 owners = __ballot_sync(~0u, length == SHARE); owners; owners &= owners - 1) {
    int owner = __ffs(owners) - 1;
    const u8 *first = text + __shfl_sync(~0u, a, owner), *second = text + __shfl_sync(~0u, b, owner);
    i64 end = __shfl_sync(~0u, limit, owner), reached;
    u32 stopped = 0;
    for (i64 from = SHARE * (1 + lane); !stopped; from += 32 * SHARE) {
      reached = from + common_prefix(first + from, second + from, maximum<i64>(0, minimum(end - from, SHARE)));
      stopped = __ballot_sync(~0u, reached < from + SHARE);
    }
    reached = __shfl_sync(~0u, reached, __ffs(stopped) - 1);
    if (lane == owner) length = reached;
  }
  return length;
#else
  return common_prefix(text + a, text + b, limit);
#endif
}

// ends[p] is where the match of suffix p with its predecessor ends. If the symbols before the two agree, that is
// ends[p - 1], which a max-scan fills in. The other matches add up to O(n log n) symbols (the irreducible LCP values of
// Karkkainen, Manzini and Puglisi, 2009). The items are the slots, rounded up to whole warps.
KERNEL(find_match_ends, const u8* text, i64 size, const u32* suffixes, const u8* shallow_lcp, u32* ends) {
  FOR_EACH(i) {
    if (!ON_GPU && i + AHEAD < size && shallow_lcp[i + AHEAD] == DEEP)
      prefetch(text + suffixes[i + AHEAD - 1] - 1), prefetch(text + suffixes[i + AHEAD] - 1);
    i64 suffix = 0, previous = 0, limit = 0;
    if (i < size && shallow_lcp[i] == DEEP) {
      suffix = suffixes[i], previous = suffixes[i - 1];
      if (suffix == 0 || previous == 0 || text[suffix - 1] != text[previous - 1])
        limit = size - maximum(suffix, previous);
    }
    i64 length = long_common_prefix(text, suffix, previous, limit);
    if (limit > 0) ends[suffix] = suffix + length;
  }
}

KERNEL(collect_lcp, const u32* suffixes, const u8* shallow_lcp, const u32* ends, u32* lcp) {
  FOR_EACH(i) {
    if (!ON_GPU && i + AHEAD < span.end && shallow_lcp[i + AHEAD] == DEEP) prefetch(ends + suffixes[i + AHEAD]);
    lcp[i] = shallow_lcp[i] == DEEP ? ends[suffixes[i]] - suffixes[i] : shallow_lcp[i];
  }
}
