// Duplicates by the rule of `samtools markdup`, which docs/map-sorting.md states.
//
// Signatures sort so that a read is a duplicate exactly if the signature before its own matches it: first by the
// read's end, then pairs before single reads, then by the mate's end, and the best score first.
#include "../../kernels/id_table.h"
#include "bam_record.h"
#include "flow_cell.h"

constexpr u8 MIN_COUNTED_QUALITY = 15;
constexpr i64 MAX_OVERHANG = 1 << 30;  // a clipped end may lie before its contig's start

struct Signature {
  u64 end, mate_end, inverted_score, ordinal, coordinate;
  u64 location;  // only the left read of a pair has it
};

// A pair that has copies. In sorted order, the copies on one tile are adjacent, and ordered by x.
struct Copy {
  u64 end, mate_end, location, ordinal;
};

// Values of `mate_end`. A STAND_IN shows single reads the 5' end of a read whose own signature is elsewhere.
constexpr u64 NO_MATE = ~0ull, STAND_IN = NO_MATE - 1;
// The kinds of `end`.
constexpr u64 FORWARD_END = 0, REVERSE_END = 1, SAME_STRAND_END = 2;

// Where an alignment would lie if nothing were clipped. Each library numbers the contigs from its own `first_contig`,
// so that the ends of two libraries never match.
struct Extent {
  i64 contig, first, last;
  bool is_reverse;

  Extent(const BamRecord& record, i64 first_contig)
      : contig(first_contig + record.contig), first(record.position), last(first + record.span() - 1),
        is_reverse(record.has(REVERSE)) {
    const Operations cigar = record.cigar();
    for (i64 k = 0; k < cigar.count && cigar.first[k].is_clip(); k++) first -= cigar.first[k].length();
    for (i64 k = cigar.count - 1; k >= 0 && cigar.first[k].is_clip(); k--) last += cigar.first[k].length();
  }

  i64 five_prime() const { return is_reverse ? last : first; }
  u64 packed(i64 position, u64 two_bits) const { return contig << 34 | (position + MAX_OVERHANG) << 2 | two_bits; }
  static i64 contig_of(u64 packed) { return packed >> 34; }
  u64 packed_five_prime() const { return packed(five_prime(), is_reverse ? REVERSE_END : FORWARD_END); }
};

// It goes backwards by whole vectors. The last may reach into the record's 36 fixed bytes, but no further.
INLINE u32 score_of(const BamRecord& record) {
  constexpr i64 WIDTH = 32;
  typedef u8 Qualities __attribute__((vector_size(WIDTH), aligned(1), may_alias));
  typedef u32 Sums __attribute__((vector_size(WIDTH)));
  Qualities lanes;
  UNROLL for (int k = 0; k < WIDTH; k++) lanes[k] = k;
  Sums sums = {};
  for (i64 stop = record.length; stop > 0; stop -= WIDTH) {
    const Qualities qualities = *(const Qualities*)(record.qualities() + stop - WIDTH);
    const u8 first = maximum(0ll, WIDTH - stop);
    const Sums fours = (Sums)(qualities & (Qualities)(qualities >= MIN_COUNTED_QUALITY) & (Qualities)(lanes >= first));
    const Sums twos = (fours & 0x00FF00FF) + (fours >> 8 & 0x00FF00FF);
    sums += (twos & 0xFFFF) + (twos >> 16);
  }
  u32 score = 0;
  KEEP_ROLLED for (int k = 0; k < WIDTH / 4; k++) score += sums[k];
  return score;
}

INLINE bool has_mapped_mate(const BamRecord& record) { return record.has(PAIRED) && !record.has(MATE_UNMAPPED); }

INLINE int signatures_of(const BamRecord& record) {
  if (!record.is_primary() || record.has(UNMAPPED | FAILED)) return 0;
  return has_mapped_mate(record) && record.has(REVERSE) == record.has(MATE_REVERSE) ? 2 : 1;
}

// The records of a template are adjacent, with the first mate's first.
INLINE const BamRecord* find_mate(const u8* data, const i64* starts, i64 count, i64 read) {
  const i64 step = BamRecord::at(data + starts[read]).has(SECOND_MATE) ? -1 : 1;
  for (i64 other = read + step; other >= 0 && other < count; other += step)
    if (BamRecord::at(data + starts[other]).is_primary()) return &BamRecord::at(data + starts[other]);
  return nullptr;
}

// Mates on one strand are known by the outer ends of the pair, and by whether the first mate points at the second.
INLINE void sign_same_strand(const Extent& own, const Extent& mate, bool is_first_mate, Signature& signature) {
  const bool is_left = own.contig != mate.contig ? own.contig < mate.contig : own.five_prime() <= mate.five_prime();
  const bool first_points_at_second = is_left ^ own.is_reverse ^ !is_first_mate;
  signature.end = own.packed(is_left ? own.first : own.last, SAME_STRAND_END);
  signature.mate_end = mate.packed(is_left ? mate.last : mate.first, 2 * is_left + first_points_at_second);
}

// Record k is at starts[k] - starts[0], unless it has no size. The empty ID stands for all that are not in the table.
KERNEL(find_libraries, const u8* data, const i64* starts, const u8* ids, const i64* id_starts, const i32* id_values,
       i64 id_count, i32* libraries) {
  const IdTable table{ids, id_starts, id_values, id_count};
  const i32 otherwise = maximum(0, table.find(ids, 0));
  FOR_EACH(k) {
    const bool is_record = starts[k + 1] > starts[k];
    const u8* id = is_record ? BamRecord::at(data + (starts[k] - starts[0])).find_tag('R', 'G', 'Z') : nullptr;
    const i32 found = id ? table.find(id, __builtin_strlen((const char*)id)) : -1;
    libraries[k] = found < 0 ? otherwise : found;
  }
}

