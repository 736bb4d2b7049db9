// Working memory that one thread keeps from pair to pair.
#include "portable.h"

template <class T> class Buffer {
 public:
  Buffer() = default;
  Buffer(const Buffer&) = delete;
  ~Buffer() { __builtin_free(room); }

  // The contents are lost when it grows. False if there is no memory.
  bool reserve(i64 count) {
    if (count <= capacity) return true;
    __builtin_free(room);
    room = __builtin_malloc(count * sizeof(T) + VECTOR_BYTES);
    items = (T*)(((u64)room + VECTOR_BYTES - 1) / VECTOR_BYTES * VECTOR_BYTES);
    capacity = room ? count : 0;
    return room;
  }

  operator T*() const { return items; }

 private:
  void* room = nullptr;
  T* items = nullptr;
  i64 capacity = 0;
};
