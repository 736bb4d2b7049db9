// From spectra to sorted segments. Segment i is made of the spectra order[groups[i]] to order[groups[i + 1] - 1].
#include "../../store/kernels/layout.h"

constexpr double SNAP = 0.1;  // a point this close to a cell goes to it whole, and any other is shared between two
constexpr i64 MAX_MASSES = 1 << 26, MAX_DRIFTS = 1 << 16;
constexpr i64 BLOCK = 256;  // m/z values whose cells are found at once
constexpr u32 STRIP = 1 << STRIP_BITS;
constexpr int SHARE_BITS = 22;  // what the cells leave of a word
constexpr int MAX_TO_INSERT = 24;  // a strip of more points gets a radix sort
constexpr i64 MIN_SPARSE_POINTS = 256, MAX_SPARSE_POINTS = 1 << 19;  // of a segment that is sorted as a whole
constexpr i64 MAX_SPARSE_DENSITY = 512;  // in points per strip

// Between the kernels a point is a word: its mass cell, its drift cell, and the share that goes to the next mass cell.
constexpr u64 DROPPED = ~0ull;
constexpr u32 WHOLE = 1 << SHARE_BITS;
INLINE u32 mass_of(u64 word) { return word >> (16 + SHARE_BITS); }
INLINE u32 share_of(u64 word) { return word & (WHOLE - 1); }

// An Axis, flattened as: power, knots, the levels, the cells, the slope before each knot and after the last, and a
// knot at or before each of BUCKETS even parts of the levels. That spares a search, whose branches cannot be foreseen.
struct Axis {
  double power;
  i64 knots;
  const double *levels, *cells, *slopes, *first_knots;
  double buckets_per_level;
  explicit Axis(const double* flat)
      : power(flat[0]), knots(flat[1]), levels(flat + 2), cells(levels + knots), slopes(cells + knots),
        first_knots(slopes + knots + 1), buckets_per_level(BUCKETS / (levels[knots - 1] - levels[0])) {}

  INLINE double level_of(double value) const {
    if (power == 0.5) return __builtin_sqrt(value);
    if (power == 1) return value;
    if (power == -0.5) return -1 / __builtin_sqrt(value);
    return power == -1 ? -1 / value : __builtin_copysign(__builtin_pow(value, power), power);
  }

  // Short loops let the processor work on many points at once, and the first is on vectors.
  INLINE void cells_of(const double* __restrict__ values, i64 count, double* __restrict__ found) const {
    if (power == 0.5) for (i64 i = 0; i < count; i++) found[i] = __builtin_sqrt(values[i]);
    else for (i64 i = 0; i < count; i++) found[i] = level_of(values[i]);
    if (knots == 2) along_one_line(found, count);
    else for (i64 i = 0; i < count; i++) found[i] = cell_at(found[i]);
  }

  // An axis that keeps to its law has two knots. This is `cell_at` for it, on vectors.
  INLINE void along_one_line(double* __restrict__ found, i64 count) const {
    const double first_level = levels[0], last_level = levels[1], first_cell = cells[0], last_cell = cells[1];
    const double slope = slopes[1];  // which the other two equal
    for (i64 i = 0; i < count; i++) {
      const bool is_beyond = last_level <= found[i];
      const double level = is_beyond ? last_level : first_level, cell = is_beyond ? last_cell : first_cell;
      found[i] = cell + (found[i] - level) * slope;
    }
  }

  INLINE double cell_at(double level) const {
    double bucket = (level - levels[0]) * buckets_per_level;
    i64 knot = first_knots[bucket > 0 ? (i64)minimum<double>(bucket, BUCKETS - 1) : 0];
    while (knot + 1 < knots && levels[knot + 1] <= level) knot++;
    return cells[knot] + (level - levels[knot]) * slopes[knot + (level >= levels[0])];
  }
};

struct Bounds {
  i64 points, min_mass, max_mass, min_drift, max_drift;
  i64 outside_mass, outside_drift;  // a point that is off the grid, or -1
  i64 drift_falls;  // from some point to the next
};

// Finds the drift cells of a segment's points in their order. Neighbours mostly have one drift.
struct DriftCells {
  const Axis axis;
  float known_drift = __builtin_nanf("");
  i32 cell = 0;

