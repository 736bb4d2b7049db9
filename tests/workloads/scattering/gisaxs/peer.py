"""BornAgain, with the conventions of version 25 undone."""

import numpy as np
import pytest


def bornagain():
    return pytest.importorskip("bornagain", reason="BornAgain is missing: pip install --no-deps 'bornagain==25.*'")


def material(ba, constants):
    if constants == "vacuum":
        return ba.Vacuum()
    return ba.RefractiveMaterial("material", (0.5, 0.5, 0.5), constants["delta"], constants["beta"])


def simulation(ba, job, fill, averaging=False):
    """Of the job's beam, angular detector and layers. `fill` gets BornAgain's layers, and puts the particles in."""
    layers = [
        ba.Layer(material(ba, layer["material"]), *([layer["thickness"]] if "thickness" in layer else []))
        for layer in job["layers"]
    ]
    fill(layers)
    sample = ba.Sample()
    for layer in layers:
        sample.addLayer(layer)
    axes = [job["detector"][name] for name in ("phi_f", "alpha_f")]
    detector = ba.SphericalDetector(*(n for a in axes for n in (a["bins"], a["min"] * ba.deg, a["max"] * ba.deg)))
    made = ba.ScatteringSimulation(
        ba.Beam(1, job["beam"]["wavelength"], job["beam"]["alpha_i"] * ba.deg), sample, detector
    )
    made.options().setUseAvgMaterials(averaging)
    return made


def intensities(made):
    return np.array(made.simulate().intensities())


def flat_twin(detector):
    """The pixels that BornAgain gives an angular detector: its coordinates are tangents, as on an upright plane."""
    phi, alpha = detector["phi_f"], detector["alpha_f"]
    steps = [(axis["max"] - axis["min"]) / axis["bins"] for axis in (phi, alpha)]
    return {
        "type": "flat",
        "distance": 180 / np.pi,
        "pixel_size": steps,
        "columns": phi["bins"],
        "rows": alpha["bins"],
        "beam_position": {"left": -phi["min"] / steps[0], "bottom": -alpha["min"] / steps[1]},
    }