// One item.
KERNEL(sign_records, const u8* data, i64 size, const i64* starts, i64 count, const u64* rows, const i32* libraries,
       i64 contigs, u64* signatures, i64* used) {
  Prefetcher prefetcher{data, size};
  for (i64 i = 0; i < count; i++) {
    prefetcher.reach(starts[i]);
    const BamRecord& record = BamRecord::at(data + starts[i]);
    const int wanted = signatures_of(record);
    if (!wanted) continue;
    const RecordRow& row = ((const RecordRow*)rows)[i];
    const i64 first_contig = libraries[i] * contigs;
    const Extent own(record, first_contig);
    Signature* signature = (Signature*)signatures + *used;
    *used += wanted;
    *signature = {own.packed_five_prime(), NO_MATE, ~(u64)score_of(record), row.ordinal, row.coordinate};
    if (wanted == 2) {
      signature[1] = *signature;
      signature[1].mate_end = STAND_IN;
    }
    const BamRecord* mate = has_mapped_mate(record) ? find_mate(data, starts, count, i) : nullptr;
    if (!mate) continue;
    signature->inverted_score -= score_of(*mate);
    const Extent other(*mate, first_contig);
    const bool is_first = record.has(FIRST_MATE);
    if (wanted == 2) sign_same_strand(own, other, is_first, *signature);
    else signature->mate_end = other.packed_five_prime();
    if (own.packed_five_prime() < other.packed_five_prime() + is_first)
      signature->location = location_of((const u8*)(&record + 1), wanted == 1 && is_first);
  }
}

// `before` holds the signature that precedes all these, if there is one.
KERNEL(find_duplicates, const u64* signatures, const u32* order, const u64* before, i32 has_before, u8* is_duplicate) {
  const Signature* all = (const Signature*)signatures;
  FOR_EACH(k) {
    is_duplicate[k] = false;
    if (k == 0 && !has_before) continue;
    const Signature &own = all[order[k]], &previous = k ? all[order[k - 1]] : *(const Signature*)before;
    const bool mates_match = own.mate_end == NO_MATE || own.mate_end == previous.mate_end;
    is_duplicate[k] = own.end == previous.end && mates_match && own.mate_end != STAND_IN;
  }
}

KERNEL(make_marks, const u64* signatures, const u32* duplicates, u64* marks) {
  FOR_EACH(i) {
    const Signature& signature = ((const Signature*)signatures)[duplicates[i]];
    ((RecordRow*)marks)[i] = {signature.coordinate, signature.ordinal, 0};
  }
}

// For each duplicate, at `places` in the order, copies[][2] gets itself and the signature before it. That is left
// empty if it is among these duplicates, or no copy. So a pair is listed twice only at the border of two blocks.
KERNEL(list_copies, const u64* signatures, const u32* order, const u64* before, const i64* places, u64* copies) {
  const Signature* all = (const Signature*)signatures;
  auto copy_of = [](const Signature& of) { return Copy{of.end, of.mate_end, of.location, of.ordinal}; };
  FOR_EACH(i) {
    const i64 k = places[i];
    Copy* two = (Copy*)copies + 2 * i;
    two[0] = copy_of(all[order[k]]);
    const Signature& previous = k ? all[order[k - 1]] : *(const Signature*)before;
    const bool is_listed = i > 0 && places[i - 1] == k - 1;
    two[1] = is_listed || two[0].mate_end == NO_MATE ? Copy{} : copy_of(previous);
  }
}

INLINE i64 root_of(i64* parents, i64 node) {
  while (parents[node] != node) node = parents[node] = parents[parents[node]];
  return node;
}

// One item sweeps the sorted copies, and joins those that lay near each other in the disjoint sets of `parents`.
// Each join counts as an optical duplicate of its library. In the end every copy's parent is its root.
//
// A tile is cut into bands of y, so narrow that the copies of a band that are within reach in x are joined already.
// So a copy needs one neighbour from each of three bands. `earlier` links each band's copies, the last one first.
KERNEL(join_optical, const u64* copies, i64 count, i64 contigs, i64* parents, i64* earlier, i64* joins) {
  constexpr i64 BAND_PIXELS = OPTICAL_DISTANCE + 1;
  const Copy* all = (const Copy*)copies;
  i64 last_of_band[PIXELS / BAND_PIXELS + 3];
  for (i64& last : last_of_band) last = -1;
  for (i64 k = 0, first_in_reach = 0; k < count; k++) {
    const Copy& own = all[k];
    if (k && own.ordinal == all[k - 1].ordinal) continue;  // listed twice
    const auto is_in_reach = [&](const Copy& other) {
      return own.end == other.end && own.mate_end == other.mate_end &&
          tile_of(own.location) == tile_of(other.location) &&
          x_of(own.location) - x_of(other.location) <= OPTICAL_DISTANCE;
    };
    while (!is_in_reach(all[first_in_reach])) first_in_reach++;
    const i64 y = y_of(own.location), own_band = 1 + y / BAND_PIXELS;
    for (i64 band = own_band - 1; band <= own_band + 1; band++) {
      i64 other = last_of_band[band];
      while (other >= first_in_reach && __builtin_llabs(y - y_of(all[other].location)) > OPTICAL_DISTANCE)
        other = earlier[other];
      if (other < first_in_reach) continue;
      const i64 own_root = root_of(parents, k), other_root = root_of(parents, other);
      parents[own_root] = other_root;
      joins[Extent::contig_of(own.end) / contigs] += own_root != other_root;
    }
    earlier[k] = last_of_band[own_band];
    last_of_band[own_band] = k;
  }
  for (i64 k = 0; k < count; k++) parents[k] = root_of(parents, k);
}
