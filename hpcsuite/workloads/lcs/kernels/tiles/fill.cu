// Smith-Waterman-Gotoh by tiles. A lane takes one tile of any window, so all lanes have the same work whatever the
// sequences' lengths. A wave is the tiles of one antidiagonal of each window, and needs only the waves before it.
#include "search.h"
#include "window.h"

using V = Lanes<i32>;
using Bits = Lanes<u32>;
constexpr int L = LANES<i32>;

// An item is ROWS positions of a query, which has those from profile_starts[query] on. `table` is [query][subject].
KERNEL(build_profile, const u8* codes, const i64* starts, const i64* profile_starts, i64 count, const i32* table,
       i32 letters, u8* profile) {
  FOR_EACH(item) {
    const i64 query = last_at_most(profile_starts, count, item);
    const i64 first = starts[query] + (item - profile_starts[query]) * ROWS;
    for (int row = 0; row < ROWS; row++) {
      const int code = first + row < starts[query + 1] ? codes[first + row] & CODE_BITS : 0;
      for (int other = 0; other < letters; other++)
        profile[(item * letters + other) * ROWS + row] = table[code * letters + other];
    }
  }
}

// An item is a slot. An empty one gets the wave `waves`, which is never run.
KERNEL(list_tiles, const i32* windows, const i64* slot_starts, i64 count, i32 waves, i32* owners, u64* tile_waves,
       u32* order, i32* best_scores) {
  FOR_EACH(slot) {
    owners[slot] = last_at_most(slot_starts, count, slot);
    const Window window(windows, slot_starts, owners[slot]);
    const i32 strip = window.strip_in(slot);
    const i32 tile = window.tile_in(slot);
    tile_waves[slot] = window.slot_of(strip, tile) < 0 ? waves : strip + tile;
    order[slot] = slot;
    best_scores[slot] = 0;
  }
}

// An item is a wave, whose end in the sorted list is found.
KERNEL(find_wave_ends, const u64* tile_waves, i64 slots, i64* ends) {
  FOR_EACH(wave) ends[wave] = tile_waves[0] > (u64)wave ? 0 : last_at_most(tile_waves, slots, (u64)wave) + 1;
}

INLINE V score_of(Bits border) { return same_bits<V>(border >> GAP_BITS); }
INLINE V gap_of(Bits border) { return score_of(border) - same_bits<V>(border & ((1u << GAP_BITS) - 1)); }
INLINE Bits border_of(V score, V gap) { return same_bits<Bits>(score) << GAP_BITS | same_bits<Bits>(score - gap); }

// Keeps the bytes whose bits are set among the lowest four, and makes the others BARRED.
INLINE Bits barring(Bits gains, V allowed) {
  const Bits ones = (same_bits<Bits>(allowed) & 15u) * 0x204081u & 0x01010101u;
  const Bits kept = (ones << 8) - ones;
  return (gains & kept) | (~kept & (u8)BARRED * 0x01010101u);
}

// Adds one of four signed bytes. A GPU's dot product does so in one instruction.
INLINE V plus_byte(V score, Bits bytes, int byte) {
#if ON_GPU && __CUDA_ARCH__ >= 610
  return __dp4a((int)bytes, 1 << 8 * byte, score);
#else
  return score + (same_bits<V>(bytes << (24 - 8 * byte)) >> 24);
#endif
}

// Reads COUNT vectors, each lane from its own place. All is copied before any is shuffled, or a CPU would wait for it.
template <int COUNT, class Place> INLINE void gather(Bits* vectors, Place place) {
  Quad quads[COUNT / 4][L];
  for (int l = 0; l < L; l++) {
    const Quad* from = (const Quad*)place(l);
    UNROLL for (int k = 0; k < COUNT / 4; k++) quads[k][l] = from[k];
  }
  UNROLL for (int k = 0; k < COUNT / 4; k++) to_lanes(quads[k], vectors + 4 * k);
}

template <int COUNT, class Place> INLINE void scatter(const Bits* vectors, int lanes, Place place) {
  Quad quads[COUNT / 4][L];
  UNROLL for (int k = 0; k < COUNT / 4; k++) from_lanes(vectors + 4 * k, quads[k]);
  for (int l = 0; l < L && l < lanes; l++) {
    Quad* to = (Quad*)place(l);
    UNROLL for (int k = 0; k < COUNT / 4; k++) to[k] = quads[k][l];
  }
}

template <class Value> INLINE V by_lane(Value value) {
  i32 values[L];
  for (int l = 0; l < L; l++) values[l] = value(l);
  return load_changing_lanes(values);
}

