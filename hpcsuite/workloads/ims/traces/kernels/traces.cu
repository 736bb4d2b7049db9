// Finds peaks among centroids, with work that follows the number of points. A point that outweighs those around it is
// a seed. Its mass trace is the sum of the points within the m/z tolerance, and within its peak in drift, in each row.
#include "../../detection/kernels/chromatogram.h"
#include "search.h"

constexpr float DRIFT_WEIGHT_REACH = 0.7f, SEED_REACH = 0.5f;  // in FWHM
constexpr float SQUARED_SNR_PER_ION = 2;  // at most, for the ions within a seed's reach
constexpr float GAUSSIAN_AREA = 1.0645f;  // over its height times its FWHM

// search.py fills this in. A row's masses are indexed in buckets of 2^shift cells.
struct Centroids {
  const Point* points;
  const i64* starts;
  const u32* index;  // [row][buckets + 1]
  const float *tolerances, *drift_widths;  // in cells, for each strip and for each drift
  i64 rows, buckets, shift, masses, drifts, first_mass, first_drift, first_owned_mass, owned_masses;
  i64 has_mobilograms;  // an ion has points in many drifts of a frame, rather than one

  INLINE int mass_of(Point point) const { return (u16)(point.mass - first_mass); }
  INLINE int drift_of(Point point) const { return point.drift - (int)first_drift; }
  INLINE float tolerance(int mass) const { return tolerances[mass / STRIP]; }

  // A CPU thread takes points in their order, so the row of the last one is a good guess.
  INLINE i64 row_of(i64 point, i64 guess) const {
    return starts[guess] <= point && point < starts[guess + 1] ? guess : last_at_most(starts, rows, point);
  }

  INLINE i64 first_at_least(i64 low, i64 high, int mass) const {
    while (low < high) {
      const i64 middle = (low + high) / 2;
      if (mass_of(points[middle]) < mass) low = middle + 1;
      else high = middle;
    }
    return low;
  }

  // Calls visit(number, mass, drift, count) for the points of a row from one mass to another.
  template <class Visit> INLINE void for_points(i64 row, int first, int last, Visit visit) const {
    if (row < 0 || row >= rows) return;
    first = maximum(first, 0);
    const u32* bucket = index + row * (buckets + 1) + (first >> shift);
    const i64 end = starts[row + 1];
    for (i64 k = first_at_least(bucket[0], bucket[1], first); k < end && mass_of(points[k]) <= last; k++)
      visit(k, mass_of(points[k]), drift_of(points[k]), points[k].count);
  }
};

// Of two points of equal weight the earlier wins, wherever a block is cut.
INLINE bool outweighs(const float* weights, i64 point, i64 other) {
  return weights[point] > weights[other] || (weights[point] == weights[other] && point < other);
}

KERNEL(index_buckets, const i64* fields, u32* index) {
  const Centroids& block = *(const Centroids*)fields;
  FOR_EACH(item) {
    const i64 row = item / (block.buckets + 1);
    const int mass = item % (block.buckets + 1) << block.shift;
    index[item] = block.first_at_least(block.starts[row], block.starts[row + 1], mass);
  }
}

// A point's weight is the sum of the counts near it in its row: in m/z, and with three axes in drift too.
KERNEL(weigh_points, const i64* fields, i32 axes, float* weights) {
  const Centroids block = *(const Centroids*)fields;
  i64 row = 0;
  FOR_EACH(i) {
    row = block.row_of(i, row);
    const int mass = block.mass_of(block.points[i]), drift = block.drift_of(block.points[i]);
    const int reach = (int)(block.tolerance(mass) + 1);
    const float per_mass = 0.5f / (reach * reach);
    const float per_drift = axes == 3 ? 1 / (DRIFT_WEIGHT_REACH * block.drift_widths[drift] + 1) : 0;
    float sum = 0;
    auto add = [&](i64 k) {
      const int masses = block.mass_of(block.points[k]) - mass, drifts = block.drift_of(block.points[k]) - drift;
      if (maximum(masses, -masses) > reach) return false;
      const float along_drift = maximum(0.f, 1 - per_drift * maximum(drifts, -drifts));
      sum += block.points[k].count * along_drift * (1 - per_mass * (masses * masses));
      return true;
    };
    for (i64 k = i; k >= block.starts[row] && add(k);) k--;
    for (i64 k = i + 1; k < block.starts[row + 1] && add(k);) k++;
    weights[i] = sum;
  }
}

