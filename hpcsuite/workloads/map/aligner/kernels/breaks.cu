// Examines the bases between the hits of a long read's chains, for long gaps and inversions, and beyond their ends.
#include "gap_between.h"
#include "myers.h"

constexpr int MIN_GAIN_OF_GAP = 20;        // what the shorter side of a gap must score beyond paying for it
constexpr int FOREIGN_EDITS = 48, MATCHING_EDITS = 32, ACCURATE_EDITS = 10;  // in a tile; unrelated bases have about 58
constexpr int TILE_STEP = 32;              // rows between the tiles that look for foreign bases
constexpr int MIN_FOREIGN_IF_NOISY = 256;  // noisy reads have shorter stretches that look foreign and are not
constexpr int MIN_INVERTED = 48;           // the fewest rows that are tried on the other strand
constexpr int PAST_THE_CHAIN = 600;        // rows that are aligned beyond the last tile that matches

INLINE int tile_edits(const Strand& strand, int row, const Contig& contig, i64 diagonal) {
  return edits_in_band<u64>(strand, row, TILE, contig, diagonal);
}

INLINE bool is_accurate(const Strand& strand, int row, const Contig& contig, i64 diagonal) {
  if (row < 0 || row + TILE > strand.length) return false;
  return tile_edits(strand, row, contig, diagonal) <= ACCURATE_EDITS;
}

// The rows between two hits that match nothing there, as in an inversion.
INLINE Break foreign_between(const Strand& strand, const Contig& contig, const ChainPath& path, int next) {
  const int from = seed_end(path.seeds[path.hit]), to = seed_begin(path.seeds[next]);
  int first = -1, last = -1, tiles = 0;
  for (int row = from; row + TILE <= to; row += TILE_STEP) {
    if (tile_edits(strand, row, contig, path.interpolate(next, row + TILE / 2)) < FOREIGN_EDITS) continue;
    if (tiles++ == 0) first = row;
    last = row;
  }
  if (tiles == 0) return {-1, -1};
  const bool is_sure = TILE + (tiles - 1) * TILE_STEP >= MIN_FOREIGN_IF_NOISY ||
      is_accurate(strand, from - TILE, contig, path.diagonal_of(path.hit)) ||
      is_accurate(strand, to, contig, path.diagonal_of(next));
  if (!is_sure) return {-1, -1};
  return {first + TILE / 2, last + TILE / 2};
}

// Whether the rows about `middle` fit the same place far better on the other strand, and better than chance allows.
INLINE bool is_inverted(const Strand& strand, const Strand& other, const Contig& contig, int middle, int rows,
                        i64 diagonal) {
  constexpr int SHIFT = 48;  // an error in the middle moves the other strand's diagonal, so three bands are tried
  const int begin = middle - rows / 2, other_begin = strand.length - begin - rows;
  const i64 other_diagonal = diagonal + begin - other_begin;
  int edits = rows;
  KEEP_ROLLED for (int shift = -SHIFT; shift <= SHIFT; shift += SHIFT)
    edits = minimum(edits, edits_in_band<u64>(other, other_begin, rows, contig, other_diagonal + shift));
  return edits <= rows / 4 - 2 && 2 * edits < edits_in_band<u64>(strand, begin, rows, contig, diagonal);
}

// The middle of an inversion between two hits that is too short to tell from noise by its edits alone. Each run of
// small tiles that match poorly is tried on the other strand.
INLINE Break inversion_between(const Strand& strand, const Strand& other, const Contig& contig, const ChainPath& path,
                               int next) {
  constexpr int ROWS = 32, STEP = 16, POOR_EDITS = 10;  // unrelated bases have about 13
  const int from = seed_end(path.seeds[path.hit]), to = seed_begin(path.seeds[next]);
  if (to - from < MIN_INVERTED) return {-1, -1};
  int begin = -1, end = -1;  // of the run
  for (int row = from; row + ROWS <= to; row += STEP) {
    if (edits_in_band<u32>(strand, row, ROWS, contig, path.interpolate(next, row + ROWS / 2)) >= POOR_EDITS) {
      if (begin < 0) begin = row;
      end = row + ROWS;
    }
    if (begin < 0 || (row < end && row + STEP + ROWS <= to)) continue;
    const int middle = (begin + end) / 2, rows = minimum(TILE, maximum(MIN_INVERTED, end - begin - STEP));
    if (is_inverted(strand, other, contig, middle, rows, path.interpolate(next, middle))) return {middle, middle};
    begin = -1;
  }
  return {-1, -1};
}

