// The strands of a batch of queries, end to end, each followed by one separator. A block is one strand of one record.
// Places in this text are in the order of the output.
#include "portable.h"

struct Block { i64 number, record, start, length; bool is_reverse; };

struct Blocks {
  const i64* starts;  // of the records' letters, and then their end
  i64 records;
  i32 strands;        // 1 for forward, 2 for reverse, 3 for both

  INLINE int per_record() const { return 1 + (strands == 3); }

  INLINE Block numbered(i64 number) const {
    const i64 record = number >> (strands == 3), length = starts[record + 1] - starts[record];
    const bool is_second = strands == 3 && number & 1;
    return {number, record, per_record() * (starts[record] + record) + is_second * (length + 1), length,
            is_second || strands == 2};
  }

  INLINE Block holding(i64 place) const {
    i64 low = 0;
    for (i64 count = records, half; (half = count / 2) > 0; count -= half)
      if (per_record() * (starts[low + half] + low + half) <= place) low += half;
    const Block first = numbered(per_record() * low);
    return place > first.start + first.length ? numbered(first.number + 1) : first;
  }
};