  // A point that is dropped gets -1.
  INLINE void find(const float* drift, const float* intensity, i64 first, i32 count, i32* cells, Bounds& found) {
    for (i64 at = first; at < first + count; at++) {
      cells[at - first] = -1;
      if (!(intensity[at] >= 1e-30f)) continue;  // so that a share of it is still positive
      if (drift[at] != known_drift) {
        double position = axis.cell_at(axis.level_of(drift[at])) + 0.5;
        if (!(position >= 0 && position < MAX_DRIFTS)) {
          found.outside_drift = at;
          continue;
        }
        known_drift = drift[at];
        found.drift_falls |= (i32)position < cell;
        cell = position;
        found.min_drift = minimum<i64>(found.min_drift, cell);
        found.max_drift = maximum<i64>(found.max_drift, cell);
      }
      cells[at - first] = cell;
    }
  }
};

// Makes the words of the points from `first` on. Masks stand in for branches, so that the loops run on vectors.
static void make_words(double* __restrict__ positions, const i32* __restrict__ drift_cells, i64 first, i32 count,
                       u64* __restrict__ words, Bounds& found) {
  constexpr double OUTSIDE = -1;
  for (i32 k = 0; k < count; k++) {
    const double position = positions[k] + SNAP;
    positions[k] = (position >= 0) & (position < MAX_MASSES - 1) ? position : OUTSIDE;
  }
  i32 points = 0, min_mass = MAX_MASSES, max_mass = -1, last_outside = -1;
  for (i32 k = 0; k < count; k++) {
    const i32 mass = positions[k];
    const double beyond = positions[k] - mass - SNAP;
    const i32 is_split = beyond > SNAP, share = i32(beyond * WHOLE) & -is_split;
    const i32 if_dropped = (mass | drift_cells[k]) >> 31, if_outside = (mass & ~drift_cells[k]) >> 31;
    words[first + k] = ((u64)mass << 16 | drift_cells[k]) << SHARE_BITS | share | (i64)if_dropped;
    points += (1 + is_split) & ~if_dropped;
    min_mass = minimum<i32>(min_mass, (mass & ~if_dropped) | (MAX_MASSES & if_dropped));
    max_mass = maximum(max_mass, (mass + is_split) | if_dropped);
    last_outside = maximum(last_outside, k | ~if_outside);
  }
  found.points += points;
  found.min_mass = minimum<i64>(found.min_mass, min_mass);
  found.max_mass = maximum<i64>(found.max_mass, max_mass);
  if (last_outside >= 0) found.outside_mass = first + last_outside;
}

// Turns each point into a word, and finds the bounds of each segment.
KERNEL(find_cells, const i64* groups, const i64* order, const i64* starts, const double* mz, const float* drift,
       const float* intensity, const double* axes, const i64* mz_axes, const i64* drift_axes, u64* words, i64* bounds) {
  FOR_EACH(i) {
    const Axis mz_axis(axes + mz_axes[i]);
    DriftCells drifts{Axis(axes + drift_axes[i])};
    Bounds found{0, MAX_MASSES, -1, MAX_DRIFTS, -1, -1, -1, 0};
    double positions[BLOCK];
    i32 drift_cells[BLOCK];
    for (i64 k = groups[i]; k < groups[i + 1]; k++)
      for (i64 at = starts[order[k]], end = starts[order[k] + 1]; at < end; at += BLOCK) {
        const i32 count = minimum(BLOCK, end - at);
        mz_axis.cells_of(mz + at, count, positions);
        drifts.find(drift, intensity, at, count, drift_cells, found);
        make_words(positions, drift_cells, at, count, words, found);
      }
    ((Bounds*)bounds)[i] = found;
  }
}

INLINE u32 key_of(Point point) { return (u32)point.mass << 16 | point.drift; }

INLINE void sort_by_byte(const Point* from, i64 count, int shift, Point* to) {
  u32 next[256] = {};
  for (i64 i = 0; i < count; i++) next[key_of(from[i]) >> shift & 255]++;
  for (u32 byte = 0, start = 0; byte < 256; byte++) {
    u32 size = next[byte];
    next[byte] = start;
    start += size;
  }
  for (i64 i = 0; i < count; i++) to[next[key_of(from[i]) >> shift & 255]++] = from[i];
}

