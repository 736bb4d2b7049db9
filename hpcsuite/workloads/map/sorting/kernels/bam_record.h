// A record of an uncompressed BAM stream, read where it lies.
#include "portable.h"

enum Flag : u32 {
  PAIRED = 0x1,
  UNMAPPED = 0x4,
  MATE_UNMAPPED = 0x8,
  REVERSE = 0x10,
  MATE_REVERSE = 0x20,
  FIRST_MATE = 0x40,
  SECOND_MATE = 0x80,
  SECONDARY = 0x100,
  FAILED = 0x200,
  DUPLICATE = 0x400,
  SUPPLEMENTARY = 0x800,
};

struct __attribute__((packed, may_alias)) Operation {
  u32 word;
  u32 kind() const { return word & 15; }
  u32 length() const { return word >> 4; }
  bool is_clip() const { return kind() == 4 || kind() == 5; }            // S or H
  bool consumes_reference() const { return 0b110001101 >> kind() & 1; }  // M, D, N, = or X
};

struct Operations {
  const Operation* first;
  i64 count;
  const Operation* begin() const { return first; }
  const Operation* end() const { return first + count; }
};

INLINE u32 load_u32(const u8* bytes) {
  u32 value;
  __builtin_memcpy(&value, bytes, sizeof value);
  return value;
}

// The size of a tag's value, or of an element of an array.
INLINE int size_of_type(u8 type) {
  if (type == 'A' || type == 'c' || type == 'C') return 1;
  return type == 's' || type == 'S' ? 2 : 4;
}

struct __attribute__((packed, may_alias)) BamRecord {
  u32 block_size;
  i32 contig, position;
  u8 name_size, mapq;
  u16 bin, operation_count, flags;
  u32 length;
  i32 mate_contig, mate_position, template_length;

  static const BamRecord& at(const u8* bytes) { return *(const BamRecord*)bytes; }

  i64 size() const { return sizeof block_size + block_size; }
  bool has(u32 any_of) const { return flags & any_of; }
  bool is_primary() const { return !has(SECONDARY | SUPPLEMENTARY); }
  bool starts_template() const { return is_primary() && !(has(PAIRED) && has(SECOND_MATE)); }
  Operations stored_cigar() const { return {(const Operation*)((const u8*)(this + 1) + name_size), operation_count}; }
  const u8* qualities() const { return (const u8*)stored_cigar().end() + (length + 1) / 2; }

  // The bases of the reference that it covers. An unmapped read lies on one.
  i64 span() const {
    i64 total = 0;
    for (Operation operation : stored_cigar()) total += operation.consumes_reference() ? operation.length() : 0;
    return maximum(total, 1ll);
  }

  // A CIGAR of over 65,535 operations is in the tag CG, and the record has one that clips the whole read.
  Operations cigar() const {
    const Operations stored = stored_cigar();
    if (stored.count != 2 || !stored.first->is_clip() || stored.first->length() != length) return stored;
    const u8* value = find_tag('C', 'G', 'B');
    return value ? Operations{(const Operation*)(value + 5), load_u32(value + 1)} : stored;
  }

  // Returns the value of the first such tag, or null.
  const u8* find_tag(u8 first, u8 second, u8 wanted_type) const {
    for (const u8 *tag = qualities() + length, *end = (const u8*)this + size(); tag < end;) {
      const u8 type = tag[2], *value = tag + 3;
      if (tag[0] == first && tag[1] == second && type == wanted_type) return value;
      if (type == 'B') tag = value + 5 + (i64)load_u32(value + 1) * size_of_type(*value);
      else if (type == 'Z' || type == 'H') tag = value + __builtin_strlen((const char*)value) + 1;
      else tag = value + size_of_type(type);
    }
    return nullptr;
  }
};

constexpr i64 CACHE_LINE = 64, PREFETCHED_BYTES = 4096;

// Fetches the bytes ahead of a pass through a stream, which hops about too much for the processor to foresee.
struct Prefetcher {
  const u8* data;
  i64 size, fetched = 0;

  INLINE void reach(i64 at) {
    for (fetched = maximum(fetched, at); fetched < minimum(size, at + PREFETCHED_BYTES); fetched += CACHE_LINE)
      __builtin_prefetch(data + fetched);
  }
};

// What is sorted in a record's stead; see ../rows.py. One of size 0 marks the record of the same key as a duplicate.
struct RecordRow {
  u64 coordinate, ordinal, size;
};
