// Finds the peak around a seed in a trace, at whatever width it has, and judges it by the noise of that trace.
// A peak reaches to the valleys on either side. It is listed by its highest seed, so that it is listed once.
#include "peaks.h"

constexpr float FOOT = 0.02f;  // a peak ends where it has fallen to this fraction of its height
constexpr float VALLEY_IN_NOISE = 4.f;  // a valley is so many times as deep as the smoothed trace's noise
constexpr float MIN_VALLEY = 0.1f, MAX_VALLEY = 0.85f;  // and within these fractions of the height
constexpr float MAX_FREE_FOOT = 0.2f;  // a peak that the run's end cuts falls at least so far on its other side
constexpr float MAX_CROWDING = 0.3f;  // the fraction of the surroundings that may be above half height
constexpr float MATCHED_GAIN = 0.8f;  // the mean of a peak above half height, over its height
constexpr float FWHM_PER_SIGMA_SQUARED = 5.545f;  // 8 ln 2

// The seed is at offset 0. A value's sign bit says that a higher seed, a rival, lies there.
struct Trace {
  float* values;
  int first, last;  // the offsets that exist; the values at these two repeat beyond them
  int filled;  // the distance up to which the values are set
  bool is_too_short;  // whether one beyond that was asked for

  INLINE float signed_at(int offset) {
    offset = maximum(first, minimum(offset, last));
    is_too_short |= maximum(offset, -offset) > filled;
    return values[maximum(-filled, minimum(offset, filled))];
  }
  INLINE float at(int offset) { return MATH(fabsf)(signed_at(offset)); }
  INLINE bool has_rival(int offset) { return MATH(copysignf)(1.f, signed_at(offset)) < 0; }

  // A triangular filter, `blur` cells to either side.
  CALLED_ON_GPU float smoothed(int offset, int blur) {
    float sum = 0;
    for (int k = -blur; k <= blur; k++) sum += (blur + 1 - maximum(k, -k)) * at(offset + k);
    return sum / ((blur + 1) * (blur + 1));
  }

  // Sums the noise and the signal of some offsets, each scaled down to `level` where it is higher. The noise is the
  // fourth difference, which even a narrow peak leaves small.
  CALLED_ON_GPU void add_noise(int from, int to, float level, float& noise, float& signal) {
    constexpr float TO_SIGMA = 0.15f;  // sqrt(pi / 2 / 70)
    from = maximum(from, first);
    float near[5] = {0, at(from - 2), at(from - 1), at(from), at(from + 1)};
    for (int k = from; k <= minimum(to, last); k++) {
      UNROLL for (int place = 0; place < 4; place++) near[place] = near[place + 1];
      near[4] = at(k + 2);
      const float outer = near[0] + near[4], inner = near[1] + near[3], middle = near[2];
      const float mean = (outer + 4 * inner + 6 * middle) / 16;
      const float scale = mean > level ? level / mean : 1;
      noise += TO_SIGMA * scale * MATH(fabsf)(outer - 4 * inner + 6 * middle);
      signal += scale * mean;
    }
  }
};

INLINE int blur_for(float width) { return (int)(width / 5 + 0.4f); }

// The stretch of a trace that belongs to a seed. Index 0 is the early side and 1 the late one.
struct Elution {
  float top;  // of the smoothed trace
  float lows[2];  // likewise, the lowest value on each side
  int ends[2];
  bool is_cut_at[2];  // by the end of the trace
  int blur;  // with which it was measured
  float relative_noise;
  float apex, halves[2], fwhm;

  // Returns false if the seed is not the highest in it.
  CALLED_ON_GPU bool delimit(Trace& trace, float typical_width) {
    blur = blur_for(typical_width);
    top = 0;
    for (int k = -blur; k <= blur; k++) top = maximum(top, trace.smoothed(k, blur));
    float noise = 0, signal = 0;
    trace.add_noise(-(int)(2 * typical_width) - 4, (int)(2 * typical_width) + 4, top, noise, signal);
    relative_noise = noise / signal;
    const float smoothed_noise = relative_noise * (blur ? MATH(sqrtf)(0.72f / (blur + 1)) : 1);
    const float depth = maximum(MIN_VALLEY, minimum(VALLEY_IN_NOISE * smoothed_noise, MAX_VALLEY));
    // A ragged trace may drop out for some cells and go on.
    const int max_gap = (int)(minimum(1.f, 2 * relative_noise) * typical_width);
    for (int side = 0; side < 2; side++)
      if (!descend(trace, side, depth, max_gap)) return false;
    return top > 0;
  }

