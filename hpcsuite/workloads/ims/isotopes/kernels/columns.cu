// Makes the result's columns from the linked peaks. Rows count from the start of the halo.
#include "adducts.h"

constexpr float GAUSSIAN_AREA = 1.0645f;  // over its height times its FWHM

// Writes one row of a block of LINKED_ROWS in peaks.py, a column at a time.
struct RowWriter {
  u8* column;
  i64 rows, row;
  template <class T> INLINE void put(T value) {
    ((T*)column)[row] = value;
    column += rows * sizeof(T);
  }
};

INLINE void put_3d(RowWriter out, Peak peak, Scales scales, float intensity, i32 envelope, i32 feature, u8 charge) {
  out.put(scales.value(TIME, peak.position(TIME)));
  out.put(scales.value(MZ, peak.position(MZ)));
  out.put(intensity);
  out.put(peak.area());
  out.put(scales.integral(peak));
  for (int axis = TIME; axis <= MZ; axis++) {
    out.put((float)scales.span(axis, peak.position(axis), peak.measure(axis, FWHM)));
    for (int which = START; which <= FALL; which++) out.put((float)scales.value(axis, peak.position(axis, which)));
    out.put(peak.measure(axis, SNR));
  }
  out.put(envelope);
  out.put(feature);
  out.put(charge);
  out.put((u8)(peak.axes > DRIFT));
  out.put((u8)scales.is_cut(peak));
}

// The rows that the 3D peaks get once the orphans' projections are among them. `orphans` holds running sums.
KERNEL(merged_rows, const u64* keys3, const u64* keys4, i64 count4, const u32* orphans, i32* merged) {
  FOR_EACH(row) merged[row] = (i32)(row + orphans[first_at_least(keys4, 0, count4, keys3[row])]);
}

// Sets anchors[row + 1] to whether the row is a feature's anchor. The running sums then number the features.
KERNEL(mark_anchors, const u8* links, u32* anchors) {
  FOR_EACH(row) anchors[row + 1] = ((const Links*)links)[row].anchor_of(row) == row;
}

// The rest write the rows from `first` on. `origin` is the merged row with which the block of peaks3d starts.
KERNEL(write_3d, const i32* words, const u32* order, const double* scale_table, i64 first, i32 has_drift,
       const u8* links, const u32* anchors, const i32* merged, i64 origin, i64 rows3, u8* block3) {
  const Peaks peaks{words, 2, order};
  FOR_EACH(i) {
    const i64 row = first + i;
    const Links own = has_drift ? Links{} : ((const Links*)links)[row];
    const i32 envelope = own.charge ? (i32)(own.lightest - first) : 0;
    const i32 feature = has_drift ? 0 : (i32)(anchors[own.anchor_of(row)] - anchors[first]);
    put_3d({block3, rows3, merged[row] - origin}, peaks[row], Scales{scale_table}, peaks[row].intensity(), envelope,
           feature, own.charge);
  }
}

KERNEL(write_4d, const i32* words, const u32* order, const double* scale_table, i64 first, const u8* links,
       const u32* anchors, const i32* merged, i64 origin, i64 rows3, u8* block3, const u64* keys3, i64 count3,
       const u64* keys4, const i32* parents, const u32* orphans, i64 rows4, u8* block4) {
  const Peaks peaks{words, 3, order};
  const Scales scales{scale_table};
  FOR_EACH(i) {
    const i64 row = first + i;
    const Peak peak = peaks[row];
    const bool is_orphan = parents[row] < 0;
    const i64 parent = is_orphan ? orphans[row] + first_at_least(keys3, 0, count3, keys4[row]) : merged[parents[row]];
    if (is_orphan) {
      const float summed = peak.intensity() * maximum(1.f, GAUSSIAN_AREA * peak.measure(DRIFT, FWHM));
      put_3d({block3, rows3, parent - origin}, peak, scales, summed, 0, 0, 0);
    }
    RowWriter out{block4, rows4, i};
    for (int axis = TIME; axis <= DRIFT; axis++) out.put(scales.value(axis, peak.position(axis)));
    out.put(peak.intensity());
    out.put(peak.area());
    out.put(scales.integral(peak));
    for (int axis = TIME; axis <= DRIFT; axis++)
      out.put((float)scales.span(axis, peak.position(axis), peak.measure(axis, FWHM)));
    out.put((i32)(parent - origin));
    const Links own = ((const Links*)links)[row];
    out.put(own.charge ? (i32)(own.lightest - first) : 0);
    out.put((i32)(anchors[own.anchor_of(row)] - anchors[first]));
    out.put(own.charge);
    out.put((u8)scales.is_cut(peak));
  }
}

