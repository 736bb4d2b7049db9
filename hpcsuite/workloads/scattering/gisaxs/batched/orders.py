"""A structure's order and density in every candidate of a batch, as kernels/batched/sections.cu takes them."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from hpcsuite.workloads.scattering.gisaxs.batched.batch import Batch, Mask, NotBatchedError, Numbers, table_of
from hpcsuite.workloads.scattering.gisaxs.common import Floats
from hpcsuite.workloads.scattering.gisaxs.dwba.order_formulas import DOMAIN_ROUNDING, formula_of
from hpcsuite.workloads.scattering.gisaxs.dwba.step_profiles import Steps
from hpcsuite.workloads.scattering.gisaxs.dwba.structure_factor import StructureFactor
from hpcsuite.workloads.scattering.gisaxs.sample.order import (
    Lattice3D,
    NoOrder,
    RadialParacrystal,
    implied_density,
    is_fluid_3d,
)
from hpcsuite.workloads.scattering.gisaxs.sample.populations import Approximation, approximation_of
from hpcsuite.workloads.scattering.shapes.settings import MIN_LENGTH


class Orders(NamedTuple):
    formula: str
    approximation: Approximation
    densities: Floats  # [candidate], per nm^2
    fields: Floats  # [candidate, field]: the variance of the positions, and then those of the formula
    kappa: Numbers
    is_valid: Mask
    powders: list[StructureFactor]  # one for all candidates, or one for each. They take the place of the formula


def orders_of(structure: Batch, max_q: float) -> Orders:
    order = structure.under("order")
    settings = order.settings
    if isinstance(settings, Lattice3D) or is_fluid_3d(settings):
        raise NotBatchedError
    approximation = approximation_of(structure.settings)
    density = structure.under("density").values
    kappa = getattr(order.values, "kappa", 0.0)
    formula = "radial_paracrystal"
    fields, is_valid = np.zeros((order.count, 1)), order.full(True)
    powders: list[StructureFactor] = []
    if getattr(settings, "powder", False):
        pairs, is_valid = order.each(lambda each: (StructureFactor(each, max_q), implied_density(each)))
        powders = [factor for factor, _ in pairs]
        density = np.array([implied for _, implied in pairs]) if density is None else density
    elif isinstance(settings, RadialParacrystal):
        fields, is_valid = _chains(order.values, order.count)
        if ("kappa",) in order.columns:  # which may start from 0
            if settings.domain_size is not None or structure.settings.approximation == "decoupling":
                raise NotBatchedError
            is_local = structure.settings.approximation == "local_monodisperse"
            approximation = Approximation.LOCAL_SPACING if is_local else Approximation.SIZE_SPACING
    elif not isinstance(settings, NoOrder):
        if density is None and implied_density(settings) is None:
            raise NotBatchedError
        found, is_valid = order.each(partial(_formula, needs_density=density is None))
        formula = found[0][0]
        density = np.array([each[1] for each in found]) if density is None else density
        fields = np.zeros((len(found), max(len(each[2]) for each in found)))
        for row, (_, _, values) in zip(fields, found, strict=True):
            row[: len(values)] = values
        fields = np.broadcast_to(fields, (order.count, fields.shape[1]))
    return Orders(formula, approximation, structure.full(density), fields, kappa, is_valid, powders)


def _chains(order: Any, count: int) -> tuple[Floats, Mask]:
    """`Chain.fields` for arrays, and where the order would not be refused."""
    steps = Steps(order.omega, order.profile, order.eta)
    damping = 0.0 if order.damping_length is None else order.distance / order.damping_length
    particles = 0.0 if order.domain_size is None else np.floor(order.domain_size / order.distance * DOMAIN_ROUNDING)
    is_valid = order.damping_length is not None or order.omega >= MIN_LENGTH
    if order.domain_size is not None:
        is_valid = order.domain_size >= order.distance
    chain = order.distance, 0.0, *steps.fields().values(), steps.variance, order.distance, damping, particles
    return table_of(count, 0.0, *chain), np.full(count, is_valid)


def _formula(order: Any, needs_density: bool) -> tuple[str, float | None, Floats]:
    formula = formula_of(order, max_q=0)  # which only its cost depends on
    fields = np.append(getattr(order, "position_variance", 0.0), np.frombuffer(formula.fields))
    return formula.name, implied_density(order) if needs_density else None, fields
