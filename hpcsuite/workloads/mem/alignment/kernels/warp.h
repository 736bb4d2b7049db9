// Some cells of an antidiagonal at once: those of a warp's threads on a GPU, and of a vector's lanes on a CPU.
// All the threads of a warp must wait, vote and reduce together. A thread loads and stores only cells that exist, but a
// vector runs past the last, so `load_cells` is told which lanes are inside.
#include "lanes.h"

using Cells = Lanes<i32>;

#if ON_GPU

constexpr int THREADS = 32, CELLS = 32, STEPS = 4;

// Declares some words of fast memory for each warp. A block has at most four.
#define WORDS_OF_WARP(name, count)          \
  __shared__ i32 name##_of_block[4][count]; \
  i32* name = held_in_register(name##_of_block[threadIdx.x / 32])

// Without the shuffle, the compiler derives the address from a slow special register at each use.
INLINE i32* held_in_register(i32* shared) {
  return (i32*)__cvta_shared_to_generic(__shfl_sync(~0u, (u32)__cvta_generic_to_shared(shared), 0));
}

INLINE int thread_in_warp() { return threadIdx.x % 32; }
INLINE Cells lane_numbers() { return 0; }
INLINE Cells load_cells(const i32* from) { return *from; }
INLINE Cells load_cells(const i32* from, bool is_inside, i32 outside) { return *from; }
INLINE void store_cells(i32* to, Cells cells) { *to = cells; }
INLINE void store_low_bytes(u8* to, Cells cells) { *to = cells; }
INLINE void wait_for_warp() { __syncwarp(); }
INLINE i64 from_first_thread(i64 value) { return __shfl_sync(~0u, value, 0); }
INLINE u64 fetch_add(u64* counter, u64 value) { return atomicAdd(counter, value); }

// How many threads from the first on say yes.
INLINE int leading_votes(bool vote) { return __clz(__brev(__ballot_sync(~0u, !vote))); }

INLINE i32 largest_cell(Cells cells) {
#if __CUDA_ARCH__ >= 800
  return __reduce_max_sync(~0u, cells);
#else
  UNROLL for (int mask = 1; mask < 32; mask *= 2) cells = max(cells, __shfl_xor_sync(~0u, cells, mask));
  return cells;
#endif
}

#else

constexpr int THREADS = 1, CELLS = LANES<i32>, STEPS = 1;

#define WORDS_OF_WARP(name, count) i32 name[count]

INLINE int thread_in_warp() { return 0; }
INLINE Cells load_cells(const i32* from) { return load_lanes(from); }
INLINE void store_cells(i32* to, Cells cells) { store_lanes(to, cells); }
INLINE void wait_for_warp() {}
INLINE i64 from_first_thread(i64 value) { return value; }
INLINE u64 fetch_add(u64* counter, u64 value) { return __atomic_fetch_add(counter, value, __ATOMIC_RELAXED); }
INLINE int leading_votes(bool vote) { return vote; }

template <class Mask> INLINE Cells load_cells(const i32* from, Mask is_inside, i32 outside) {
  return is_inside ? load_cells(from) : splat<Cells>(outside);
}

INLINE Cells lane_numbers() {
  Cells numbers{};
  UNROLL for (int k = 0; k < CELLS; k++) numbers[k] = k;
  return numbers;
}

INLINE void store_low_bytes(u8* to, Cells cells) {
  const auto bytes = __builtin_convertvector(cells, Vector<u8, CELLS>::type);
  __builtin_memcpy(to, &bytes, CELLS);
}

template <class V> INLINE i32 largest_cell(V cells) {
  if constexpr (sizeof cells == 8) {
    return maximum(cells[0], cells[1]);
  } else {
    typename Vector<i32, sizeof cells / 2>::type halves[2];
    __builtin_memcpy(halves, &cells, sizeof cells);
    return largest_cell(max_lanes(halves[0], halves[1]));
  }
}

#endif
