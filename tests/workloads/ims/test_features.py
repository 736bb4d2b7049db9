"""Envelopes and adducts of molecules whose masses and isotope patterns pyOpenMS computes."""

from dataclasses import replace
from itertools import product

import numpy as np
import pyopenms
import pytest

from hpcsuite.workloads.ims.axes import Axis
from hpcsuite.workloads.ims.isotopes.adducts import ADDUCTS, adduct_table
from hpcsuite.workloads.ims.isotopes.linker import link_halo
from hpcsuite.workloads.ims.peaks import DETECTED_ROWS, PEAKS_3D
from hpcsuite.workloads.ims.settings import VaryingWidth
from tests.workloads.ims.linking_rig import NO_4D, STEP, TIME_WIDTH, Rig, columns_of, linked, made_up_stream
from tests.workloads.ims.runs import detect

ELECTRON = 0.000548579909
MZ = Axis(power=0.5, cells=(0.0, 2e6), values=(50.0, 3000.0))
WIDTH = TIME_WIDTH / STEP
PEAK = np.dtype([(name, "f8") for name in ("mz", "height", "time", "width")])  # the last two in time bins
RESIDUES = "AAACDDEEFGGHIKKLLLMNPPQRSSTTVVWY"


def stream(ppm=5, time_bins=400, is_negative=False):
    """A stream with this tolerance in m/z."""
    made = made_up_stream(unit="", time_bins=time_bins)
    channel = replace(made.stream.channel, is_negative=is_negative)
    at = np.geomspace(50, 3000, 12)
    widths = replace(made.settings.widths, mz=VaryingWidth(at=tuple(at), fwhm=tuple(2e-6 * ppm * at)))
    own = replace(made.stream, channel=channel, mz=MZ, masses=range(2_000_000))
    return replace(made, stream=own, settings=replace(made.settings, widths=widths, centroids=True))


def mz_of(formula, charge=1):
    return (pyopenms.EmpiricalFormula(formula).getMonoWeight() - charge * ELECTRON) / abs(charge)


def ion(formula, charge=1, height=1e6, time=200.0, width=WIDTH, least=0.02):
    """The isotopes of an ion with this formula that reach a share of the highest. Fine structure is not resolved."""
    generator = pyopenms.FineIsotopePatternGenerator(1e-3, True, False)
    lines = pyopenms.EmpiricalFormula(formula).getIsotopeDistribution(generator).getContainer()
    masses, shares = np.array([(line.getMZ(), line.getIntensity()) for line in lines]).T
    isotope = np.rint((masses - masses.min()) / 1.0025).astype(int)
    heights = np.bincount(isotope, shares)
    kept = heights >= least * heights.max()
    peaks = np.zeros(kept.sum(), PEAK)
    peaks["mz"] = (np.bincount(isotope, shares * masses)[kept] / heights[kept] - charge * ELECTRON) / abs(charge)
    peaks["height"], peaks["time"], peaks["width"] = height * heights[kept] / heights.max(), time, width
    return peaks


def protonated(sequence, charge):
    return f"{pyopenms.AASequence.fromString(sequence).getFormula().toString()}H{charge}"


def random_sequence(random, length):
    return "".join(random.choice(list(RESIDUES), length))


def with_noise(random, peaks, ppm=1.0, spread=0.08):
    noisy, weakness = peaks.copy(), (peaks["height"].max() / peaks["height"]) ** 0.25
    noisy["mz"] *= 1 + 1e-6 * ppm * random.normal(0, weakness)
    noisy["height"] *= np.exp(spread * random.normal(0, weakness))
    noisy["time"] += 0.05 * peaks["width"] * random.normal(0, weakness)
    return noisy


def detected(peaks):
    rows = np.zeros(len(peaks), DETECTED_ROWS[PEAKS_3D])
    for axis, position in {"time": peaks["time"], "mz": MZ.cell_of(peaks["mz"])}.items():
        rows[f"{axis}_cell"], rows[f"{axis}_apex"] = np.rint(position), position - np.rint(position)
    rows["intensity"], rows["area"], rows["time_fwhm"] = peaks["height"], peaks["height"], peaks["width"]
    return rows[np.unique(rows[["time_cell", "mz_cell"]], return_index=True)[1]]


def features_of(backend, *parts, **keys):
    """The features in the order of their m/z, with each one's row."""
    features = columns_of(linked(stream(**keys), detected(np.concatenate(parts)), NO_4D, backend), "features")
    order = features["mz"].argsort()
    return {"row": order} | {name: values[order] for name, values in features.items()}


