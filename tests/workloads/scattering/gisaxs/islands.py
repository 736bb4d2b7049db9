"""A sample to fit, as a job and in BornAgain: gold islands of many radii, in a radial paracrystal on a polymer film."""

import numpy as np

from tests.workloads.scattering.gisaxs import peer
from tests.workloads.scattering.gisaxs.jobs import GOLD, angular, film, gold, job

PARTICLE = "structures.0.particles.0"
KEYS = {
    "radius": f"{PARTICLE}.shape.radius",
    "height": f"{PARTICLE}.shape.height",
    "distance": "structures.0.order.distance",
    "sigma": f"{PARTICLE}.distributions.shape.radius.sigma",
    "omega": "structures.0.order.omega",
    "thickness": "layers.1.thickness",
}
TRUTH = {"radius": 5.0, "height": 8.0, "distance": 20.0, "sigma": 0.15, "omega": 4.0, "thickness": 25.0}
FAR_OFF = {"radius": 16.0, "height": 22.0, "distance": 65.0, "sigma": 0.4, "omega": 12.0, "thickness": 70.0}
RANGES = {
    "radius": (1, 20),
    "height": (1, 30),
    "distance": (8, 80),
    "sigma": (0.02, 0.5),
    "omega": (1, 15),
    "thickness": (5, 80),
}
DAMPING, BACKGROUND = 1000, 2.0


def sample_job(values, size, radii):
    spread = {"shape.radius": {"type": "log_normal", "sigma": values["sigma"], "samples": radii}}
    island = gold({"type": "cylinder", "radius": values["radius"], "height": values["height"]}, distributions=spread)
    order = {"type": "radial_paracrystal", "damping_length": DAMPING} | {
        key: values[key] for key in ("distance", "omega")
    }
    detector = angular(size, size, (0, 2), (-1, 1))
    return job(
        island, layers=film(values["thickness"]), detector=detector, structure={"order": order}, precision="single"
    )


def fit_job(data, names, size, radii, start=FAR_OFF, **keys):
    """The other numbers have their true values."""
    parameters = {KEYS[name]: dict(zip(("min", "max"), RANGES[name], strict=True)) for name in names}
    fit = {"data": str(data), "parameters": parameters, **keys}
    return sample_job(TRUTH | {name: start[name] for name in names}, size, radii) | {"fit": fit}


def filler(ba, values, radii):
    def fill(layers):
        mixture = ba.Mixture()
        for step in np.linspace(-3, 3, radii):
            cylinder = ba.Cylinder(values["radius"] * np.exp(values["sigma"] * step), values["height"])
            mixture.addParticle(ba.Particle(peer.material(ba, GOLD), cylinder), np.exp(-(step**2) / 2))
        order = ba.RadialParacrystal(mixture, values["distance"], DAMPING)
        order.setProbabilityDistribution(ba.Profile1DGauss(values["omega"]))
        layers[0].deposit2D(order)

    return fill


def peer_image(ba, size, radii):
    return peer.image(ba, sample_job(TRUTH, size, radii), filler(ba, TRUTH, radii))


def noisy(ideal, seed, brightest=1e4):
    return np.random.default_rng(seed).poisson(ideal * (brightest / ideal.max()) + BACKGROUND)
