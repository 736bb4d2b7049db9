// Groups the features that are ions of one molecule. Each feature takes itself for the main ion, looks for the others
// and claims them. A feature joins the best group that claims it, unless a better one claims that group's main ion.
#include "adducts.h"

constexpr double MIN_MASS_WITH_TIES = 1200;  // from here on, two ions of a molecule may differ in their highest isotope
constexpr double MIN_MASS_WITH_SLIPS = 5000;  // and from here on by one in their fitted monoisotope
constexpr double MIN_MASS_WITH_TWO_SLIPS = 15000;
constexpr double GROUP_REACH = 0.3;  // in the main ion's FWHMs
constexpr double CROWD_REACH = 50;  // in Th; the features so near to a partner tell how easily chance gives one
constexpr double MASS_UNIT = 1.0005, DEFECT_SHARE = 0.2;  // masses cluster, so only those of a like mass defect count
constexpr double MAX_CHANCE = 1.5e-4;

struct Molecule {
  const Neighbours& near;
  Links* links;
  Adducts adducts;
  int form;  // of the main ion

  INLINE const Links& own() const { return links[near.centre.row]; }
  INLINE double mz_of(const Spot& spot) const { return links[spot.row].charge ? links[spot.row].mz : spot.mz; }
  INLINE bool is_anchor(const Spot& spot) const { return links[spot.row].anchor_of(spot.row) == spot.row; }

  // The chance that a feature like this partner lies as near in m/z and time for no reason.
  INLINE double chance_of(const Spot& partner, double nearness) const {
    const int charge = links[partner.row].charge;
    int crowd = 0;
    near.visit(partner.mz - CROWD_REACH, partner.mz + CROWD_REACH, [&](i64, const Spot& other) {
      if (2 * other.intensity < partner.intensity || other.row == partner.row) return;
      const double units = (other.mz - partner.mz) * maximum(charge, 1) / MASS_UNIT;
      if (MATH(fabs)(units - MATH(rint)(units)) > DEFECT_SHARE / 2 || !is_anchor(other)) return;
      crowd += !charge || links[other.row].charge == charge;
    });
    return (1 + crowd / DEFECT_SHARE) * nearness / CROWD_REACH * (charge || own().charge ? 1 : 4);
  }

  // Returns the row of the feature that is this molecule, or one heavier by `shift`, in another form, or -1.
  CALLED_ON_GPU i64 find(int other_form, double shift = 0) const {
    const Adduct adduct = adducts[other_form];
    const double mass = adducts[form].neutral_mass(mz_of(near.centre)) + shift, mz = adduct.mz_of(mass);
    const double step = ISOTOPE_STEP / adduct.charge, top = mz + own().top * step;
    const bool may_tie = own().top || mass * adduct.molecules >= MIN_MASS_WITH_TIES;
    const double reach = (may_tie ? 2.5 * step : 0) + 2 * near.centre.tolerance() * maximum(1.0, mz / near.centre.mz);
    u64 best = ~0ull;
    Spot partner{};
    double nearness = 0;
    near.visit(top - reach, top + reach, [&](i64, const Spot& other) {
      const int charge = links[other.row].charge;
      if (other.row == near.centre.row || !is_anchor(other)) return;
      if (charge ? charge != adduct.charge : own().top || (adduct.charge > 1 && !own().charge)) return;
      double error = MATH(fabs)(mz_of(other) - mz);
      if (mass >= MIN_MASS_WITH_SLIPS) error = minimum(error, MATH(fabs)(error - step));
      if (mass >= MIN_MASS_WITH_TWO_SLIPS) error = minimum(error, MATH(fabs)(error - step));
      if (error > other.tolerance()) return;
      const double delay = MATH(fabs)(other.time - near.centre.time) / near.reach;
      const double box = maximum(error, other.tolerance() / 4) * maximum(delay, 1 / 3.0);
      const u64 rank = (u64)((error / other.tolerance() + delay) * 1024) << 32 | other.row;
      if (rank >= best) return;
      best = rank;
      partner = other;
      nearness = box;
    });
    return best != ~0ull && chance_of(partner, nearness) <= MAX_CHANCE ? (i64)partner.row : -1;
  }

  // Two ions that differ by ammonia are [M+H]+ and [M+NH4]+, or [M+H-NH3]+ and [M+H]+ of a heavier molecule. This
  // reading needs more ions of the whole molecule than the other has. A loss of water fits both.
  INLINE bool has_more_support(int ambiguous_form) const {
    const double shift = adducts[ambiguous_form].added - adducts[0].added;
    int lead = 0;
    for (int k = 1; k < adducts.count(); k = maximum(k + 1, MAX_CHARGE))
      if (adducts[k].added > 0 && !adducts[k].is_ambiguous) lead += (find(k) >= 0) - (find(k, shift) >= 0);
    return lead > 0;
  }

