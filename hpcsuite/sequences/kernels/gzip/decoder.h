// Decodes gzip to symbols of 16 bits, so that a match may copy from a window that is not known yet.
// It can stop anywhere, and go on from a Cursor.
#include "codes.h"
#include "member_header.h"

constexpr i64 WINDOW = 1 << 15;
constexpr i64 MAX_STEP = 3 + 258 + 16;  // literals, a match, and what its wide copies overshoot
static_assert(SLACK_BYTES >= 600, "a block's header, and the reader's lead");

enum class Phase { BETWEEN_MEMBERS, BETWEEN_BLOCKS, STORED, CODED, TRAILER };

struct Cursor {
  i64 bit;
  Phase phase;
  bool in_last_block;
  i64 stored_left;
  CodeLengths codes;
};

struct MemberEnd {
  u32 offset, stated_crc, stated_size;
  u32 crc;  // of the member's text in this chunk
};

struct Input {
  const u8* data;
  i64 size;
  i64 limit;  // no step begins at or after this byte
};

INLINE void copy_match(u16* to, const u16* from, u32 length) {
  u16* end = to + length;
  if (__builtin_expect(to - from >= 16, 1)) {
    do __builtin_memcpy(to, from, 32), to += 16, from += 16;
    while (to < end);
  } else if (to - from == 1) {
    using Symbols = u16 __attribute__((vector_size(32)));
    Symbols run = Symbols{} + *from;
    do __builtin_memcpy(to, &run, 32), to += 16;
    while (to < end);
  } else {
    do *to++ = *from++;
    while (to < end);
  }
}

