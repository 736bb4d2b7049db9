// The work on a pair's regions that goes from one to the next, and so stays on the host.
#include "../../../kernels/tiles/site.h"

constexpr i32 DEAD = -(1 << 30);

// A path from an anchor: its score, and the diagonals that it has touched.
struct Path { i32 score, low, high; };
struct Column { Path best, in_gap; };
struct Reach { i32 rows, columns; Path path; };

INLINE Path plus(Path path, i32 score) { return {path.score + score, path.low, path.high}; }
INLINE Path better(Path a, Path b) { return a.score >= b.score ? a : b; }

// Gapped X-drop extension (Altschul et al. 1997), without a traceback. It finds where to look for an alignment.
struct Extender {
  const i32* table;
  i32 letters, first_gap, extend, max_drop;
  Column* ring;
  i32 ring_mask;

  // Goes in steps of `direction`, from the residues that the pointers are at. `credit` is the score so far, and no
  // more than that may be lost either, as a local alignment would end there.
  Reach run(const u8* query, i32 rows, const u8* subject, i32 columns, int direction, i32 credit) const {
    const Path dead{DEAD, 0, 0};
    Reach reach{0, 0, {0, 0, 0}};
    i32 begin = 0;
    i32 end = 0;  // of the live cells in the row before
    for (i32 row = 0; row <= rows && (row == 0 || begin < end); row++) {
      const i32* gains = table + (row > 0 ? query[(i64)(row - 1) * direction] & CODE_BITS : 0) * letters;
      const i32 floor = maximum(reach.path.score - max_drop, -credit);
      const i32 last = minimum<i64>(columns, (i64)begin + ring_mask);
      Path diagonal = dead;
      Path gap = row == 0 ? reach.path : dead;
      i32 live_end = begin;
      for (i32 column = begin; column <= last && (column <= end || gap.score >= floor); column++) {
        Column& cell = ring[column & ring_mask];
        if (column >= end) cell = {dead, dead};
        if (diagonal.score > DEAD) diagonal.score += gains[subject[(i64)(column - 1) * direction] & CODE_BITS];
        Path here = better(diagonal, better(gap, cell.in_gap));
        diagonal = cell.best;
        if (here.score < floor) {
          cell = {dead, dead};
          gap = dead;
          begin += column == begin;
          continue;
        }
        here.low = minimum(here.low, (column - row) * direction);
        here.high = maximum(here.high, (column - row) * direction);
        if (here.score > reach.path.score) reach = {row, column, here};
        cell = {here, better(plus(here, first_gap), plus(cell.in_gap, extend))};
        gap = better(plus(here, first_gap), plus(gap, extend));
        live_end = column + 1;
      }
      end = live_end;
    }
    return reach;
  }

  Site around(const Anchor& anchor, const u8* query, i32 rows, const u8* subject, i32 columns) const {
    const Region core = anchor.region();
    auto forwards = [&](i32 credit) {
      return run(query + core.query_end, rows - core.query_end, subject + core.subject_end, columns - core.subject_end,
                 1, credit);
    };
    Reach after = forwards(anchor.score);
    const Reach before = run(query + core.query_start - 1, core.query_start, subject + core.subject_start - 1,
                             core.subject_start, -1, anchor.score + after.path.score);
    if (before.path.score > 0 && anchor.score + after.path.score < max_drop)
      after = forwards(anchor.score + before.path.score);
    return {anchor.query, anchor.subject, anchor.score + before.path.score + after.path.score,
            {core.query_start - before.rows, core.query_end + after.rows, core.subject_start - before.columns,
             core.subject_end + after.columns, core.low + minimum(before.path.low, after.path.low),
             core.high + maximum(before.path.high, after.path.high)}};
  }
};

