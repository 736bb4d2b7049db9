"""Peaks of any width, in centroids and in profiles, against closed forms. The runs are written with NumPy alone."""

import h5py
import numpy as np
import pytest

from hpcsuite.cli.main import execute, parse_arguments
from hpcsuite.workloads.ims import workload
from hpcsuite.workloads.ims.plan import Plan
from tests.workloads.ims.mzml_writer import Spectrum, document, term
from tests.workloads.ims.runs import assert_same_lists, detect, table

TIMES = np.arange(400.0)
KINDS = ["centroids", "profiles", "centroids with mobility", "profiles with mobility"]
MZ_CELLS, DRIFT_CELLS = np.arange(-8, 9), np.arange(-8, 9)


def bell(offsets, fwhm):
    return np.exp2(-4 * (offsets / fwhm) ** 2)


def elution(time, fwhm, height=1e5):
    return height * bell(TIMES - time, fwhm)


def search(tmp_path, kind, traces, noise=0.03, times=TIMES, **keys):
    """Trace k has its ion at `mz_of(k)`, or in the cell that a pair (cell, trace) gives. Points under 50 vanish."""
    random = np.random.default_rng(0)
    cells, traces = zip(
        *(each if isinstance(each, tuple) else (600 * k, each) for k, each in enumerate(traces)), strict=True
    )
    counts = np.array(traces)[:, :, None, None] * random.normal(1, noise, (len(traces), len(TIMES), 1, 1))
    counts = counts * bell(MZ_CELLS, 5)[:, None] if kind.startswith("profiles") else counts
    counts = counts * bell(DRIFT_CELLS, 5) if "mobility" in kind else counts
    ion, frame, mass, drift = np.nonzero(counts >= 50)
    if kind.startswith("profiles"):
        mz = mz_of(np.array(cells)[ion] + MZ_CELLS[mass])
    else:
        mz = mz_of(np.array(cells)[ion]) * random.normal(1, 1.5e-6, len(ion))
    columns = {"time_s": times[frame], "mz": mz, "intensity": counts[counts >= 50]}
    with h5py.File(tmp_path / "points.h5", "w") as file:
        file.update(columns | ({"drift_ms": 20 + 0.1 * drift} if "mobility" in kind else {}))
    return detect(tmp_path / "points.h5", **keys)


def mz_of(cells):
    return (20 + 5e-5 * np.asarray(cells)) ** 2


def peaks_of(result, kind):
    """Sorted by their trace and then by time, with the number of the trace."""
    peaks = table(result, "peaks4d" if "mobility" in kind else "peaks3d")
    peaks["trace"] = np.rint((np.sqrt(peaks["mz"]) - 20) / 5e-5 / 600).astype(int)
    order = np.lexsort((peaks["time"], peaks["trace"]))
    return {name: np.asarray(column)[order] for name, column in peaks.items()}


ORDINARY = [elution(40 + 25 * k, 6) for k in range(12)]


@pytest.mark.parametrize("kind", KINDS)
def test_each_width_gives_one_peak_with_its_height_and_integral(tmp_path, backend_name, kind):
    widths = np.array([6] * 12 + [3, 4, 9, 12, 18, 27, 40])
    result = search(tmp_path, kind, ORDINARY + [elution(200.3, width) for width in widths[12:]], backend=backend_name)
    peaks = peaks_of(result, kind)
    assert result["streams/centroids"][0] == kind.startswith("centroids")
    assert peaks["trace"].tolist() == list(range(len(widths))) and not peaks["cut"].any()
    np.testing.assert_allclose(peaks["mz"], mz_of(600 * peaks["trace"]), rtol=2e-6)
    np.testing.assert_allclose((peaks["time"][12:] - 200.3) / widths[12:], 0, atol=0.05)
    np.testing.assert_allclose(peaks["intensity"], 1e5, rtol=0.12)
    np.testing.assert_allclose(peaks["time_fwhm"], widths, rtol=0.12)
    volume = (1.0645 * 5) ** (kind.startswith("profiles") + ("mobility" in kind))
    np.testing.assert_allclose(peaks["integral"], 1e5 * 1.0645 * widths * volume, rtol=0.07)


