// Lanes<T> is one T on a GPU and a SIMD vector of T on a CPU, where a plain loop would stay scalar.
// Arithmetic, comparisons and `mask ? a : b` work on both.
#include "portable.h"

#if ON_GPU

template <class T> using Lanes = T;
template <class T> INLINE T lane(T lanes, int) { return lanes; }
template <class T> INLINE void set_lane(T& lanes, int, T value) { lanes = value; }
template <class T> INLINE T load_lanes(const T* from) { return __ldg(from); }
template <class T> INLINE T load_changing_lanes(const T* from) { return *from; }  // what this kernel may have written
template <class T> INLINE void store_lanes(T* to, T lanes) { *to = lanes; }
template <class T> INLINE T sum_of_lanes(T lanes) { return lanes; }
template <class V> INLINE V least_lanes(V a, V b) { return min(a, b); }
template <class V> INLINE V most_lanes(V a, V b) { return max(a, b); }
INLINE bool all_lanes(bool mask) { return mask; }

#else

template <class T, int BYTES> struct Vector { typedef T type __attribute__((vector_size(BYTES))); };
template <class T> using Lanes = typename Vector<T, VECTOR_BYTES>::type;

template <class V> INLINE auto lane(V lanes, int index) { return lanes[index]; }
INLINE float lane(float value, int) { return value; }
INLINE double lane(double value, int) { return value; }

template <class V, class T> INLINE void set_lane(V& lanes, int index, T value) { lanes[index] = value; }
template <class T> INLINE void set_lane(T& lanes, int, T value) { lanes = value; }

template <class T> INLINE Lanes<T> load_lanes(const T* from) {
  Lanes<T> lanes;
  __builtin_memcpy(&lanes, from, sizeof lanes);
  return lanes;
}

template <class T> INLINE Lanes<T> load_changing_lanes(const T* from) { return load_lanes(from); }

template <class T> INLINE void store_lanes(T* to, Lanes<T> lanes) { __builtin_memcpy(to, &lanes, sizeof lanes); }

template <class V> INLINE auto sum_of_lanes(V lanes) {
  using T = decltype(lane(lanes, 0));
  if constexpr (sizeof(V) == 2 * sizeof(T)) {
    return lanes[0] + lanes[1];
  } else {
    typename Vector<T, sizeof(V) / 2>::type halves[2];
    __builtin_memcpy(halves, &lanes, sizeof lanes);
    return sum_of_lanes(halves[0] + halves[1]);
  }
}

template <class V> INLINE V least_lanes(V a, V b) { return a < b ? a : b; }
template <class V> INLINE V most_lanes(V a, V b) { return a > b ? a : b; }

template <class Mask> INLINE bool all_lanes(Mask mask) {
  if constexpr (sizeof mask == 16) {
    u64 halves[2];
    __builtin_memcpy(halves, &mask, sizeof mask);
    return (halves[0] & halves[1]) == ~0ull;
  } else {
    typename Vector<u64, sizeof mask / 2>::type halves[2];
    __builtin_memcpy(halves, &mask, sizeof mask);
    return all_lanes(halves[0] & halves[1]);
  }
}

#endif

template <class V> using Element = decltype(lane(V{}, 0));
template <class T> constexpr int LANES = sizeof(Lanes<T>) / sizeof(T);

// Subtracting zero, unlike adding it, changes no number, so the compiler drops it.
template <class V> INLINE V splat(Element<V> value) { return value - V{}; }