// A seed outweighs the points around it, has some in the row before or after, and has enough ions around it to be part
// of a peak.
INLINE bool is_seed(const Centroids& block, const TimeSearch& search, int axes, const float* weights, i64 point,
                    i64 row) {
  const float min_counts = search.gain * search.min_snr * search.min_snr / SQUARED_SNR_PER_ION;
  if (weights[point] < min_counts / 4) return false;
  const int mass = block.mass_of(block.points[point]), drift = block.drift_of(block.points[point]);
  const int rows = maximum(1, (int)(SEED_REACH * search.typical_width));
  const int reach = (int)(block.tolerance(mass) + 1);
  const int drift_reach = axes == 3 ? (int)(SEED_REACH * block.drift_widths[drift]) + 1 : block.drifts;
  bool is_highest = true, has_neighbour = false;
  float counts = 0;
  // The nearest rows come first, since they settle most points.
  for (int turn = 0; turn <= 2 * rows && is_highest && (turn < 3 || has_neighbour); turn++) {
    const i64 other = row + (turn % 2 ? (turn + 1) / 2 : -turn / 2);
    if (other < search.first_row || other > search.last_row) continue;
    block.for_points(other, mass - reach, mass + reach, [&](i64 k, int, int other_drift, float other_count) {
      if (maximum(other_drift - drift, drift - other_drift) > drift_reach) return;
      is_highest &= !outweighs(weights, k, point);
      has_neighbour |= other != row;
      counts += other_count;
    });
  }
  return is_highest && has_neighbour && counts >= min_counts;
}

// Lists the seeds among the points from `first` on.
KERNEL(list_seeds, const i64* fields, const i64* search_fields, i32 axes, const float* weights, i64 first, u32* count,
       u32* seeds) {
  const Centroids block = *(const Centroids*)fields;
  const TimeSearch search = *(const TimeSearch*)search_fields;
  i64 row = 0;
  FOR_EACH(item) {
    const i64 i = first + item;
    if ((u32)(block.mass_of(block.points[i]) - block.first_owned_mass) >= block.owned_masses) continue;
    row = block.row_of(i, row);
    if (is_seed(block, search, axes, weights, i, row)) seeds[atomic_increment(count)] = i;
  }
}

