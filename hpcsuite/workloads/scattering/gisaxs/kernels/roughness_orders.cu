// Diffuse scattering by the rough interfaces of one sample, for a block of rays.
#include "roughness_orders.h"

// An item is LANES<double> rays. `spectra` is [table][block][column][BLOCK], the logarithm of each order's weighted
// spectrum. `values`, `nodes` and `weights` are those of GradedWaves, and are read only if GRADED.
KERNEL(add_orders, const double* q, i64 pitch, const double* waves, const Complex<double>* slds,
       const double* members, const double* sums, i32 sum_count, const double* blocks, i32 block_count,
       const double* spectra, i32 columns, double first_log_q, double log_q_step, const double* values,
       i32 edge_count, const i32* nodes, const double* weights, i32 node_count, double* total) {
  FOR_EACH(i) {
    i64 column = i * L;
    Values q_squared = squared_modulus(load_lanes(q + column)) + squared_modulus(load_lanes(q + pitch + column));
    Values log_q{}, result{};
    UNROLL for (int k = 0; k < L; k++) set_lane(log_q, k, 0.5 * MATH(log)(lane(q_squared, k) + 1e-300));
    for (i32 s = 0; s < sum_count; s++) {
      const Sum& sum = ((const Sum*)sums)[s];
      Values place = (log_q + (MATH(log)(sum.lateral_correlation) - first_log_q)) * (1 / log_q_step);
      Values largest{};  // of |sigma q_z|^2
      for (i32 b = 0; b < block_count; b++) {
        const Block& block = ((const Block*)blocks)[b];
        auto is_needed = reaches(largest, block);
        if (all_lanes(!is_needed)) continue;

        // 1. Sum over the pairs of interfaces.
        Values pairs[BLOCK] = {};
        const Member* listed = (const Member*)members;
        auto sld = [&](i64 slot) { return slds[slot]; };
        const GradedWaves graded{values, nodes, weights + (i64)b * node_count * BLOCK, edge_count, node_count};
        add_pairs(listed + (i32)sum.begin, listed + (i32)sum.end, block, graded, waves, pitch, column, sld, largest,
                  pairs);

        // 2. Weigh each order with its spectrum. A ray's result does not depend on what its neighbours need.
        Values logarithms[BLOCK] = {};
        interpolate(spectra + ((i64)sum.table * block_count + b) * columns * BLOCK, columns, place, logarithms);
        UNROLL for (int n = 0; n < BLOCK; n++) result += is_needed ? pairs[n] * exponential(logarithms[n]) : Values{};
      }
    }
    store_lanes(total + column, load_changing_lanes(total + column) + max_lanes(result, Values{}));
  }
}