// An item is a pair, whose anchors are sorted by their subject positions. Each gets a region in `sites`, which are
// zeros at first, unless it lies in the region of one before it. Where `max_stacked` regions cover a subject
// position, as in a tandem repeat, only an anchor that is better than all of theirs is extended.
KERNEL(extend_anchors, const i32* anchors, const i64* anchor_starts, const u8* query_codes, const i64* query_starts,
       const u8* codes, const i64* starts, const i32* table, i32 letters, i32 first_gap, i32 extend, i32 max_drop,
       i32 max_stacked, i32* sites) {
  constexpr i32 MAX_WIDTH = 1 << 11;
  const Scratch<Column> ring(MAX_WIDTH);
  const Extender extender{table, letters, first_gap, extend, max_drop, ring.values, MAX_WIDTH - 1};
  const Anchor* all = (const Anchor*)anchors;
  Site* found = (Site*)sites;
  FOR_EACH(pair) {
    const Scratch<i64> stacked(anchor_starts[pair + 1] - anchor_starts[pair]);
    i64 count = 0;
    for (i64 k = anchor_starts[pair]; k < anchor_starts[pair + 1]; k++) {
      const Anchor& anchor = all[k];
      bool is_covered = false;
      bool is_best = true;
      i64 kept = 0;
      for (i64 s = 0; s < count; s++) {
        const i64 other = stacked.values[s];
        if (found[other].region.subject_end <= anchor.subject_start) continue;
        stacked.values[kept++] = other;
        is_covered |= share_a_cell(found[other].region, anchor.region());
        is_best &= anchor.score > all[other].score;
      }
      count = kept;
      if (is_covered || (count >= max_stacked && !is_best)) continue;
      const i64 query = query_starts[anchor.query];
      const i64 subject = starts[anchor.subject];
      found[k] = extender.around(anchor, query_codes + query, query_starts[anchor.query + 1] - query, codes + subject,
                                 starts[anchor.subject + 1] - subject);
      stacked.values[count++] = k;
    }
  }
}

// An item is an anchor. `sites` has `count` sites for each of the `owners`.
KERNEL(find_open_anchors, const i32* anchors, const i64* owners, const i32* sites, i32 count, i32 hides_nested,
       u8* is_open) {
  FOR_EACH(k) {
    const Site* found = (const Site*)sites + owners[k] * count;
    const Region anchor = ((const Anchor*)anchors)[k].region();
    is_open[k] = true;
    for (int s = 0; s < count; s++) is_open[k] &= !hides(found[s].region, anchor, hides_nested);
  }
}

// An item is a pair, with its best site. Without one, it has no open anchors.
KERNEL(find_anchors_beside_best, const i32* anchors, const i64* anchor_starts, const i32* sites, i32 hides_nested,
       u8* is_open) {
  FOR_EACH(pair) {
    const Site& best = ((const Site*)sites)[pair];
    for (i64 k = anchor_starts[pair]; k < anchor_starts[pair + 1]; k++)
      is_open[k] = best.score > 0 && !hides(best.region, ((const Anchor*)anchors)[k].region(), hides_nested);
  }
}

// An item is a site. Widened by the margin as far as its table goes, it is cramped if it leaves its window.
KERNEL(find_cramped_sites, const i32* sites, const i32* windows, const i64* query_lengths, const i64* lengths,
       i64 margin, u8* is_cramped) {
  FOR_EACH(k) {
    const Site& site = ((const Site*)sites)[k];
    const Region& inner = site.region;
    const Region& outer = ((const Site*)windows)[k].region;
    const i64 rows = query_lengths[site.query];
    const i64 columns = lengths[site.subject];
    is_cramped[k] = maximum<i64>(inner.query_start - margin, 0) < outer.query_start ||
                    minimum(inner.query_end + margin, rows) > outer.query_end ||
                    maximum<i64>(inner.subject_start - margin, 0) < outer.subject_start ||
                    minimum(inner.subject_end + margin, columns) > outer.subject_end ||
                    maximum(inner.low - margin, 1 - rows) < outer.low ||
                    minimum(inner.high + margin, columns - 1) > outer.high;
  }
}

// An item is a pair, whose sites are sorted by their subject starts. The lower of two `ranks` is the better site.
KERNEL(find_hidden_sites, const i32* sites, const i64* site_starts, const i64* ranks, i32 hides_nested, u8* is_hidden) {
  const Site* all = (const Site*)sites;
  FOR_EACH(pair) {
    const i64 end = site_starts[pair + 1];
    for (i64 a = site_starts[pair]; a < end; a++) {
      for (i64 b = a + 1; b < end && all[b].region.subject_start < all[a].region.subject_end; b++) {
        const i64 best = ranks[a] < ranks[b] ? a : b;
        const i64 other = a + b - best;
        is_hidden[other] |= hides(all[best].region, all[other].region, hides_nested);
      }
    }
  }
}