// The points of one ion.
template <int AXES> struct MassTrace {
  const Centroids& block;
  const float* weights;
  i64 seed, row;
  int mass, drift;  // of the seed; the next are offsets from these
  int masses[2], drifts[2];
  int rival_drifts[2];

  template <class Visit> INLINE void for_points(int offset, Visit visit) const {
    const int first = mass + masses[0], last = mass + masses[1];
    block.for_points(row + offset, first, last, [&](i64 k, int at_mass, int at_drift, float count) {
      if (AXES == 2 || (at_drift - drift >= drifts[0] && at_drift - drift <= drifts[1]))
        visit(k, at_mass - mass, at_drift - drift, count);
    });
  }

  // Centres the window in m/z on the points in and beside the seed's row. A centroid between two cells lies in both.
  INLINE void centre() {
    const float tolerance = block.tolerance(mass);
    float middle = 0;
    for (int round = 0; round < 3; round++) {
      masses[0] = (int)MATH(floorf)(middle - tolerance);
      masses[1] = (int)MATH(ceilf)(middle + tolerance);
      if (round == 2) break;
      float sum = 0, moment = 0;
      for (int offset = -1; offset <= 1; offset++)
        for_points(offset, [&](i64, int at_mass, int, float count) {
          sum += count;
          moment += count * at_mass;
        });
      if (sum > 0) middle = maximum(-tolerance, minimum(moment / sum, tolerance));
    }
  }

  // Finds the peak in the mobilogram of the rows near the seed, and narrows the trace to it.
  INLINE bool find_mobility(int rows, int reach, float gain, float* scratch, Elution& peak, float& snr) {
    const float typical = block.drift_widths[drift];
    Trace profile{scratch + reach, -reach, reach, reach, false};
    for (int k = -reach; k <= reach; k++) profile.values[k] = 0;
    drifts[0] = -reach;
    drifts[1] = reach;
    for (int offset = -rows; offset <= rows; offset++)
      for_points(offset, [&](i64 k, int, int at, float count) {
        float& value = profile.values[at];
        value = MATH(copysignf)(MATH(fabsf)(value) + count, outweighs(weights, k, seed) ? -1.f : value);
      });
    if (!peak.delimit(profile, typical)) return false;
    peak.measure(profile);
    const float height = peak.top - maximum(peak.lows[0], peak.lows[1]);
    const float noise = peak.noise(profile, typical, height, peak.least_noise(gain));
    snr = MATCHED_GAIN * height * MATH(sqrtf)(peak.fwhm) / noise;
    snr /= maximum(1.f, peak.fwhm / typical - 1);  // a strong ion's tail is broad and ragged
    const float width = maximum(peak.fwhm, typical);
    for (int side = 0; side < 2; side++) {
      const int step = side ? 1 : -1;
      auto within = [&](float distance) {
        return step * maximum(0, minimum(step * peak.ends[side], (int)(step * peak.apex + distance + 1)));
      };
      drifts[side] = within(1.2f * width);
      rival_drifts[side] = within(0.5f * width);
    }
    return true;
  }

  // Without a mobilogram, the peak in drift is the usual width around the mean of the points near the seed.
  INLINE void assume_mobility(int rows, Elution& peak) {
    peak.fwhm = block.drift_widths[drift];
    peak.apex = 0;
    for (int round = 0; round < 3; round++) {
      for (int side = 0; side < 2; side++) {
        peak.halves[side] = peak.apex + (side - 0.5f) * peak.fwhm;
        const int end = (int)MATH(floorf)(peak.apex + (2 * side - 1) * peak.fwhm) + side;
        peak.ends[side] = drifts[side] = rival_drifts[side] = side ? maximum(end, 0) : minimum(end, 0);
      }
      if (round == 2) break;
      float sum = 0, moment = 0;
      for (int offset = -rows; offset <= rows; offset++)
        for_points(offset, [&](i64, int, int at, float count) {
          sum += count;
          moment += count * at;
        });
      if (sum > 0) peak.apex = moment / sum;
    }
  }

  INLINE bool may_be_rival(int at) const { return AXES == 2 || (at >= rival_drifts[0] && at <= rival_drifts[1]); }

  INLINE float value(int offset) const {
    float sum = 0, sign = 1;
    for_points(offset, [&](i64 k, int, int at, float count) {
      sum += count;
      if (may_be_rival(at) && outweighs(weights, k, seed)) sign = -1;
    });
    return MATH(copysignf)(sum, sign);
  }

  // The m/z is the mean of the points above half height, and its inflections are their scatter, with each row's equal.
  INLINE void describe_mass(const Elution& elution, Shape& shape) const {
    constexpr float VARIANCE_OF_SHARING = 1.f / 6;  // of a centroid's counts between two cells
    const int first = maximum(elution.ends[0], (int)MATH(floorf)(elution.halves[0]));
    const int last = minimum(elution.ends[1], (int)MATH(ceilf)(elution.halves[1]));
    float total = 0, moment = 0, rows = 0, means = 0, squares = 0;
    for (int offset = first; offset <= last; offset++) {
      float sum = 0, first_moment = 0, second_moment = 0;
      for_points(offset, [&](i64, int at, int, float count) {
        sum += count;
        first_moment += count * at;
        second_moment += count * at * at;
      });
      if (sum == 0) continue;
      total += sum;
      moment += first_moment;
      rows++;
      means += first_moment / sum;
      squares += second_moment / sum;
    }
    const float variance = (squares - means * means / rows) / maximum(rows - 0.7f, 1.f) - VARIANCE_OF_SHARING;
    const float scatter = MATH(sqrtf)(maximum(variance, 0.f));
    shape.apex = moment / total;
    shape.fwhm = 2 * block.tolerance(mass);
    shape.start = masses[0];
    shape.stop = masses[1];
    shape.rise = shape.apex - scatter;
    shape.fall = shape.apex + scatter;
  }
};

