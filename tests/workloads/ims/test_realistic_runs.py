"""Detection on realistic generated runs, with no settings."""

import h5py
import numpy as np
import pytest

from hpcsuite.workloads.ims import workload
from hpcsuite.workloads.ims.plan import make_plan
from hpcsuite.workloads.ims.simulate.realistic.design import HDMSE, ORBITRAP, TIMSTOF, Experiment
from hpcsuite.workloads.ims.simulate.realistic.mixture import make_compounds
from hpcsuite.workloads.ims.simulate.realistic.mzml import write_mzml
from hpcsuite.workloads.ims.simulate.realistic.run import simulate
from hpcsuite.workloads.ims.simulate.realistic.tdf import write_tdf
from tests.support.ims_realistic_scoring import score_mgf, score_peaks
from tests.support.ims_scoring import Share
from tests.workloads.ims.runs import assert_same_lists, detect


@pytest.mark.parametrize(
    "experiment",
    [
        pytest.param(Experiment(instrument=ORBITRAP, cycles=150, seed=1), id="orbitrap"),
        pytest.param(Experiment(instrument=TIMSTOF, cycles=100, density=0.03, seed=1), id="timstof"),
    ],
)
def test_centroids_give_their_ions_at_every_width(tmp_path, backend_name, experiment):
    run = simulate(experiment)
    path, write = (tmp_path / "run.d", write_tdf) if experiment.tof else (tmp_path / "run.mzML", write_mzml)
    write(path, run, 2)
    detect(path, tmp_path / "peaks.h5", backend_name)
    score = score_peaks(run, tmp_path / "peaks.h5")
    assert score.recall().of > 400 and score.features.of > 100
    assert all(score.recall(name).value >= 0.95 for name in score.classes if score.recall(name).of >= 20), str(score)
    assert score.precision.value >= 0.93 and score.right("integral").value >= 0.9, str(score)
    assert score.features.value >= (0.8 if experiment.tof else 0.95), str(score)
    assert score.right("intensity", "height 100 to inf").value >= 0.85, str(score)


def test_a_plan_for_a_gpu_grids_a_timstof_run_again_when_it_resumes(tmp_path, backend_name, monkeypatch):
    write_tdf(tmp_path / "run.d", simulate(Experiment(instrument=TIMSTOF, acquisition="dia", cycles=40, density=0.02)))
    expected = detect(tmp_path / "run.d", backend=backend_name)
    monkeypatch.setattr(workload, "make_plan", lambda *_: make_plan(on_gpu=True, cores=0))
    monkeypatch.setattr("hpcsuite.driver.run._max_stashed_in_memory", lambda _: 1 << 30)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr("hpcsuite.workloads.ims.stages.link.PeakLinker", lambda *_: 1 / 0)
        detect(tmp_path / "run.d", tmp_path / "peaks.h5", backend_name)
    # Now the points find no room in memory, and the peaks must come from the checkpoint.
    monkeypatch.setattr("hpcsuite.driver.run._max_stashed_in_memory", lambda _: 0)
    monkeypatch.setattr("hpcsuite.workloads.ims.stages.detect.CentroidBlock", None)
    result = detect(tmp_path / "run.d", tmp_path / "peaks.h5", backend_name, memory="40M")
    assert_same_lists(result, expected)
    assert len(result["peaks4d/mz"]) > 100


def test_the_scores_count_what_is_wrong(tmp_path):
    experiment = Experiment(instrument=HDMSE, acquisition="all-ions", cycles=100, density=0, dips_per_second=0)
    # The third and the fourth crowd each other, and the run's end cuts the last.
    places = {"time": [20, 50, 70, 71, 98], "mz": [500, 600, 700, 700, 800]}
    run = simulate(experiment, make_compounds(experiment, **places, height=2000, charge=2))
    ions = run.truth[(run.truth["level"] == 1) & (run.truth["envelope"] < 2)]
    with h5py.File(tmp_path / "peaks.h5", "w") as file:
        file["ims/streams/name"] = ["MS1"]
        for table in ("peaks4d", "features"):
            columns = {name: ions[name].copy() for name in ("time", "mz", "drift", "integral", "charge")}
            columns["time"][0] += 4
            for name, values in (columns | {"intensity": 1.3 * ions["height"], "stream": 0 * ions["charge"]}).items():
                file[f"ims/{table}/{name}"] = values
    score, clear = score_peaks(run, tmp_path / "peaks.h5"), (ions["height"] >= 30).sum()
    assert (score.recall(), score.precision) == (Share(clear - 1, clear), Share(len(ions) - 1, len(ions)))
    assert (score.features, score.right("intensity").value, score.right("integral").value) == (Share(1, 2), 0, 1)

    # The first precursor gets its own fragments, and those of the second.
    fragments = run.truth[np.isin(run.truth["precursor"], [0, 1]) & (run.truth["isotope"] == 0)]
    header = f"BEGIN IONS\nPEPMASS=500.0 7\nRTINSECONDS=20\nION_MOBILITY={ions['drift'][0]}\n"
    (tmp_path / "out.mgf").write_text(header + "".join(f"{mz} 1\n" for mz in fragments["mz"]) + "END IONS\n")
    assert score_mgf(run, tmp_path / "out.mgf") == (Share(10, 20), Share(11, 22))