@pytest.mark.parametrize("kind", KINDS)
def test_peaks_that_the_run_cuts_are_kept_and_flagged(tmp_path, backend_name, kind):
    cut = [elution(time, 6) for time in (-2, 0, 2, 397, 399, 401)]
    peaks = peaks_of(search(tmp_path, kind, [*ORDINARY, *cut, np.full(400, 1e4)], backend=backend_name), kind)
    assert peaks["trace"].tolist() == list(range(18)) and peaks["cut"].tolist() == [0] * 12 + [1] * 6
    np.testing.assert_allclose(peaks["time"][12:], [0, 0, 2, 397, 399, 399], atol=1.5)


@pytest.mark.parametrize("kind", KINDS)
def test_dips_steps_and_spikes_in_a_background_are_no_peaks(tmp_path, backend_name, kind):
    level = np.full(400, 1e4)
    one_dip, two_dips = level - elution(150, 6, 8e3), level - elution(150, 6, 9e3) - elution(165, 6, 9e3)
    step, spike, ion = level * (1 + (TIMES > 200)), level * (1 + 9 * (TIMES == 250)), level + elution(300, 6, 2e4)
    peaks = peaks_of(
        search(tmp_path, kind, [*ORDINARY, one_dip, two_dips, step, spike, ion], backend=backend_name), kind
    )
    assert peaks["trace"].tolist() == [*range(12), 16]
    assert peaks["integral"][-1] == pytest.approx(peaks["integral"][:-1].mean() / 5, rel=0.15)


@pytest.mark.parametrize("kind", KINDS[::2])
def test_a_plateau_with_a_dent_is_no_pair_of_peaks_but_two_broad_ions_are(tmp_path, backend_name, kind):
    plateau = 1e3 + (1e5 - elution(200, 10, 2.5e4)) * (abs(TIMES - 200) < 45)
    pair = elution(177, 36) + elution(223, 36) + elution(200, 20, 1.5e4)
    peaks = peaks_of(search(tmp_path, kind, [*ORDINARY, plateau, pair], 0.01, backend=backend_name), kind)
    assert peaks["trace"].tolist() == [*range(12), 13, 13]


@pytest.mark.parametrize("kind", KINDS[::2])
def test_a_gappy_peak_is_listed_once(tmp_path, backend_name, kind):
    random = np.random.default_rng(0)
    gappy = elution(200, 30, 1e4) * random.lognormal(0, 0.5, (300, 400))
    traces = [*ORDINARY, *(gappy * (gappy > 7e3))]
    peaks = peaks_of(search(tmp_path, kind, traces, backend=backend_name, widths={"time": 6}), kind)
    is_on_top = np.diff(peaks["time"]) < np.minimum(peaks["time_fwhm"][1:], peaks["time_fwhm"][:-1]) / 2
    assert len(set(peaks["trace"])) > 200 and not (is_on_top & (np.diff(peaks["trace"]) == 0)).any()


@pytest.mark.parametrize("kind", KINDS)
def test_neighbours_in_time_come_apart(tmp_path, backend_name, kind):
    pair, after_a_giant = elution(200, 6) + elution(209, 6), elution(200, 6, 1e7) + elution(220, 6, 1e4)
    peaks = peaks_of(search(tmp_path, kind, [*ORDINARY, pair, after_a_giant], backend=backend_name), kind)
    np.testing.assert_allclose(peaks["time"][12:], [200, 209, 200, 220], atol=0.7)


@pytest.mark.parametrize("kind", KINDS[:2])
def test_a_side_lobe_goes_and_a_faint_ion_beside_a_giant_stays(tmp_path, backend_name, kind):
    giant, other = (9000, elution(200, 6, 1e8)), (8925, elution(212, 6, 5e5))
    lobes = [(cell, elution(200, 6, 5e5)) for cell in (8940, 9061)]
    peaks = peaks_of(search(tmp_path, kind, [*ORDINARY, giant, *lobes, other], backend=backend_name), kind)
    np.testing.assert_allclose(peaks["mz"][12:], mz_of([9000, 8925]), rtol=4e-6)