// The sort is stable. Spectra mostly come in the order of drift, and then one pass does it.
static void sort_strip(Point* points, i64 count, Point* spare) {
  if (count <= MAX_TO_INSERT) {
    for (i64 i = 1; i < count; i++) {
      Point point = points[i];
      i64 k = i;
      for (; k > 0 && key_of(points[k - 1]) > key_of(point); k--) points[k] = points[k - 1];
      points[k] = point;
    }
    return;
  }
  u32 unsorted = 0, drift_falls = 0;
  for (i64 i = 1; i < count; i++) {
    unsorted |= key_of(points[i - 1]) > key_of(points[i]);
    drift_falls |= points[i - 1].drift > points[i].drift;
  }
  if (!unsorted) return;
  if (drift_falls) {
    sort_by_byte(points, count, 0, spare);
    sort_by_byte(spare, count, 8, points);
  }
  sort_by_byte(points, count, 16, spare);
  __builtin_memcpy(points, spare, count * sizeof(Point));
}

// A segment comes with capacity for as many entries as it could have, and learns how many it has.
KERNEL(fill_segments, const i64* groups, const i64* order, const i64* starts, const u64* words, const float* intensity,
       const i64* bounds, i64* segments, u64* rows) {
  FOR_EACH(i) {
    Segment& segment = ((Segment*)segments)[i];
    if (segment.points == 0) continue;
    Point* points = (Point*)rows + segment.first_point;
    Entry* entries = (Entry*)rows + segment.first_entry;
    const i64 first_strip = segment.first_strip;
    const i64 strips = segment.last_strip - first_strip + 1;
    Scratch<u32> counter_memory(strips);
    u32* counters = counter_memory.values;
    __builtin_memset(counters, 0, strips * sizeof(u32));
    __builtin_memset(entries, 0, segment.entries * sizeof(Entry));

    auto for_each_point = [&](auto take) {
      for (i64 k = groups[i]; k < groups[i + 1]; k++)
        for (i64 at = starts[order[k]], end = starts[order[k] + 1]; at < end; at++) {
          u64 word = words[at];
          if (word == DROPPED) continue;
          u32 mass = mass_of(word), share = share_of(word);
          u16 drift = word >> SHARE_BITS;
          float upper = intensity[at] * (share * (1.0f / WHOLE));
          take((mass >> STRIP_BITS) - first_strip, Point{drift, (u16)mass, intensity[at] - upper});
          if (!share) continue;
          mass++;
          take((mass >> STRIP_BITS) - first_strip, Point{drift, (u16)mass, upper});
        }
    };
    // Centroids with mobility have few points in a strip, so they are sorted all at once: by their cell within the
    // strip, and then by strip. That keeps the order of drift in which they came.
    const Bounds& own = ((const Bounds*)bounds)[i];
    const i64 max_sparse = minimum(MAX_SPARSE_POINTS, MAX_SPARSE_DENSITY * strips);
    const bool is_sparse = !own.drift_falls && own.min_drift < own.max_drift && strips <= 1 << 16 &&
                           segment.points >= MIN_SPARSE_POINTS && segment.points <= max_sparse;
    u32 by_cell[STRIP + 1] = {};
    // A counting sort by strip, which also gives the index entries.
    auto count_both = [&](i64 strip, Point point) { counters[strip]++, by_cell[point.mass % STRIP + 1]++; };
    if (is_sparse) for_each_point(count_both);
    else for_each_point([&](i64 strip, Point) { counters[strip]++; });
    u32 filled = 0, end = 0, largest = 0;
    for (i64 strip = 0; strip < strips; strip++)
      if (u32 count = counters[strip]) {
        counters[strip] = end;
        end += count;
        largest = maximum(largest, count);
        entries[filled++] = {u32(first_strip + strip), end};
      }
    segment.entries = filled;
    if (is_sparse) {
      Scratch<Point> staged(segment.points);  // with the strip in place of the mass
      for (u32 cell = 0; cell < STRIP; cell++) by_cell[cell + 1] += by_cell[cell];
      for_each_point([&](i64 strip, Point point) {
        staged.values[by_cell[point.mass % STRIP]++] = {point.drift, (u16)strip, point.count};
      });
      for (u32 cell = 0, at = 0; cell < STRIP; cell++)
        for (const u32 stop = by_cell[cell]; at < stop; at++) {
          const Point point = staged.values[at];
          points[counters[point.mass]++] = {point.drift, u16((first_strip + point.mass) * STRIP + cell), point.count};
        }
      continue;
    }
    for_each_point([&](i64 strip, Point point) { points[counters[strip]++] = point; });

    // Then each strip is sorted by mass and drift.
    Scratch<Point> spare(largest);
    for (u32 entry = 0, start = 0; entry < filled; start = entries[entry++].end)
      sort_strip(points + start, entries[entry].end - start, spare.values);
  }
}