  // Goes down one side, to the foot, to a baseline, or to the valley before the next peak.
  CALLED_ON_GPU bool descend(Trace& trace, int side, float depth, int max_gap) {
    const int step = side ? 1 : -1, limit = side ? trace.last : -trace.first;
    // The seed may lie beside the smoothed top, so a valley is measured from the highest value on this side.
    float lowest = trace.smoothed(0, blur), last_fall = lowest, highest = lowest;
    int lowest_at = 0, last_fall_at = 0, gap = 0, k = 1;
    for (; k <= limit && !trace.is_too_short; k++) {
      const float value = trace.smoothed(step * k, blur);
      const bool has_valley = lowest < (1 - depth) * highest;
      if (has_valley && value - lowest > maximum(depth * value, FOOT * top)) break;
      if (trace.has_rival(step * k)) {
        if (has_valley) break;
        return false;
      }
      if (value > highest && !has_valley) {
        highest = lowest = last_fall = value;
        top = maximum(top, value);
        lowest_at = last_fall_at = k;
      }
      if (value < lowest || (gap == 0 && value <= FOOT * top)) {
        lowest = minimum(lowest, value);
        lowest_at = k;
      }
      if (lowest < last_fall - FOOT * top) {
        last_fall = lowest;
        last_fall_at = k;
      }
      gap = value <= FOOT * top ? gap + 1 : 0;
      const bool is_on_baseline = has_valley && 2 * lowest < top + lowest / 2 && k > 2 * last_fall_at + 2;
      if (gap > max_gap || is_on_baseline) break;
    }
    lows[side] = lowest;
    is_cut_at[side] = k > limit && lowest > FOOT * top && (2 * lowest > top || lowest_at + blur + 1 >= limit);
    ends[side] = step * (is_cut_at[side] ? limit : lowest_at);
    return true;
  }

  INLINE float base() const { return minimum(lows[0], lows[1]); }
  INLINE bool is_cut() const { return is_cut_at[0] || is_cut_at[1]; }
  INLINE float cut_level() const { return maximum(is_cut_at[0] ? lows[0] : 0, is_cut_at[1] ? lows[1] : 0); }
  // Smoothing may let a strong neighbour spill over a valley, and so move the top into that valley.
  INLINE bool has_apex_in_valley() const {
    return (!is_cut_at[0] && apex < ends[0] + 0.5f) || (!is_cut_at[1] && apex > ends[1] - 0.5f);
  }
  // The level that the peak stands on. What a cut side has left to fall is not known.
  INLINE float baseline() const { return is_cut() || base() <= FOOT * top ? 0 : base(); }
  // That of counting ions, or else of rounding.
  INLINE float least_noise(float gain) const { return maximum(MATH(sqrtf)(gain * top), 1e-6f * top); }
  // Smoothing keeps the area, so it lowers a peak by as much as it widens it.
  INLINE float height() const {
    return (top - baseline()) * (is_cut() ? 1 : maximum(1.f, (halves[1] - halves[0]) / fwhm));
  }

  // Finds the apex and the width, smoothing as much as suits that width, and draws the ends in from a baseline.
  INLINE void measure(Trace& trace) {
    measure_once(trace);
    if (blur_for(fwhm) != blur) {
      blur = blur_for(fwhm);
      measure_once(trace);
    }
    for (int side = 0; side < 2; side++) {
      const int step = side ? 1 : -1;
      const float foot = lows[side] + (lows[side] > FOOT * top ? FOOT * (top - lows[side]) : 0);
      int end = (int)MATH(floorf)(halves[side]) + side;
      while (step * (ends[side] - end) > 0 && trace.smoothed(end, blur) > foot) end += step;
      if (!is_cut_at[side] && step * (ends[side] - end) > 0 && lows[side] > FOOT * top) ends[side] = end;
    }
  }

  CALLED_ON_GPU void measure_once(Trace& trace) {
    top = 0;
    for (int k = ends[0]; k <= ends[1]; k++) top = maximum(top, trace.smoothed(k, blur));
    const float floor = minimum(base(), top / 2), half = (top + floor) / 2;
    for (int side = 0; side < 2; side++) {
      const int inward = side ? -1 : 1;
      int k = ends[side];
      while (trace.smoothed(k, blur) < half) k += inward;
      const float inner = trace.smoothed(k, blur), outer = trace.smoothed(k - inward, blur);
      halves[side] = k == ends[side] ? k : k - inward * (inner - half) / (inner - outer);
    }
    const float width = halves[1] - halves[0];
    fwhm = MATH(sqrtf)(maximum(1.f, width * width - FWHM_PER_SIGMA_SQUARED * blur * (blur + 2) / 6));
    // The apex is the centroid of the top, which noise moves less than it does the highest value.
    float sum = 0, moment = 0;
    for (int k = (int)MATH(ceilf)(halves[0]); k <= halves[1]; k++) {
      const float excess = maximum(0.f, trace.smoothed(k, blur) - half), weight = excess / top * excess / top;
      sum += weight;
      moment += weight * k;
    }
    apex = sum > 0 ? moment / sum : 0;
  }