// An item is a hit, and writes only what belongs to its link to the next one. That starts a chain if the link is cut.
KERNEL(find_breaks, const u64* fm_index, const u64* packed, const i64* starts, const i32* active, const u64* keys,
       const u32* seeds, i32* links, i32* breaks, u32* heads) {
  const FmIndex index = *(const FmIndex*)fm_index;
  Link* link_of = (Link*)links;
  Break* break_of = (Break*)breaks;
  FOR_EACH(hit) {
    const int read = active[slot_of(keys[hit])], is_reverse = is_reverse_hit(keys[hit]);
    const Strand strand = strand_of(packed, starts, read, is_reverse);
    const int next = link_of[hit].next;
    break_of[hit] = {-1, -1};
    if (!strand.is_long() || next < 0) continue;
    const ChainPath path{keys, seeds, link_of, break_of, (int)hit};
    const int jump = distance(path.diagonal_of(hit), path.diagonal_of(next));
    const int rows = seed_begin(seeds[next]) - seed_begin(seeds[hit]);
    if (jump < MIN_GAP && rows < MIN_INVERTED) continue;
    const Contig contig(index, index.contig_of(position_of(keys[hit])));
    Break found = gap_between(strand, contig, path, next);
    bool cuts;
    if (found.exists()) {  // one gap, but a local alignment would lose a side that cannot pay for it
      const int lesser_side =
          minimum(link_of[hit].score, link_of[next].best_score - link_of[next].score + seed_length(seeds[next]));
      cuts = !may_be_noise(jump, rows - (found.end - found.begin)) &&
          lesser_side < minimum(jump, MAX_PAID_GAP) + MIN_GAIN_OF_GAP;
      if (cuts) found = {seed_begin(seeds[next]), seed_end(seeds[hit])};
    } else if (!may_be_noise(jump, rows)) {  // neither a gap nor noise
      cuts = true;
      found = {seed_begin(seeds[next]), seed_end(seeds[hit])};
    } else {
      found = foreign_between(strand, contig, path, next);
      if (!found.exists())
        found = inversion_between(strand, strand_of(packed, starts, read, !is_reverse), contig, path, next);
      cuts = found.exists();
    }
    break_of[hit] = found;
    if (cuts) link_of[hit].next = -1, heads[next] = 1;
  }
}

// Turns what a long read's chain covers into the rows to align: as far as the bases match, which in a tandem array
// they do without seeds, and somewhat further, but not across a cut. An item is a candidate.
KERNEL(widen_chains, const u64* fm_index, const u64* packed, const i64* starts, const u64* keys, const u32* seeds,
       const i32* links, const i32* breaks, i64* candidates) {
  const FmIndex index = *(const FmIndex*)fm_index;
  const Link* link_of = (const Link*)links;
  const Break* break_of = (const Break*)breaks;
  FOR_EACH(item) {
    Candidate& chain = ((Candidate*)candidates)[item];
    const Strand strand = strand_of(packed, starts, chain.read, chain.is_reverse);
    if (!strand.is_long() || chain.state != WIDE) continue;
    const Contig contig(index, chain.contig);
    ChainPath path{keys, seeds, link_of, break_of, chain.first_hit};
    const i64 first_diagonal = path.diagonal_of(chain.first_hit), last_diagonal = path.diagonal_at(strand.length);
    const int previous = link_of[chain.first_hit].previous;
    const bool follows_a_cut = previous >= 0 && link_of[previous].next < 0 && break_of[previous].exists();
    const int top = follows_a_cut ? minimum(chain.begin, break_of[previous].end) : 0;
    const int bottom = break_of[path.hit].exists() ? maximum(chain.end, break_of[path.hit].begin) : strand.length;
    int begin = chain.begin, end = chain.end;
    while (begin - TILE >= top && tile_edits(strand, begin - TILE, contig, first_diagonal) <= MATCHING_EDITS)
      begin -= TILE;
    while (end + TILE <= bottom && tile_edits(strand, end, contig, last_diagonal) <= MATCHING_EDITS) end += TILE;
    chain.begin = maximum(top, begin - PAST_THE_CHAIN), chain.end = minimum(bottom, end + PAST_THE_CHAIN);
  }
}