def share_right(features, mz, charge):
    is_near = abs(features["mz"] / np.array(mz)[:, None] - 1) < 5e-6
    return (is_near & (features["charge"] == np.array(charge)[:, None])).any(axis=1).mean()


@pytest.mark.parametrize(
    "formula",
    [
        "C5H12NO2S",  # methionine
        "C6H13N2O4S2",  # cystine
        "C6H13O6",  # glucose
        "C10H17N5O13P3",  # ATP
        "C20H13",  # benzopyrene
        "C42H83NO8P",  # a phosphatidylcholine
        "C57H108NO6",  # triolein, with ammonium
        "C60H103O51",  # ten hexoses
        "C8HF16O2",  # perfluorooctanoic acid
        "C8H15ClN5",  # atrazine
        "C14H12Cl2NO2",  # diclofenac
        "C11H13Cl3NO3PS",
        "C6H2Cl5O",  # pentachlorophenol
        "C14H11BrN3O",  # bromazepam
        "C13H19Br2N2O",  # ambroxol
        "C15H13Br4O2",  # tetrabromobisphenol A
        "C15H12BrClF3N2O",  # chlorfenapyr
    ],
)
@pytest.mark.parametrize("ppm", [4, 30])
def test_a_small_molecule_is_one_feature(backend, formula, ppm):
    peaks = ion(formula, least=0.005)
    features = features_of(backend, peaks, ppm=ppm)
    assert (features["charge"].tolist(), features["isotopes"].tolist()) == ([1], [len(peaks)])
    assert features["mz"][0] == pytest.approx(mz_of(formula), rel=1e-7)
    assert features["mass"][0] == pytest.approx(mz_of(formula) - mz_of("H"), rel=1e-7)


def test_halogens_need_no_odd_isotopes_and_may_have_two_charges(backend):
    vancomycin = "C66H77Cl2N9O24"
    features = features_of(backend, ion("C8H15ClN5", least=0.2), ion("C7H6Br2NO", least=0.2), ion(vancomycin, 2))
    np.testing.assert_allclose(features["mz"], [mz_of("C8H15ClN5"), mz_of("C7H6Br2NO"), mz_of(vancomycin, 2)], 1e-7)
    assert features["charge"].tolist() == [1, 1, 2]