@pytest.mark.parametrize("kind", KINDS[:2])
def test_a_faint_ion_that_coelutes_with_a_giant_has_no_mirror_image_and_stays(tmp_path, backend_name, kind):
    giant, ion = (9000, elution(200, 6, 1e8)), (9061, elution(200, 6, 5e5))
    peaks = peaks_of(search(tmp_path, kind, [*ORDINARY, giant, ion], backend=backend_name), kind)
    np.testing.assert_allclose(np.sort(peaks["mz"][12:]), mz_of([9000, 9061]), rtol=2e-6)


@pytest.mark.parametrize(
    ("analysers", "ions"),
    [((1000081, 1000084), 2), ((1000484,), 1), ((1000484, 1000084), 1)],
    ids=["Q-TOF", "Orbitrap", "both"],
)
def test_a_time_of_flight_analyser_has_no_side_lobes(tmp_path, analysers, ions):
    random = np.random.default_rng(0)
    mz = mz_of([*range(0, 7200, 600), 9000, 9012])
    counts = np.array([*ORDINARY, elution(200, 6, 1e8), elution(200, 6, 5e5)]).T * random.normal(1, 0.03, (400, 14))
    spectra = [
        Spectrum(time, (mz * random.normal(1, 1.5e-6, 14))[own > 50], own[own > 50], extra=term(1000127))
        for time, own in zip(TIMES, counts, strict=True)
    ]
    header = "".join(f"<analyzer>{term(number)}</analyzer>" for number in analysers)
    (tmp_path / "run.mzML").write_text(document(spectra).replace("<run ", f"{header}<run "))
    execute(parse_arguments(["convert", str(tmp_path / "run.mzML")]))
    for name in ("run.mzML", "run.raw.h5"):
        np.testing.assert_allclose(np.sort(detect(tmp_path / name)["peaks3d/mz"]), mz[: 12 + ions], rtol=2e-6)


def test_centroids_fifteen_ppm_apart_are_two_ions(tmp_path, backend_name):
    twins = [(9000, elution(200, 6)), (9003, elution(201, 6, 5e4))]
    peaks = peaks_of(search(tmp_path, "centroids", ORDINARY + twins, backend=backend_name), "centroids")
    np.testing.assert_allclose(peaks["mz"][12:], mz_of([9000, 9003]), rtol=2e-6)
    np.testing.assert_allclose(peaks["intensity"][12:], [1e5, 5e4], rtol=0.1)


@pytest.mark.parametrize("kind", KINDS[:2])
def test_sensitivity_is_the_least_signal_to_noise(tmp_path, kind):
    traces = ORDINARY + [3e3 + elution(200, 6, height) for height in np.geomspace(1e3, 1e5, 30)]
    found = [peaks_of(search(tmp_path, kind, traces, 0.15, sensitivity=each), kind) for each in (0.1, 0.3, 1)]
    for peaks, sensitivity in zip(found, (0.1, 0.3, 1), strict=True):
        assert peaks["time_snr"].min() >= 4.5 / sensitivity
    assert set(found[0]["trace"]) <= set(found[1]["trace"]) <= set(found[2]["trace"])
    assert len(set(found[0]["trace"])) < len(set(found[2]["trace"]))


def test_a_gain_that_is_too_high_hides_no_clean_peak(tmp_path):
    result = search(tmp_path, "profiles", [*ORDINARY, elution(200, 6, 9e3)], thresholds={"gain": 2e4, "peaks3d": 1e3})
    assert peaks_of(result, "profiles")["trace"].tolist() == list(range(13))


@pytest.mark.parametrize("kind", KINDS)
def test_the_list_does_not_depend_on_the_units(tmp_path, backend_name, monkeypatch, kind):
    random = np.random.default_rng(1)
    places = zip(random.uniform(-5, 405, 90), 6 * random.lognormal(0, 0.7, 90), random.lognormal(8, 2, 90), strict=True)
    traces = list(zip(1000 + 7 * random.permutation(90), (elution(*place) for place in places), strict=True))
    times = np.cumsum(random.choice([1.0, 1.2, 3.0], 400, p=[0.7, 0.2, 0.1]))
    whole = search(tmp_path, kind, traces, 0.1, times, backend=backend_name)
    monkeypatch.setattr(workload, "make_plan", lambda on_gpu, _: Plan(range_slots=24, sector_masses=256, on_gpu=on_gpu))
    # Every box is cut as far as it can be, and the halos of one still take 9 MB.
    assert_same_lists(whole, search(tmp_path, kind, traces, 0.1, times, backend=backend_name, memory="12M"))
    assert len(whole["peaks3d/mz"]) > 60


