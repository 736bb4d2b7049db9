// The wave in a layer is  down exp(i kz (top - z)) + up exp(i kz (z - bottom)),  with Im kz >= 0.
// Each part is given where it enters the layer and only fades from there, so nothing overflows.
// The outermost layers have their one interface for both top and bottom.
//
// waves[slot][WAVE_FIELDS][pitch] holds kz, down and up, each as a row of real and a row of imaginary parts.
// A slot is a layer whose waves were asked for. Column pitch - 1 is the incident wave. Any other column is the wave
// of a beam that comes in from that pixel, which is the time reverse of the one that leaves.
#include "trigonometry.h"

constexpr int WAVE_FIELDS = 6, KZ = 0, DOWN = 2, UP = 4;

// The waves of graded_waves.cu are values[pitch / TILE][edge][2][TILE], so that a ray's edges lie close together.
constexpr int TILE = 16;

INLINE i64 first_edge(i64 column, i32 edge_count) { return column / TILE * edge_count * 2 * TILE + column % TILE; }