// The ions of a group share the monoisotope on which they have voted, unless an ion has a peak below it.
INLINE double agreed_mz(const Links& own, const Links& main, Adducts adducts, double lightest_mz) {
  if (!main.charge) return own.mz;
  const Adduct adduct = adducts[own.adduct - 1];
  const double gap = adducts[main.adduct - 1].neutral_mass(main.mz) - adduct.neutral_mass(own.mz);
  const double step = ISOTOPE_STEP / own.charge;
  const double mz = own.mz + (MATH(rint)(gap / ISOTOPE_STEP) + main.outvoted_by) * step;
  return mz < lightest_mz + step / 2 ? mz : own.mz;
}

KERNEL(write_features, const i32* words, i32 axes, const u32* order, const double* scale_table, i64 first,
       const u8* links, const u32* anchors, const double* adduct_table, i32 first_undecided, double unknown, i64 rows,
       u8* block) {
  const Peaks peaks{words, axes, order};
  const Scales scales{scale_table};
  const Adducts adducts{adduct_table};
  FOR_EACH(i) {
    const i64 row = first + i;
    const Links own = ((const Links*)links)[row];
    if (own.anchor_of(row) != row) continue;
    const Peak peak = peaks[row];
    double mz = own.charge ? own.mz : scales.value(MZ, peak.position(MZ));
    if (own.charge && own.adduct) {
      const double lightest_mz = scales.value(MZ, peaks[own.lightest].position(MZ));
      mz = agreed_mz(own, ((const Links*)links)[own.group], adducts, lightest_mz);
    }
    const bool is_undecided = own.has_ammonia_partner[0] || own.has_ammonia_partner[1];
    // A feature in no group is taken for the charge state that its envelope or its partner shows.
    const int form = own.adduct ? own.adduct : own.charge ? own.charge : is_undecided;
    const Adduct adduct = form ? adducts[form - 1] : Adduct{};
    RowWriter out{block, rows, anchors[row] - anchors[first]};
    out.put(scales.value(TIME, peak.position(TIME)));
    out.put(mz);
    out.put(axes > DRIFT ? scales.value(DRIFT, peak.position(DRIFT)) : unknown);
    out.put(form ? adduct.neutral_mass(mz) : unknown);
    out.put(peak.intensity());
    out.put(own.charge ? own.abundance : scales.integral(peak));
    for (int which = START; which <= STOP; which++) out.put((float)scales.value(TIME, peak.position(TIME, which)));
    for (int axis = TIME; axis <= DRIFT; axis++)
      out.put((float)(axis < axes ? scales.span(axis, peak.position(axis), peak.measure(axis, FWHM)) : unknown));
    out.put((i32)((own.charge ? own.lightest : row) - first));
    out.put(own.adduct ? (i32)(anchors[own.group] - anchors[first]) : 0);
    out.put((u8)adduct.charge);
    out.put((u8)(own.charge ? own.isotopes : 1));
    out.put((u8)(own.adduct ? adduct.code : is_undecided ? first_undecided + own.has_ammonia_partner[1] : 0));
    out.put((u8)scales.is_cut(peak));
  }
}
