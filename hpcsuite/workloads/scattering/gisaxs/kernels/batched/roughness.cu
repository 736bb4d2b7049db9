// Diffuse scattering by rough interfaces, for many candidates at once. Each order is the product of a sum over the
// pairs of interfaces, which depends on the level alone, and of a spectrum in Q. profiles.cu explains the arrays.
#include "../logarithm.h"
#include "../roughness_orders.h"

// Interfaces that share their spectra. Those are a blend of a table and the next one, which differ in `hurst`.
struct Kind { double begin, end, table, share, log_length; };

constexpr int LAYER_FIELDS = 6;

// strengths[candidate][kind][block][BLOCK][pitch] gets the sums over the pairs, or 0 for orders that are not needed.
// If GRADED, each candidate has `values` at `edge_count` edges, and `nodes` for `room` slots, as in GradedWaves.
KERNEL(sum_pairs, const double* members, i32 member_count, const double* kinds, i32 kind_count, const double* blocks,
       i32 block_count, const double* layers, i32 room, const double* wavenumbers, const double* waves, i64 pitch,
       const double* values, i32 edge_count, const i32* nodes, const double* weights, i32 node_count,
       double* strengths) {
  FOR_EACH(item) {
    const i64 number = item / (pitch / L), column = item % (pitch / L) * L, candidate = number / kind_count;
    const Kind& kind = ((const Kind*)kinds)[number];
    const Member* own = (const Member*)members + candidate * member_count;
    const double to_sld = wavenumbers[candidate] * wavenumbers[candidate] / (4 * PI);
    auto sld = [&](i64 slot) {
      return *(const Complex<double>*)(layers + (candidate * room + slot) * LAYER_FIELDS) * to_sld;
    };
    Values largest{};
    for (i32 b = 0; b < block_count; b++) {
      const Block& block = ((const Block*)blocks)[b];
      const auto is_needed = reaches(largest, block);
      Values pairs[BLOCK] = {};
      const GradedWaves graded{values + candidate * edge_count * 2 * pitch, nodes + candidate * room * node_count,
                               weights + (i64)b * node_count * BLOCK, edge_count, node_count};
      if (!all_lanes(!is_needed))
        add_pairs(own + (i32)kind.begin, own + (i32)kind.end, block, graded,
                  waves + candidate * room * WAVE_FIELDS * pitch, pitch, column, sld, largest, pairs);
      double* to = strengths + (number * block_count + b) * BLOCK * pitch + column;
      UNROLL for (int n = 0; n < BLOCK; n++) store_lanes(to + n * pitch, is_needed ? pairs[n] : Values{});
    }
  }
}

// The rays and the counts are those of sections.cu, and `spectra` those of roughness_orders.cu.
KERNEL(add_roughness, const double* kinds, i32 kind_count, i32 block_count, const double* strengths, i64 pitch,
       const double* spectra, i32 spectrum_columns, double first_log_q, double log_q_step, const double* rays,
       i64 ray_stride, u32 rows, u32 width, u32 run, u32 columns, double* counts, i64 count_stride) {
  const u32 vectors = width / L, runs = (width + run - 1) / run;
  const i64 block_size = (i64)spectrum_columns * BLOCK;
  FOR_EACH(item) {
    const u32 candidate = (u32)item / vectors / rows, row = (u32)item / vectors % rows;
    const u32 column = (u32)item % vectors * L;
    const double* ray = rays + candidate * ray_stride + (i64)row * width + column;
    const Values x = load_lanes(ray), y = load_lanes(ray + (i64)rows * width);
    const Values factor = load_lanes(ray + 2 * (i64)rows * width);
    if (all_lanes(factor == 0)) continue;
    const Values log_q = logarithm(x * x + y * y + 1e-300) / 2;
    Values result{};
    for (i64 number = (i64)candidate * kind_count; number < (i64)(candidate + 1) * kind_count; number++) {
      const Kind& kind = ((const Kind*)kinds)[number];
      const Values place = (log_q + (kind.log_length - first_log_q)) * (1 / log_q_step);
      for (i32 b = 0; b < block_count; b++) {
        const double* level = strengths + (number * block_count + b) * BLOCK * pitch + row * runs + column / run;
        if (level[0] == 0 && level[pitch] == 0) continue;
        const double* table = spectra + ((i64)kind.table * block_count + b) * block_size;
        Values lower[BLOCK] = {}, upper[BLOCK] = {};
        interpolate(table, spectrum_columns, place, lower);
        if (kind.share > 0) interpolate(table + block_count * block_size, spectrum_columns, place, upper);
        UNROLL for (int n = 0; n < BLOCK; n++)
          result += exponential(lower[n] + (upper[n] - lower[n]) * kind.share + 2 * kind.log_length) * level[n * pitch];
      }
    }
    result = max_lanes(result, Values{}) * factor;
    double* to = counts + candidate * count_stride + (i64)row * columns + column;
    UNROLL for (int k = 0; k < L; k++)
      if (column + k < columns) to[k] += lane(result, k);
  }
}