  // Calls `found` with the row and the form of each partner, and marks the pairs that differ by ammonia.
  template <class Found> INLINE void visit_partners(Found found) const {
    const auto look_for = [&](int other_form) {
      const i64 row = find(other_form);
      if (row < 0) return false;
      if (adducts[other_form].is_ambiguous) {
        const bool is_heavier = adducts[other_form].added < adducts[form].added;
        links[near.centre.row].has_ammonia_partner[is_heavier] = 1;  // all items write the same
        links[row].has_ammonia_partner[!is_heavier] = 1;
        if (!has_more_support(other_form)) return false;
      }
      found(row, other_form);
      return true;
    };
    // The search for charge states ends after so many misses in a row. A protein has many states.
    const int most_missed = 2 + (int)(near.centre.mz * adducts[form].charge / 3000);
    for (int direction = -1; form < MAX_CHARGE && direction <= 1; direction += 2) {
      int missed = 0;
      for (int k = form + direction; 0 <= k && k < MAX_CHARGE && missed < most_missed; k += direction)
        missed = look_for(k) ? 0 : missed + 1;
    }
    if (adducts[form].charge > 1) return;
    for (int k = maximum(form + 1, MAX_CHARGE); k < adducts.count(); k++)
      if (form == 0 || adducts[k].is_attached()) look_for(k);
  }
};

// The highest claim wins: that of the largest group, then the highest main ion, then the earliest row. Its last byte
// is the form that the claimed feature would have.
KERNEL(propose_groups, const u64* keys, const u8* spots, i64 count, double band_height, i64 first_band,
       double max_reach, u8* links, const double* adduct_table, u64* claims) {
  const Index index{keys, (const Spot*)spots, count, {band_height, first_band}};
  const Adducts adducts{adduct_table};
  FOR_EACH(i) {
    const Spot main = index.spots[i];
    const Links& own = ((const Links*)links)[main.row];
    if (own.anchor_of(main.row) != main.row) continue;
    const Neighbours near(index, main, minimum(GROUP_REACH * main.time_width, max_reach));
    // A molecule that takes no proton is led by another adduct.
    int best_form = 0, most = 0;
    for (int form = maximum(own.charge - 1, 0); form < adducts.count(); form = maximum(form + 1, MAX_CHARGE)) {
      if (form >= MAX_CHARGE && (own.charge > 1 || !adducts[form].may_lead)) break;
      int partners = 0;
      Molecule{near, (Links*)links, adducts, form}.visit_partners([&](i64, int) { partners++; });
      if (partners <= most) continue;
      most = partners;
      best_form = form;
    }
    if (!most) continue;
    const u64 rank = (u64)most << 17 | bits_of(main.intensity) >> 14;
    const u64 claim = rank << 40 | (u64)(0xffffffffu - main.row) << 8;
    atomic_max(claims + main.row, claim | best_form);
    // Noise shifts each charge state's fit on its own, so their mean is far surer. Long envelopes count for more.
    const double mass = adducts[best_form].neutral_mass(own.mz);
    int slips = 0, weights = own.isotopes;
    Molecule{near, (Links*)links, adducts, best_form}.visit_partners([&](i64 row, int form) {
      atomic_max(claims + row, claim | form);
      const Links& other = ((const Links*)links)[row];
      if (!own.charge || !other.charge) return;
      slips += other.isotopes * (int)MATH(rint)((adducts[form].neutral_mass(other.mz) - mass) / ISOTOPE_STEP);
      weights += other.isotopes;
    });
    if (slips) ((Links*)links)[main.row].outvoted_by = (signed char)MATH(rint)((double)slips / weights);
  }
}

// Items are rows. All partners write the same to their main ion.
KERNEL(accept_groups, const u64* claims, u8* links) {
  FOR_EACH(row) {
    const i64 main = 0xffffffffu - (u32)(claims[row] >> 8);
    if (!claims[row] || main == row || claims[main] >> 8 != claims[row] >> 8) continue;
    for (int k = 0; k < 2; k++) {
      const i64 member = k ? main : row;
      ((Links*)links)[member].adduct = (u8)claims[member] + 1;
      ((Links*)links)[member].group = (i32)main;
    }
  }
}
