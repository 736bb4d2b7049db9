"""The vertical displacements of a 3D lattice's sites, as a sum over samples."""

import math
from dataclasses import replace

import numpy as np

from hpcsuite.workloads.scattering.gisaxs.common import Floats, check_limit, under_key
from hpcsuite.workloads.scattering.gisaxs.sample.geometry import Instances
from hpcsuite.workloads.scattering.gisaxs.sample.interface_cuts import split_lattices
from hpcsuite.workloads.scattering.gisaxs.sample.layers import Stack
from hpcsuite.workloads.scattering.gisaxs.sample.polydispersity import MAX_BODIES
from hpcsuite.workloads.scattering.gisaxs.sample.populations import Approximation, Population

_SIGMAS = 5.5
_CROSSING_SIGMAS = 3.5  # so few sites get farther that it does not matter which layer they are in
_STEP_AT_KINKS = 0.35  # in standard deviations
_MAX_SAMPLES = 2000


def reach_of(population: Population) -> float:
    """No sample lies farther from its site, in nm."""
    return _SIGMAS * math.sqrt(population.vertical_variance)


def displacement_rule(population: Population, max_q: float, is_cut: bool = False) -> tuple[Floats, Floats]:
    """The shifts and their weights. They follow the beats of the DWBA's terms, at up to twice `max_q`.

    If the displaced bodies are cut, a flat face makes a kink as it passes an interface.
    """
    sigma = math.sqrt(population.vertical_variance)
    step = 2 * math.pi / (2 * max_q * sigma + _SIGMAS)
    if is_cut and any(bodies.shape != "ellipsoid" for bodies in population.bodies):
        step = min(step, _STEP_AT_KINKS)
    to_each_side = int(_SIGMAS / step) if sigma else 0
    cause = "is so large that it needs {} samples of the displacement"
    check_limit(f"{population.key}.order.position_variance", 2 * to_each_side + 1, _MAX_SAMPLES, cause)
    nodes = step * np.arange(-to_each_side, to_each_side + 1)
    weights = np.exp(-(nodes**2) / 2)
    return nodes * sigma, weights / weights.sum()


def at_shifts(bodies: Instances, shifts: Floats) -> Instances:
    """Each body at each of these vertical shifts in turn."""
    copies = bodies[np.arange(len(bodies)).repeat(len(shifts))]
    copies.centres[:, 2] += np.tile(shifts, len(bodies))
    return copies


def with_moved_bodies(population: Population, max_q: float, interfaces: Stack | None = None) -> Population:
    """The same population with a body at each sample, which can then be cut wherever it lies.

    Given `interfaces`, only the sites that can be displaced through one of them need to be moved.
    """
    if not population.vertical_variance:
        return population
    staying: list[Instances] = []
    moving: list[Instances] = []
    for bodies in population.bodies:
        if interfaces is None or bodies.is_moved:
            (staying if bodies.is_moved else moving).append(bodies)
            continue
        reach = _CROSSING_SIGMAS * math.sqrt(population.vertical_variance)
        with under_key(population.key):
            planes, _, layer_counts = split_lattices(bodies, interfaces, population.lattice, reach)
        staying.append(planes[layer_counts == 1])
        moving.append(planes[layer_counts > 1])
    if not any(map(len, moving)):
        return population
    is_diffuse = population.approximation == Approximation.VARIANCE
    if is_diffuse:  # a sample is then a variant, and the variants share their passes
        staying, moving = [], population.bodies

    shifts, weights = displacement_rule(population, max_q, is_cut=True)
    count = len(shifts)
    key, cause = (
        f"{population.key}.order.position_variance",
        "comes to {} bodies at all the samples of the displacement",
    )
    check_limit(key, count * sum(map(len, moving)), MAX_BODIES, cause)
    moved = []
    for bodies in filter(len, moving):
        copies, samples = replace(at_shifts(bodies, shifts), is_moved=True), np.tile(np.arange(count), len(bodies))
        if is_diffuse:
            moved.append(replace(copies, variants=copies.variants * count + samples))
        else:  # a grain has the mean amplitude on each site
            moved.append(replace(copies, factors=copies.factors * weights[samples]))
    population = replace(population, bodies=[*filter(len, staying), *moved])
    if not is_diffuse:
        return population
    assert population.classes is not None
    weights = np.outer(population.weights, weights).ravel()
    return replace(population, weights=weights, classes=population.classes.repeat(count))
