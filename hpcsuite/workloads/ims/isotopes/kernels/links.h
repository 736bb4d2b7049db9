// What linking finds out about a peak. A feature is an envelope, or a peak in none, and its anchor is its highest peak.
#include "spots.h"

constexpr double ISOTOPE_STEP = 1.0026;  // in daltons

// There is one for each row, and all zeros mean a peak that is in no envelope and no group.
struct Links {
  double mz;  // of the envelope's monoisotope
  float abundance;
  i32 anchor, lightest;  // rows
  i32 group;  // the row of the anchor of the group's main feature
  u8 charge, isotopes;  // of the envelope
  u8 top;  // the anchor's extra neutrons
  u8 adduct;  // 1 more than an index into `Adducts`, or 0
  u8 has_ammonia_partner[2];  // a heavier one, and a lighter; either shows a charge of 1
  signed char outvoted_by;  // the isotopes by which the charge states together put a protein's monoisotope higher
  u8 padding;

  INLINE i64 anchor_of(i64 row) const { return charge ? anchor : row; }
};

INLINE void atomic_max(u64* target, u64 value) {
#if ON_GPU
  atomicMax(target, value);
#else
  u64 seen = __atomic_load_n(target, __ATOMIC_RELAXED);
  while (seen < value &&
         !__atomic_compare_exchange_n(target, &seen, value, true, __ATOMIC_RELAXED, __ATOMIC_RELAXED)) {}
#endif
}