// An item is L of the `count` tiles in `order`. `first_gap` is the score of a gap of one residue.
KERNEL(fill_tiles, const u32* order, i64 count, const i32* owners, const i32* windows, const i64* slot_starts,
       const i32* earlier, i32 earlier_count, const u8* profile, const i64* profile_starts, i32 letters,
       const u8* codes, const i64* starts, i32 first_gap, i32 extend, i64 slots, u32* borders, i32* best_scores) {
  constexpr int STAGED = ON_GPU ? 4 : TILE;  // the columns whose gains are fetched together
  const V zero = V{};
  FOR_EACH(item) {
    // Find each lane's tile. Spare lanes repeat the last.
    const int used = minimum<i64>(L, count - item * L);
    Tile tiles[L];
    Region regions[L];
    EarlierSites taken[L];
    const Gains* profiles[L];
    u8 column_codes[L][TILE];
    for (int l = 0; l < L; l++) {
      const i64 slot = order[item * L + minimum(l, used - 1)];
      const i64 number = owners[slot];
      const Site& pair = ((const Site*)windows)[number];
      const Window window(windows, slot_starts, number);
      const Tile tile(window, window.strip_in(slot), window.tile_in(slot), (const Borders*)borders, slots);
      tiles[l] = tile;
      regions[l] = window.region;
      taken[l] = EarlierSites{(const Site*)earlier + number * earlier_count, earlier_count}.meeting(tile.region());
      profiles[l] = (const Gains*)profile + (profile_starts[pair.query] + tile.row / ROWS) * letters;
      const u8* subject = codes + starts[pair.subject] + tile.column;
      const int columns = window.region.subject_end - tile.column;
      if (columns >= TILE) {
        for (int c = 0; c < TILE; c++) column_codes[l][c] = subject[c] & CODE_BITS;
      } else {
        for (int c = 0; c < TILE; c++) column_codes[l][c] = subject[minimum(c, columns - 1)] & CODE_BITS;
      }
    }
    const RegionOf<V> region{by_lane([&](int l) { return regions[l].query_start; }),
                             by_lane([&](int l) { return regions[l].query_end; }),
                             by_lane([&](int l) { return regions[l].subject_start; }),
                             by_lane([&](int l) { return regions[l].subject_end; }),
                             by_lane([&](int l) { return regions[l].low; }),
                             by_lane([&](int l) { return regions[l].high; })};
    const V first_row = by_lane([&](int l) { return tiles[l].row; });
    const V first_column = by_lane([&](int l) { return tiles[l].column; });
    V corner = by_lane([&](int l) { return tiles[l].corner; });
    auto own_borders = [&](int l) { return (Borders*)borders + order[item * L + l]; };
    Bits across[TILE];  // the border between one group of ROWS rows and the next
    gather<TILE>(across, [&](int l) { return tiles[l].above; });

    V best = zero;
    UNROLL_ON_GPU(1) for (int top = 0; top < TILE; top += ROWS) {
      Bits side[ROWS];
      gather<ROWS>(side, [&](int l) { return tiles[l].left + top; });
      V cells[ROWS], gaps[ROWS];
      UNROLL for (int r = 0; r < ROWS; r++) {
        cells[r] = score_of(side[r]);
        gaps[r] = gap_of(side[r]);
      }
      V next_diagonal = corner;
      corner = cells[ROWS - 1];

      UNROLL_ON_GPU(1) for (int first = 0; first < TILE; first += STAGED) {
        // Fetch the gains, and the rows that earlier sites have taken.
        Gains staged[STAGED][L];
        for (int l = 0; l < L; l++) {
          const Gains* words = profiles[l] + top / ROWS * letters;
          UNROLL for (int c = 0; c < STAGED; c++) staged[c][l] = words[column_codes[l][first + c]];
        }
        i32 rows_taken[STAGED][L] = {};
        for (int l = 0; l < L; l++) {
          if (taken[l].count == 0) continue;
          UNROLL_ON_GPU(STAGED) for (int c = 0; c < STAGED; c++)
            rows_taken[c][l] = taken[l].rows_taken(tiles[l].row + top, tiles[l].column + first + c);
        }

        UNROLL_ON_GPU(STAGED) for (int c = first; c < first + STAGED; c++) {
          const V allowed =
              rows_within(region, first_row + top, first_column + c) & ~load_changing_lanes(rows_taken[c - first]);
          Bits gains[ROWS / 4];
          to_lanes(staged[c - first], gains);
          UNROLL for (int k = 0; k < ROWS / 4; k++) gains[k] = barring(gains[k], allowed >> 4 * k);

          V diagonal = next_diagonal;
          V gap_down = gap_of(across[c]);
          next_diagonal = score_of(across[c]);
          UNROLL for (int r = 0; r < ROWS; r++) {
            const V paired = plus_byte(diagonal, gains[r / 4], r % 4);
            const V here = max_lanes(max_lanes(max_lanes(paired, gaps[r]), zero), gap_down);
            diagonal = cells[r];
            cells[r] = here;
            best = max_lanes(best, here);
            gaps[r] = max_lanes(gaps[r] + extend, here + first_gap);
            gap_down = max_lanes(gap_down + extend, here + first_gap);
          }
          across[c] = border_of(cells[ROWS - 1], gap_down);
        }
      }

      UNROLL for (int r = 0; r < ROWS; r++) side[r] = border_of(cells[r], gaps[r]);
      scatter<ROWS>(side, used, [&](int l) { return own_borders(l)->right + top; });
    }
    scatter<TILE>(across, used, [&](int l) { return own_borders(l)->bottom; });
    for (int l = 0; l < used; l++) best_scores[order[item * L + l]] = lane(best, l);
  }
}