def write_ions(path, times, **columns):
    """Ten ions, 1e6 high and 6 s wide, from 30 to 84 s. Returns their m/z."""
    random, mz = np.random.default_rng(0), 150.05 + 70 * np.arange(10)
    counts = 1e6 * bell(times - 30 - 6 * np.arange(10)[:, None], 6) * random.normal(1, 0.03, (10, len(times)))
    columns |= {"time_s": times, "mz": mz[:, None] * random.normal(1, 1e-6, counts.shape), "intensity": counts}
    with h5py.File(path, "w") as file:
        file.update({name: np.broadcast_to(values, counts.shape)[counts > 300] for name, values in columns.items()})
    return mz


@pytest.mark.parametrize(("idle", "busy"), [(0.3, 1), (0.3, 2), (0.2, 2.5), (0.1, 2)])
def test_survey_scans_may_be_slow_while_ions_elute(tmp_path, backend_name, idle, busy):
    times = np.concatenate([np.arange(0, 22, idle), np.arange(22, 92, busy), np.arange(92, 140, idle)])
    mz = write_ions(tmp_path / "run.h5", times)
    with h5py.File(tmp_path / "run.h5", "a") as file:  # a stray point shows each frame
        strays = {
            "time_s": times,
            "mz": np.random.default_rng(1).uniform(100, 900, len(times)),
            "intensity": 0 * times + 400,
        }
        for name, values in strays.items():
            file[name] = np.append(file.pop(name), values)
    peaks = table(detect(tmp_path / "run.h5", backend=backend_name), "peaks3d")
    np.testing.assert_allclose(peaks["mz"], mz, rtol=2e-6)
    np.testing.assert_allclose(peaks["integral"], 1e6 * 1.0645 * 6, rtol=0.1)


@pytest.mark.parametrize("jitter", [0, 0.002, 0.006])
def test_centroids_may_have_one_mobility_in_a_frame(tmp_path, backend_name, jitter):
    drifts = 0.7 + 0.05 * np.arange(10)
    scattered = drifts[:, None] + jitter * np.random.default_rng(2).normal(size=(10, 240))
    mz = write_ions(tmp_path / "run.h5", np.arange(240) / 2, inv_k0=scattered)
    peaks = table(detect(tmp_path / "run.h5", backend=backend_name))
    np.testing.assert_allclose(peaks["mz"], mz, rtol=2e-6)
    np.testing.assert_allclose(peaks["drift"], drifts, atol=0.004)
    np.testing.assert_allclose(peaks["intensity"], 1e6, rtol=0.1)


def test_five_points_are_a_peak(tmp_path):
    (tmp_path / "run.csv").write_text("rt_s,mz,intensity\n10,300,20\n13,300,70\n16,300,90\n19,300,70\n22,300,20\n")
    peaks = table(detect(tmp_path / "run.csv"), "peaks3d")
    assert [peaks[name].tolist() for name in ("time", "intensity", "area")] == [[16], [90], [270]]


@pytest.mark.parametrize("charge", [2, 7, 20, 45])
def test_the_isotopes_of_a_lone_ion_are_no_profile(tmp_path, charge):
    random = np.random.default_rng(charge)
    mz, heights = 1200 + 1.00335 * np.arange(12) / charge, bell(np.arange(12) - 5, 6)
    counts = np.outer(heights, elution(20, 6)[:40])
    columns = {"time_s": np.tile(TIMES[:40], 12), "mz": mz.repeat(40) * random.normal(1, 3e-7, 480)}
    with h5py.File(tmp_path / "points.h5", "w") as file:
        file.update(
            {name: values[counts.ravel() > 50] for name, values in (columns | {"intensity": counts.ravel()}).items()}
        )
    np.testing.assert_allclose(np.sort(detect(tmp_path / "points.h5")["peaks3d/mz"]), mz, rtol=1e-6)