// For other symbols than u16, a copy_match is declared before this file.
template <class Symbol> class Decoder {
 public:
  Cursor cursor;
  i64 members = 0;

  // `symbols` has a window before it.
  Decoder(Input input, const Cursor& start, Symbol* symbols, i64 capacity, MemberEnd* ends, i64 max_members)
      : cursor(start), input(input), first(symbols), out(symbols), out_limit(symbols + capacity - MAX_STEP),
        earliest(symbols), ends(ends), max_members(max_members) {}

  // Until the first dynamic block at or after `stop_bit`, or the end of the input or the output. False for damage.
  bool run(i64 stop_bit) {
    Step step = Step::DONE;
    while (step == Step::DONE && cursor.bit < 8 * input.limit) {
      switch (cursor.phase) {
        case Phase::BETWEEN_MEMBERS: step = begin_member(); break;
        case Phase::BETWEEN_BLOCKS: step = begin_block(stop_bit); break;
        case Phase::STORED: step = copy_stored(); break;
        case Phase::CODED: step = decode_block(); break;
        case Phase::TRAILER: step = end_member(); break;
      }
    }
    return step != Step::DAMAGED;
  }

  i64 size() const { return out - first; }

  // How far the matches went into the window.
  i64 reach() const { return window_reach; }

 private:
  enum class Step { DONE, PAUSED, DAMAGED };

  Input input;
  Symbol *first, *out, *out_limit;
  const Symbol* earliest;  // the member's start, or else the farthest that a match has gone
  bool knows_member_start = false;
  i64 window_reach = 0;
  MemberEnd* ends;
  i64 max_members;
  LiteralTable literals;
  DistanceTable distances;

  Step begin_member() {
    i64 at = cursor.bit / 8;
    while (at < input.size && input.data[at] == 0) at++;  // padding
    cursor.bit = 8 * at;
    i64 size = measure_member_header(input.data + at, input.size - at);
    if (size == HEADER_WRONG) return Step::DAMAGED;
    if (size == HEADER_CUT_SHORT) return Step::PAUSED;
    cursor.bit += 8 * size;
    cursor.phase = Phase::BETWEEN_BLOCKS;
    earliest = out;
    knows_member_start = true;
    return Step::DONE;
  }

  Step end_member() {
    i64 at = ceil_div(cursor.bit, 8);
    if (at + 8 > input.size || members == max_members) return Step::PAUSED;
    ends[members++] = {(u32)size(), load<u32>(input.data + at), load<u32>(input.data + at + 4), 0};
    cursor.bit = 8 * (at + 8);
    cursor.phase = Phase::BETWEEN_MEMBERS;
    return Step::DONE;
  }

  Step begin_block(i64 stop_bit) {
    enum { STORED, FIXED, DYNAMIC };
    BitReader reader(input.data, cursor.bit);
    cursor.in_last_block = reader.take(1);
    u32 type = reader.take(2);
    if (type == DYNAMIC && cursor.bit >= stop_bit) return Step::PAUSED;
    if (type == STORED) {
      reader.drop(reader.count % 8);
      cursor.stored_left = reader.take(16);
      if ((cursor.stored_left ^ reader.take(16)) != 0xFFFF) return Step::DAMAGED;
    } else if (type == FIXED) {
      cursor.codes.set_fixed();
    } else if (type != DYNAMIC || !cursor.codes.read(reader)) {
      return Step::DAMAGED;
    }
    cursor.bit = reader.position(input.data);
    cursor.phase = type == STORED ? Phase::STORED : Phase::CODED;
    return Step::DONE;
  }

  Step end_block() {
    cursor.phase = cursor.in_last_block ? Phase::TRAILER : Phase::BETWEEN_BLOCKS;
    return Step::DONE;
  }

  Step copy_stored() {
    const u8* from = input.data + cursor.bit / 8;
    i64 count =
        minimum(cursor.stored_left, minimum<i64>(input.size - cursor.bit / 8, maximum<i64>(out_limit - out, 0)));
    Symbol* __restrict__ to = out;
    for (i64 i = 0; i < count; i++) to[i] = from[i];
    out += count;
    cursor.bit += 8 * count;
    cursor.stored_left -= count;
    return cursor.stored_left ? Step::PAUSED : end_block();
  }

  __attribute__((noinline)) Step decode_block() {
    literals.build(cursor.codes.lengths, cursor.codes.literals);
    distances.build(cursor.codes.lengths + cursor.codes.literals, cursor.codes.distances);
    BitReader reader(input.data, cursor.bit);
    const u8* in_limit = input.data + input.limit;
    Symbol *to = out, *to_limit = out_limit;
    Step step = Step::PAUSED;
    reader.refill();
    // Each entry is looked up before the refill and the copy, which would otherwise delay it.
    u32 entry = literals.root(reader.bits);
    while (reader.next <= in_limit && to < to_limit) {
      if (entry & LITERAL) {
        UNROLL for (int i = 0; i < 3; i++) {
          *to++ = entry >> 16;
          reader.drop(entry & 63);
          entry = literals.root(reader.bits);
          if (!(entry & LITERAL)) break;
        }
        reader.refill();
        if (entry & LITERAL) continue;
      }
      if (__builtin_expect(entry & (SUBTABLE | BLOCK_END | INVALID), 0)) {
        if (entry & SUBTABLE) entry = literals.below(entry, reader.bits);
        if (entry & LITERAL) continue;
        if (entry & INVALID) return Step::DAMAGED;
        if (entry & BLOCK_END) {
          reader.drop(entry & 63);
          step = end_block();
          break;
        }
      }
      u32 length = take_value(reader, entry);
      entry = distances.root(reader.bits);
      if (__builtin_expect(entry & (SUBTABLE | INVALID), 0)) {
        if (entry & SUBTABLE) entry = distances.below(entry, reader.bits);
        if (entry & INVALID) return Step::DAMAGED;
      }
      const Symbol* from = to - take_value(reader, entry);
      entry = literals.root(reader.bits);  // a refill leaves 64 true bits, whatever it counts, and a match takes 48
      reader.refill();
      if (__builtin_expect(from < earliest, 0)) {
        if (knows_member_start) return Step::DAMAGED;
        earliest = from;
        window_reach = first - from;
      }
      copy_match(to, from, length);
      to += length;
    }
    out = to;
    cursor.bit = reader.position(input.data);
    return step;
  }
};