// A seed's trace, and the peak in it.
template <int AXES> struct Candidate {
  MassTrace<AXES> trace;
  Elution mobility;
  ChromatographicPeak found;
  float intensity;

  INLINE Candidate(const Centroids& block, const float* weights, i64 seed, i64 row)
      : trace{block, weights, seed, row, block.mass_of(block.points[seed]), block.drift_of(block.points[seed])} {}

  // Returns whether there is a peak that reaches the threshold.
  CALLED_ON_GPU bool measure(const TimeSearch& search, int drift_reach, float threshold, float* scratch) {
    const Centroids& block = trace.block;
    trace.drifts[1] = (int)(DRIFT_WEIGHT_REACH * block.drift_widths[trace.drift]) + 1;
    trace.drifts[0] = -trace.drifts[1];
    trace.centre();
    if (AXES == 3) {
      float snr = search.min_snr;
      const int rows = (int)(search.typical_width / 2) + 1;
      if (!block.has_mobilograms) trace.assume_mobility(rows, mobility);
      else if (!trace.find_mobility(rows, drift_reach, search.gain, scratch, mobility, snr)) return false;
      if (snr < search.min_snr) return false;
    }
    auto value = [&](int offset) { return trace.value(offset); };
    if (!find_peak(search, trace.row, scratch, value, [](const Elution&) { return true; }, found)) return false;
    // Where single ions are counted, the highest frame would mostly tell of luck.
    intensity = block.has_mobilograms ? found.elution.height() : found.highest;
    if (AXES == 3 && block.has_mobilograms) intensity /= maximum(1.f, GAUSSIAN_AREA * mobility.fwhm);
    return intensity >= threshold;
  }

  // Whether the rival's apex lies within this peak, and this one's on the rival's top.
  INLINE bool coincides_with(const Candidate& rival) const {
    const Elution &own = found.elution, &other = rival.found.elution;
    const int offset = (int)(rival.trace.row - trace.row);
    return own.ends[0] <= offset + other.apex && offset + other.apex <= own.ends[1] &&
           other.halves[0] <= own.apex - offset && own.apex - offset <= other.halves[1];
  }

  // Each seed judges gaps and valleys by the noise around itself. So in a ragged trace, a higher seed may cross one at
  // which this seed stopped, and list the same peak.
  INLINE bool is_duplicate(const TimeSearch& search, int drift_reach, float threshold, float* scratch) const {
    const Elution& own = found.elution;
    const int span = (int)(own.fwhm + search.typical_width);
    const int first = maximum(own.ends[0] - span, -(int)search.reach / 2);
    const int last = minimum(own.ends[1] + span, (int)search.reach / 2);
    for (int offset = first; offset <= last; offset++) {
      const i64 row = trace.row + offset;
      if ((own.ends[0] < offset && offset < own.ends[1]) || row < search.first_row || row > search.last_row) continue;
      i64 seed = trace.seed;
      trace.for_points(offset, [&](i64 k, int, int at, float) {
        if (trace.may_be_rival(at) && outweighs(trace.weights, k, seed)) seed = k;
      });
      if (seed == trace.seed || !is_seed(trace.block, search, AXES, trace.weights, seed, row)) continue;
      TimeSearch shorter = search;  // every block that holds this seed's trace holds the rival's
      shorter.reach -= maximum(offset, -offset);
      Candidate rival(trace.block, trace.weights, seed, row);
      if (rival.measure(shorter, drift_reach, threshold, scratch) && coincides_with(rival)) return true;
    }
    return false;
  }
};

// Some seeds of one block and table. search.py fills this in. `peaks` has room for a row for each seed.
struct Portion {
  const Centroids* block;
  const TimeSearch* search;
  const float* weights;
  const u32* seeds;
  float* peaks;
  i64 axes;
  double threshold;
};

template <int AXES>
INLINE void list_peak(const Portion& portion, i64 seed, int drift_reach, float* scratch, u32* count) {
  const Centroids& block = *portion.block;
  const TimeSearch& search = *portion.search;
  const float threshold = portion.threshold;
  Candidate<AXES> candidate(block, portion.weights, seed, last_at_most(block.starts, block.rows, seed));
  if (!candidate.measure(search, drift_reach, threshold, scratch)) return;
  const MassTrace<AXES>& trace = candidate.trace;
  const ChromatographicPeak& found = candidate.found;
  Peak<AXES> peak;
  peak.cells[TIME] = trace.row + found.elution.describe(peak.shapes[TIME]);
  if ((u64)(peak.cells[TIME] - search.first_owned_row) >= search.owned_rows) return;
  if (candidate.is_duplicate(search, drift_reach, threshold, scratch)) return;
  peak.cells[MASS] = trace.mass;
  trace.describe_mass(found.elution, peak.shapes[MASS]);
  peak.intensity = candidate.intensity;
  peak.area = found.area;
  if constexpr (AXES == 3) peak.cells[DRIFT] = trace.drift + candidate.mobility.describe(peak.shapes[DRIFT]);
  for (int axis = 0; axis < AXES; axis++) peak.shapes[axis].snr = found.snr;
  ((Peak<AXES>*)portion.peaks)[atomic_increment(count)] = peak;
}

// Portion p has the seeds from starts[p] on, and counts its peaks in counts[p]. An item has `item_floats` of scratch.
// On a CPU it takes seeds in a row, which share their points, and on a GPU the threads of a warp do.
KERNEL(measure_seeds, const i64* portions, const i64* starts, i64 portion_count, i64 items, i32 drift_reach,
       float* scratch, i64 item_floats, u32* counts) {
  const i64 seed_count = starts[portion_count];
  FOR_EACH(item) {
    float* own_scratch = scratch + item * item_floats;
    const i64 first = ON_GPU ? item : item * seed_count / items;
    const i64 stop = ON_GPU ? seed_count : (item + 1) * seed_count / items;
    for (i64 number = first; number < stop; number += ON_GPU ? items : 1) {
      const i64 own = last_at_most(starts, portion_count, number);
      const Portion& portion = ((const Portion*)portions)[own];
      const i64 seed = portion.seeds[number - starts[own]];
      if (portion.axes == 2) list_peak<2>(portion, seed, drift_reach, own_scratch, counts + own);
      else list_peak<3>(portion, seed, drift_reach, own_scratch, counts + own);
    }
  }
}