def test_noisy_peptides_of_any_width_get_their_monoisotope_and_charge(backend):
    random = np.random.default_rng(0)
    lengths = random.integers(6, 45, 300)
    charges = np.clip(lengths // 8 + random.integers(0, 2, 300), 1, None)
    formulas = [protonated(random_sequence(random, length), z) for length, z in zip(lengths, charges, strict=True)]
    ions = [
        ion(
            formula, z, time=random.uniform(20, 380), width=2 * 20 ** random.random(), least=0.3 ** random.uniform(1, 4)
        )
        for formula, z in zip(formulas, charges, strict=True)
    ]
    features = features_of(backend, *(with_noise(random, each) for each in ions))
    assert share_right(features, list(map(mz_of, formulas, charges)), charges) >= 0.96
    assert len(features["mz"]) <= 330


@pytest.mark.parametrize(
    ("formula", "charges"),
    [
        ("C378H629N105O118S", [5, 7, 10, 11, 13]),
        ("C769H1212N210O218S2", range(10, 26)),
        ("C1312H1996N358O384S3", range(26, 53)),
    ],
    ids=["ubiquitin", "myoglobin", "carbonic anhydrase"],
)
def test_a_protein_has_one_mass_at_all_its_charges(backend, formula, charges):
    whole = ion(formula)
    states = [whole.copy() for _ in charges]
    for peaks, charge in zip(states, charges, strict=True):
        peaks["mz"] = (whole["mz"] + ELECTRON) / charge + mz_of("H")
    features = features_of(backend, *states)
    assert features["charge"].tolist() == list(charges)[::-1]
    assert set(features["isotopes"]) == {len(whole)}
    np.testing.assert_allclose(features["mass"], mz_of(formula) + ELECTRON, rtol=1e-6)
    assert len(set(features["group"])) == 1 and features["group"][0] >= 0
    assert [ADDUCTS[code].name for code in features["adduct"]] == [f"[M+{z}H]{z}+" for z in charges[::-1]]


def test_noise_does_not_turn_a_high_charge_into_the_next(backend):
    random, whole = np.random.default_rng(0), ion("C1312H1996N358O384S3", least=0.05)
    whole["mz"] = whole["mz"] / 50 + mz_of("H")
    peaks = np.tile(whole, (30, 1))
    peaks["time"] = 10 + 12 * np.arange(30)[:, None]
    features = features_of(backend, *(with_noise(random, each) for each in peaks))
    assert features["charge"][features["isotopes"] > 1].tolist() == [50] * 30
    assert abs(np.nan_to_num(features["mass"] - mz_of("C1312H1996N358O384S3"))).max() < 2.1


@pytest.mark.parametrize(
    ("formula", "charges", "share"),
    [
        ("C378H629N105O118S", range(7, 14), 0.9),
        ("C769H1212N210O218S2", range(10, 26), 0.95),
        ("C1312H1996N358O384S3", range(26, 45), 0.75),
    ],
    ids=["ubiquitin", "myoglobin", "carbonic anhydrase"],
)
def test_the_charge_states_of_a_noisy_protein_agree_on_its_monoisotope(backend, formula, charges, share):
    random, whole, states = np.random.default_rng(0), ion(formula, least=0.1), []
    for time, charge in product(range(20, 380, 18), charges):
        peaks = whole.copy()
        peaks["mz"], peaks["time"] = (whole["mz"] + ELECTRON) / charge + mz_of("H"), time
        states.append(with_noise(random, peaks, spread=0.2))
    errors = features_of(backend, *states)["mass"] - mz_of(formula)
    assert (abs(errors) < 0.2).sum() >= share * len(states)


@pytest.mark.parametrize("charge", [2, 4, 6, 12])
def test_a_missing_isotope_does_not_give_a_divisor_of_the_charge(backend, charge):
    formula = protonated(random_sequence(np.random.default_rng(charge), 7 * charge), charge)
    peaks = ion(formula, charge, least=0.005)
    for missing in range(1, len(peaks) - 2):
        features = features_of(backend, np.delete(peaks, missing))
        assert features["charge"].tolist() == [charge], missing
        assert features["mz"][0] == pytest.approx(mz_of(formula, charge), rel=1e-6), missing


@pytest.mark.parametrize("ratio", [0.3, 1, 3])
@pytest.mark.parametrize(("length", "charge"), [(8, 1), (11, 2), (16, 2), (22, 3)])
def test_a_silac_pair_comes_apart(backend, length, charge, ratio):
    formula = protonated(random_sequence(np.random.default_rng(length), length), charge)
    light, heavy = ion(formula, charge), ion(formula, charge, 1e6 * ratio)
    heavy["mz"] += 4.007 / charge
    shared = len(light[4:])
    heavy["height"][:shared] += light["height"][4:]
    features = features_of(backend, light[:4], heavy)
    np.testing.assert_allclose(features["mz"], [light["mz"][0], heavy["mz"][0]], rtol=1e-7)
    assert features["charge"].tolist() == [charge] * 2


@pytest.mark.parametrize("ratio", [0.2, 1, 5])
def test_interleaved_ions_come_apart(backend, ratio):
    plain, deamidated = protonated("LVNELTEFANGK", 2), protonated("LVNELTEFADGK", 2)
    features = features_of(backend, ion(plain, 2), ion(deamidated, 2, 1e6 * ratio))
    np.testing.assert_allclose(features["mz"], [mz_of(plain, 2), mz_of(deamidated, 2)], rtol=1e-7)


@pytest.mark.parametrize("ratio", [0.1, 5])
def test_two_ions_half_a_step_apart_are_not_one_of_twice_the_charge(backend, ratio):
    first, second = ion(protonated("LVTDLTK", 1)), ion(protonated("LVTDLTK", 1), height=1e6 * ratio)
    second["mz"] += 0.5017
    assert features_of(backend, first, second)["charge"].tolist() == [1, 1]


@pytest.mark.parametrize("share", [0.03, 0.2, 0.4, 10])
@pytest.mark.parametrize(("sequence", "charge"), [("AEFVEVTK", 1), ("HLVDEPQNLIK", 2), ("KVPQVSTPTLVEVSR", 3)])
def test_a_neighbour_one_step_below_does_not_take_the_monoisotope(backend, sequence, charge, share):
    peaks = ion(protonated(sequence, charge), charge)
    neighbour = peaks[:1].copy()
    neighbour["mz"] -= 1.003 / charge
    neighbour["height"] *= share
    features = features_of(backend, neighbour, peaks)
    assert features["isotopes"].tolist() == [1, len(peaks)]


def test_elution_is_judged_by_the_peaks_own_widths(backend):
    for width, isotopes in {2: [1, 1], 4: [1, 1], 20: [2], 40: [2]}.items():
        peaks = ion("C20H26N3O", width=width, least=0.1)
        peaks["time"][1] += 3.5
        assert features_of(backend, peaks)["isotopes"].tolist() == isotopes


def test_a_saturated_ion_keeps_its_isotopes(backend):
    rows = [
        (387.025, 42483, 47.8),
        (387.15, 600, 49),
        (388.031, 10031, 49),
        (389.033, 2490, 49.2),
        (390.039, 491, 49.3),
    ]
    assert features_of(backend, np.array([(*row, WIDTH) for row in rows], PEAK), ppm=40)["isotopes"].tolist() == [4, 1]


MOLECULE = "C20H24N2O6"
POSITIVE = {
    "[M+H]+": (f"{MOLECULE}H", 1),
    "[M+2H]2+": (f"{MOLECULE}H2", 2),
    "[M+Na]+": (f"{MOLECULE}Na", 1),
    "[M+K]+": (f"{MOLECULE}K", 1),
    "[M+NH4]+": (f"{MOLECULE}NH4", 1),
    "[M+H-H2O]+": (f"{MOLECULE}H-1O-1", 1),
    "[2M+H]+": (f"{MOLECULE * 2}H", 1),
    "[M+H-NH3]+": (f"{MOLECULE}N-1H-2", 1),
}
NEGATIVE = {
    "[M-H]-": (f"{MOLECULE}H-1", -1),
    "[M-2H]2-": (f"{MOLECULE}H-2", -2),
    "[M+Cl]-": (f"{MOLECULE}Cl", -1),
    "[M+HCOO]-": (f"{MOLECULE}HCOO", -1),
    "[M+CH3COO]-": (f"{MOLECULE}CH3COO", -1),
    "[2M-H]-": (f"{MOLECULE * 2}H-1", -1),
}


@pytest.mark.parametrize("strongest", range(3))
@pytest.mark.parametrize(
    "forms", [POSITIVE, NEGATIVE, {name: POSITIVE[name] for name in ("[M+NH4]+", "[M+Na]+", "[M+K]+")}]
)
def test_adducts_share_a_group_and_a_mass(backend, forms, strongest):
    ions = [ion(*form, height=1e6 if k == strongest else 1e5, least=0.03) for k, form in enumerate(forms.values())]
    later = ion(*list(forms.values())[2], time=206)
    features = features_of(backend, *ions, later, is_negative=forms is NEGATIVE)
    grouped = features["group"] >= 0
    by_mz = sorted(forms, key=lambda name: mz_of(*forms[name]))
    assert [ADDUCTS[code].name for code in features["adduct"][grouped]] == by_mz
    np.testing.assert_allclose(features["mass"][grouped], mz_of(MOLECULE) + ELECTRON, rtol=1e-7)
    assert set(features["group"][grouped]) == {features["row"][grouped][by_mz.index(next(iter(forms)))]}
    proton = mz_of("H") * (-1 if forms is NEGATIVE else 1)
    assert features["mass"][~grouped] == pytest.approx([later["mz"][0] - proton])


GLUTAMINE, LESS_AMMONIA = "C5H10N2O3", "C5H7NO3"
AS_LOSS = [("[M+H-NH3]+", GLUTAMINE), ("[M+H]+", GLUTAMINE)]
AS_ADDUCT = [("[M+H]+", LESS_AMMONIA), ("[M+NH4]+", LESS_AMMONIA)]


@pytest.mark.parametrize("ratio", [0.2, 5])
@pytest.mark.parametrize(
    ("others", "readings"),
    [
        ([], [("[M+H]+ or [M+H-NH3]+", LESS_AMMONIA), ("[M+H]+ or [M+NH4]+", GLUTAMINE)]),
        ([f"{GLUTAMINE}Na"], AS_LOSS),
        ([f"{GLUTAMINE}K"], AS_LOSS),
        ([f"{GLUTAMINE * 2}H"], AS_LOSS),
        ([f"{LESS_AMMONIA}Na"], AS_ADDUCT),
        ([f"{LESS_AMMONIA * 2}H"], AS_ADDUCT),
        ([f"{LESS_AMMONIA}H-1O-1"], [("[M+H]+", LESS_AMMONIA), ("[M+H]+ or [M+NH4]+", GLUTAMINE)]),
        ([f"{LESS_AMMONIA}Na", f"{GLUTAMINE}Na"], [("[M+H]+", LESS_AMMONIA), ("[M+H]+", GLUTAMINE)]),
        ([f"{LESS_AMMONIA}Na", f"{GLUTAMINE}Na", f"{GLUTAMINE}K"], AS_LOSS),
    ],
)
def test_other_ions_decide_between_an_ammonium_adduct_and_a_loss_of_ammonia(backend, others, readings, ratio):
    pair = [ion(f"{LESS_AMMONIA}H", height=1e6 * ratio), ion(f"{GLUTAMINE}H")]
    features = features_of(backend, *pair, *(ion(formula, height=1e5) for formula in others))
    for peaks, (name, molecule) in zip(pair, readings, strict=True):
        row = abs(features["mz"] - peaks["mz"][0]).argmin()
        assert ADDUCTS[features["adduct"][row]].name == name
        assert features["mass"][row] == pytest.approx(mz_of(molecule) + ELECTRON, rel=1e-6)


def test_two_lone_peaks_that_differ_by_ammonia_both_count_as_protonated(backend):
    features = features_of(backend, ion(f"{LESS_AMMONIA}H", least=1), ion(f"{GLUTAMINE}H", least=1))
    assert features["charge"].tolist() == [1, 1] and features["group"].tolist() == [-1, -1]
    np.testing.assert_allclose(features["mass"], [129.0426, 146.0691], atol=1e-4)


@pytest.mark.parametrize("lone", range(2))
def test_a_lone_peak_gets_its_charge_from_an_adduct(backend, lone):
    ions = [ion(*POSITIVE[name], least=1 if k == lone else 0.02) for k, name in enumerate(["[M+H]+", "[M+Na]+"])]
    features = features_of(backend, *ions)
    assert features["isotopes"][lone] == 1 and features["charge"].tolist() == [1, 1]
    np.testing.assert_allclose(features["mass"], mz_of(MOLECULE) + ELECTRON, rtol=1e-7)


def test_a_crowd_of_unrelated_ions_forms_few_groups(backend):
    random = np.random.default_rng(0)
    peaks = np.tile(ion(protonated("LVTDLTK", 1)), (20_000, 1))
    peaks["mz"] += random.integers(-300, 300, (20_000, 1)) * 1.0005 + random.normal(0, 0.05, (20_000, 1))
    peaks["time"] = random.uniform(0, 399, (20_000, 1))
    peaks["height"] *= 100 ** random.random((20_000, 1))
    features = features_of(backend, peaks.ravel())
    assert (features["adduct"] > 1).mean() < 0.005


def joined_with_decoys(path, monkeypatch):
    """The number of features, and of those that join a main feature: by the true masses, and by six sets of decoys."""
    counts = []
    for shift in (0, 3, 5, 7, 9, 11, 13):
        table = adduct_table(is_negative=False)
        added = table[1:].reshape(int(table[0]), -1)[:, 0]
        added += shift * 1.0005 * np.append(np.arange(len(added) - 6), [1, 2, 3, -1, 1, -2])
        monkeypatch.setattr("hpcsuite.workloads.ims.isotopes.linker.adduct_table", lambda _, table=table: table)
        group = np.asarray(detect(path)["features/group"])
        counts.append(((group >= 0) & (group != np.arange(len(group)))).sum())
    return len(group), counts[0], counts[1:]


@pytest.mark.slow
@pytest.mark.parametrize(("name", "most"), [("BSA1.mzML", 0.002), ("qc_04.mzML.gz", 0.01)])
def test_decoy_adducts_seldom_join_real_features(lcms_file, monkeypatch, name, most):
    features, joined, by_chance = joined_with_decoys(lcms_file(name), monkeypatch)
    assert joined > 0.03 * features and np.median(by_chance) < min(most * features, joined / 10)


@pytest.mark.parametrize("seed", range(3))
def test_no_cut_changes_the_features_of_broad_peaks_that_compete(backend, seed):
    random, parameters = np.random.default_rng(seed), stream(ppm=10, time_bins=1500)
    forms = [ion(*form) for form in POSITIVE.values()]
    peaks = np.concatenate([forms[k] for k in random.integers(0, len(forms), 1500)])
    peaks["mz"] += random.integers(0, 2, len(peaks)) * 1.003
    peaks["height"] *= np.exp(random.normal(0, 0.3, len(peaks)))
    peaks["time"], peaks["width"] = random.uniform(0, 1499, len(peaks)), random.uniform(10, 40, len(peaks))
    expected = linked(parameters, detected(peaks), NO_4D, backend)
    assert (expected["features/group"] >= 0).sum() > 100 and link_halo(parameters) < 100
    rig = Rig(backend, budget=256 << 10)
    tables = rig.link([parameters], rig.detected(parameters, detected(peaks), NO_4D, range(50, 1500, 50)))
    assert len(rig.linkage.blocks()) > 20
    for name, values in expected.items():
        np.testing.assert_array_equal(tables[name], values, name)
