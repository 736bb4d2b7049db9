// The table of waves.h for one stack, and a block of rays.
#include "parratt.h"

// Unless the stack `transmits`, a ray below the horizon has no waves.
KERNEL(find_waves, const double* layers, i32 layer_count, i32 slot_count, double k, const double* sines, i64 pitch,
       i32 transmits, i32 reflects, double* waves) {
  FOR_EACH(item) {
    V sine = load_lanes(sines + item * L);
    double* first = waves + item * L;
    bool repeats = false;
#if !ON_GPU
    // Along a row of an angular detector, the waves stay the same.
    repeats = item > span.begin && all_lanes(sine == load_lanes(sines + (item - 1) * L));
#endif
    for (i64 row = 0; row < slot_count * WAVE_FIELDS; row++)
      store_lanes(first + row * pitch, repeats ? load_changing_lanes(first + row * pitch - L) : V{});
    KEEP_ROLLED for (int from_below = 0; !repeats && from_below <= transmits; from_below++) {
      auto wanted = from_below ? sine < 0 : sine >= 0;
      if (!all_lanes(!wanted))
        solve((const Layer*)layers, layer_count, slot_count, from_below, reflects, k, sine, wanted, {first, pitch});
    }
  }
}

// Turns the incident wave, the exit waves or both into their derivatives along z. An item is a slot and a ray.
KERNEL(differentiate, i64 pitch, i32 incident, i32 leaving, double* waves) {
  FOR_EACH(item) {
    const i64 ray = item % pitch;
    if (!(ray == pitch - 1 ? incident : leaving)) continue;
    double* first = waves + item / pitch * WAVE_FIELDS * pitch + ray;
    auto get = [&](int field) { return Complex<double>{first[field * pitch], first[(field + 1) * pitch]}; };
    for (int field = DOWN; field <= UP; field += UP - DOWN) {
      const Complex<double> slope = get(field) * get(KZ) * Complex<double>{0, field == UP ? 1.0 : -1.0};
      first[field * pitch] = slope.re;
      first[(field + 1) * pitch] = slope.im;
    }
  }
}
