// Marks the side lobes of very strong peaks: faint peaks close by in m/z that rise and fall with them.
// Further out, lobes are sidebands, which come in pairs. A peak there without a mirror image is an ion.
#include "block.h"

constexpr float MIN_RATIO = 50;  // measured on Orbitraps, whose lobes are at most 1.3% high
constexpr int CORE_CELLS = 2;
constexpr float MIN_MIRROR_SHARE = 0.15f;  // of the peak's own signal

// `candidates` has a peak's row and mass, the reach of all lobes and of unpaired ones in masses, and its FWHM in rows.
KERNEL(mark_side_lobes, const u64* points, const i64* starts, i64 rows, i64 first_mass, const i32* candidates,
       const float* heights, u8* is_side_lobe) {
  const Point* list = (const Point*)points;
  auto mass_at = [&](i64 k) { return (int)(u16)(list[k].mass - first_mass); };
  auto first_from = [&](i64 row, int first) {
    i64 low = starts[row];
    for (i64 high = starts[row + 1]; low < high;) {
      const i64 middle = (low + high) / 2;
      if (mass_at(middle) < first) low = middle + 1;
      else high = middle;
    }
    return low;
  };
  auto highest = [&](i64 row, int mass, int reach) {
    float best = 0;
    for (i64 k = first_from(row, mass - reach); k < starts[row + 1] && mass_at(k) <= mass + reach; k++)
      best = maximum(best, list[k].count);
    return best;
  };
  FOR_EACH(i) {
    const int row = candidates[5 * i], mass = candidates[5 * i + 1], reach = candidates[5 * i + 2];
    const int near = candidates[5 * i + 3], width = candidates[5 * i + 4];
    auto coelutes = [&](int parent, float bottom) {
      float top = 0;
      int top_offset = 0;
      for (int offset = maximum(-2 * width, -row); offset <= minimum<i64>(2 * width, rows - 1 - row); offset++) {
        const float count = highest(row + offset, parent, CORE_CELLS);
        bottom = minimum(bottom, count);
        if (count > top) {
          top = count;
          top_offset = offset;
        }
      }
      return maximum(top_offset, -top_offset) <= 0.75f * width && bottom < top / 2;
    };
    auto has_mirror_image = [&](int parent, int distance) {
      float own = 0, mirrored = 0;
      for (int at = maximum(row - width / 2, 0); at <= minimum<i64>(row + width / 2, rows - 1); at++) {
        own += highest(at, mass, CORE_CELLS);
        mirrored += highest(at, 2 * parent - mass, CORE_CELLS + distance / 10);
      }
      return mirrored >= MIN_MIRROR_SHARE * own;
    };
    bool found = false;
    for (i64 k = first_from(row, mass - reach); !found && k < starts[row + 1] && mass_at(k) <= mass + reach; k++) {
      const int parent = mass_at(k), distance = maximum(parent - mass, mass - parent);
      if (list[k].count < MIN_RATIO * heights[i] || list[k].count < highest(row, parent, CORE_CELLS)) continue;
      found = (distance <= near || has_mirror_image(parent, distance)) && coelutes(parent, list[k].count);
    }
    is_side_lobe[i] = found;
  }
}