  // The height above the higher valley. Where the run's end cuts one side off, the other counts.
  INLINE float prominence(const bool (&is_run_end)[2]) const {
    for (int side = 0; side < 2; side++)
      if (is_run_end[side] && is_cut_at[side] && lows[1 - side] < MAX_FREE_FOOT * top) return top - lows[1 - side];
    return top - maximum(lows[0], lows[1]);
  }

  INLINE float valley_noise(float height) const { return relative_noise * (top - height); }

  // Returns the noise that a peak of this prominence must stand out from. It is infinite if much of the surroundings
  // is about as high as the peak, as beside a dip in a background.
  CALLED_ON_GPU float noise(Trace& trace, float typical_width, float height, float min_noise) const {
    constexpr float INFINITE = 3e38f;
    const int span = (int)(3 * fwhm + 3 * typical_width) + 6;
    const float level = minimum(top - height / 2, 0.7f * top);
    float noise = 0, signal = 0;
    int count = 0, high = 0;
    for (int side = 0; side < 2; side++) {
      const int near = (int)MATH(floorf)(halves[side] + (side ? 0.5f : -0.5f) * fwhm) + (side ? 2 : -1);
      const int from = maximum(trace.first, side ? near : near - span);
      const int to = minimum(trace.last, side ? near + span : near);
      trace.at(side ? to + 2 : from - 2);  // finds out at once whether the trace is long enough
      if (trace.is_too_short) return INFINITE;
      trace.add_noise(from, to, top, noise, signal);
      for (int k = from; k <= to; k++) high += trace.at(k) > level && trace.at(k) < 2 * top;
      count += maximum(0, to - from + 1);
    }
    if (high > MAX_CROWDING * count) return INFINITE;
    return maximum(maximum(noise / maximum(count, 1), valley_noise(height)), min_noise);
  }

  // Describes the peak from the cell of its apex, which it returns.
  INLINE int describe(Shape& shape) const {
    constexpr float INFLECTION = 0.849f;  // of a Gaussian, as a fraction of the way to half height
    const int cell = (int)MATH(floorf)(apex + 0.5f);
    shape.apex = apex - cell;
    shape.fwhm = fwhm;
    shape.start = ends[0] - cell;
    shape.stop = ends[1] - cell;
    shape.rise = shape.apex + INFLECTION * (halves[0] - apex);
    shape.fall = shape.apex + INFLECTION * (halves[1] - apex);
    return cell;
  }
};

// What a search along time needs to know of a block. blocks.py fills it in.
struct TimeSearch {
  const u8* is_new_frame;  // for each row: it does not repeat the row before
  i64 first_row, last_row;  // of the run; they may lie outside the block
  i64 first_owned_row, owned_rows;
  i64 reach;  // of a trace, to either side
  i64 max_offset;  // of an apex from its seed
  double typical_width, max_width, min_snr, gain;
};

// Whether the frames before and after this one are far lower.
INLINE bool is_spike(Trace& trace, const u8* is_new_frame, int at, float base) {
  constexpr float MIN_NEIGHBOURS = 0.35f;  // both together; a Gaussian 1.3 frames wide has as much
  int before = at, after = at + 1;
  while (before > trace.first && !is_new_frame[before]) before--;
  while (after <= trace.last && !is_new_frame[after]) after++;
  const float early = before > trace.first ? trace.at(before - 1) - base : 0;
  const float late = after <= trace.last ? trace.at(after) - base : 0;
  return early + late < MIN_NEIGHBOURS * (trace.at(at) - base);
}

// Whether a broad stretch has a step on one side and goes on at about its own level on the other.
INLINE bool is_part_of_plateau(Trace& trace, const Elution& elution, float typical_width) {
  constexpr float MIN_WIDTH = 5;  // in typical widths
  constexpr float MIN_STEP = 0.4f;  // of the top, within a typical width; a Gaussian so broad rises by 0.28
  const int side = elution.lows[1] < elution.lows[0], outward = side ? 1 : -1;
  if (elution.fwhm <= MIN_WIDTH * typical_width || elution.lows[1 - side] <= 0.7f * elution.top) return false;
  if (elution.is_cut()) return false;  // the front of an overloaded peak is a step too
  const int edge = (int)MATH(rintf)(elution.halves[side]), reach = outward * (int)(typical_width / 2 + 0.5f);
  const int blur = blur_for(typical_width);
  return trace.smoothed(edge - reach, blur) - trace.smoothed(edge + reach, blur) > MIN_STEP * elution.top;
}

struct ChromatographicPeak {
  Elution elution;
  float snr, highest, area;
};

