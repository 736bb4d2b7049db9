// Finds the records of an uncompressed BAM stream, and copies them in another order.
#include "bam_record.h"

constexpr i64 PREFETCHED_RECORDS = 8;

// Visits each record whose fixed fields are there. Its start is known only from the one before, so all is prefetched.
template <class Visit> INLINE void walk(const u8* data, i64 size, Visit visit) {
  Prefetcher prefetcher{data, size};
  for (i64 at = 0; at + (i64)sizeof(BamRecord) <= size; at += BamRecord::at(data + at).size()) {
    prefetcher.reach(at);
    visit(at);
  }
}

// One item. The stream may end within a record.
KERNEL(find_last_template, const u8* data, i64 size, i64* start) {
  *start = 0;
  walk(data, size, [&](i64 at) {
    if (BamRecord::at(data + at).starts_template()) *start = at;
  });
}

// One item. Reads without a position come after the last contig.
KERNEL(describe_records, const u8* data, i64 size, u64 first_ordinal, u64 contigs, i64* starts, u64* rows, i64* count) {
  i64 found = 0;
  walk(data, size, [&](i64 at) {
    const BamRecord& record = BamRecord::at(data + at);
    const u64 coordinate = record.contig < 0 ? contigs << 32 : (u64)record.contig << 32 | (u32)record.position;
    ((RecordRow*)rows)[found] = {coordinate, first_ordinal + at, (u64)record.size()};
    starts[found++] = at;
  });
  *count = found;
}

KERNEL(take_sizes, const u64* rows, const u32* order, i64* sizes, i64* ordered_sizes) {
  FOR_EACH(i) {
    sizes[i] = ((const RecordRow*)rows)[i].size;
    ordered_sizes[i] = ((const RecordRow*)rows)[order[i]].size;
  }
}

// Row i's record is at sources[i], and the k-th in order goes to targets[k]. The items count from `first` in order.
KERNEL(copy_records, const u8* data, const i64* sources, const u32* order, const i64* targets, i64 count, i64 first,
       u8* window) {
  FOR_EACH(item) {
    const i64 k = first + item, size = targets[k + 1] - targets[k];
    if (k + 2 * PREFETCHED_RECORDS < count) {
      __builtin_prefetch(sources + order[k + 2 * PREFETCHED_RECORDS]);
      const i64* ahead = sources + order[k + PREFETCHED_RECORDS];
      for (i64 at = ahead[0]; at < minimum(ahead[1], ahead[0] + 8 * CACHE_LINE); at += CACHE_LINE)
        __builtin_prefetch(data + at);
    }
    if (!size) continue;
    u8* target = window + (targets[k] - targets[first]);
    __builtin_memcpy(target, data + sources[order[k]], size);
    const bool is_marked = k + 1 < count && targets[k + 2] == targets[k + 1];
    if (is_marked) ((BamRecord*)target)->flags |= DUPLICATE;
  }
}