// `value(offset)` gives the trace, and `scratch` has room for twice its reach and one. `is_wanted(elution)` may turn a
// peak down before its noise is measured. The THREADS of a warp may share the filling of one trace.
template <int THREADS = 1, class Value, class Wanted>
INLINE bool find_peak(const TimeSearch& search, i64 row, float* scratch, Value value, Wanted is_wanted,
                      ChromatographicPeak& peak, int thread = 0) {
  constexpr int MIN_FRAMES = 3;  // in a row
  constexpr float MIN_UNBROKEN = 0.5f;  // in typical widths
  constexpr float MAX_CUT_WIDTH = 5, MIN_WIDE_CUT_RANGE = 20;  // in typical widths, and in times its lowest point
  constexpr float NOISE_AT_CUT_OFF = 0.5f;  // instruments drop points under about twice their noise
  const int reach = search.reach;
  const float typical = search.typical_width;
  const bool is_run_end[2] = {row - search.first_row <= reach, search.last_row - row <= reach};
  Trace trace{scratch + reach, is_run_end[0] ? (int)(search.first_row - row) : -reach,
              is_run_end[1] ? (int)(search.last_row - row) : reach, -1, true};
  Elution& elution = peak.elution;
  bool is_peak = false;
  // Most seeds are settled by a short trace, so it is lengthened only when need be.
  for (int wanted = (int)(2 * typical) + 8; trace.is_too_short; wanted *= 2) {
    if (THREADS > 1) sync_warp();
    for (int k = maximum(trace.first, -wanted) + thread; k <= minimum(trace.last, wanted); k += THREADS)
      if (maximum(k, -k) > trace.filled) trace.values[k] = value(k);
    if (THREADS > 1) sync_warp();
    trace.filled = wanted;
    trace.is_too_short = is_peak = false;
    if (!elution.delimit(trace, typical) || trace.is_too_short) continue;
    elution.measure(trace);
    if (elution.fwhm > search.max_width || elution.has_apex_in_valley() || !is_wanted(elution)) continue;
    int in_a_row = 0, frames = 0, bins_in_a_row = 0, bins = 0, core_frames = 0, highest_at = 0;
    float lowest = elution.top;
    bool has_top = false;  // m/z is measured on the points of the top
    peak.highest = peak.area = 0;
    for (int k = elution.ends[0]; k <= elution.ends[1]; k++) {
      const float counts = trace.at(k);
      const bool counts_once = counts > 0 && search.is_new_frame[row + k];
      in_a_row = counts > 0 ? in_a_row + counts_once : 0;
      frames = maximum(frames, in_a_row);
      bins_in_a_row = counts > 0 ? bins_in_a_row + 1 : 0;
      bins = maximum(bins, bins_in_a_row);
      core_frames += counts_once && k >= elution.halves[0] && k <= elution.halves[1];
      has_top |= counts > 0 && k > elution.halves[0] - 1 && k < elution.halves[1] + 1;
      lowest = counts > 0 ? minimum(lowest, counts) : lowest;
      if (counts > peak.highest) {
        peak.highest = counts;
        highest_at = k;
      }
      peak.area += counts;
    }
    if (frames < MIN_FRAMES || !has_top) continue;
    if (is_spike(trace, search.is_new_frame + row, highest_at, elution.base())) continue;
    // A wide, cut peak that is not far above its lowest point is a background that fades in or out.
    const bool is_wide_and_cut = elution.cut_level() > 0.7f * elution.top && elution.fwhm > MAX_CUT_WIDTH * typical;
    if (is_wide_and_cut && peak.highest < MIN_WIDE_CUT_RANGE * lowest) continue;
    if (is_part_of_plateau(trace, elution, typical)) continue;
    const float height = elution.prominence(is_run_end);
    // Where a trace has no points, its noise is hidden under the instrument's cut-off.
    const bool drops_out = elution.base() <= lowest / 2;
    const float min_noise = maximum(drops_out ? NOISE_AT_CUT_OFF * lowest : 0, elution.least_noise(search.gain));
    // A level background near the cut-off flickers through it.
    const float signal = height * (drops_out ? minimum(1.f, 0.3f + (peak.highest - lowest) / lowest) : 1) *
                         MATCHED_GAIN * MATH(sqrtf)((float)maximum(core_frames, 1));
    if (signal < search.min_snr * maximum(min_noise, elution.valley_noise(height))) continue;
    peak.snr = signal / elution.noise(trace, typical, height, min_noise);
    // Stray points line up by chance, but seldom for long.
    if (bins < MIN_UNBROKEN * typical) peak.snr /= 3;
    is_peak = peak.snr >= search.min_snr;
  }
  if (!is_peak) return false;
  peak.area = maximum(0.f, peak.area - elution.baseline() * (elution.ends[1] - elution.ends[0] + 1));
  elution.apex = maximum((float)-search.max_offset, minimum(elution.apex, (float)search.max_offset));
  return true;
}
