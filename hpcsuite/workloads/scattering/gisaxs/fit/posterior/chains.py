"""Samples a density on the unit cube with many Metropolis-Hastings chains, until their diagnostics say enough.

A move is either a jump, drawn from a mixture that is fitted to the samples so far, or a step shaped like the component
that the chain is in (Giordani and Kohn 2010). Jumps cross between modes, and so weigh them. The mixture and the random
numbers are fixed for a block of sweeps. In a block the chains need nothing of each other, and any rank may take any.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from hpcsuite.workloads.scattering.gisaxs.common import Floats
from hpcsuite.workloads.scattering.gisaxs.fit.evaluator import Evaluator
from hpcsuite.workloads.scattering.gisaxs.fit.posterior.mixture import Mixture, is_in_cube, log_sum
from hpcsuite.workloads.scattering.gisaxs.fit.settings import Sampling
from hpcsuite.workloads.scattering.gisaxs.fit.work import Steps, Work, batches, costs_of
from hpcsuite.workloads.scattering.gisaxs.plan import FitPlan

LogDensity: TypeAlias = Callable[[Evaluator, Floats], Floats]

MAX_R_HAT = 1.05
_MIN_CHAINS, _CHAINS_PER_DIMENSION = 128, 8
_DRAWS_PER_CHAIN = 8  # from which the chains' starts are picked
_SWEEPS = 16  # of a block
_MIN_BLOCKS = 3
_GROWTH = 1.15  # of the number of blocks, from one look at the chains to the next
_BLOCKS_PER_REPORT = 10
_TAILS = 0.475  # of the ranks, from the middle
_MAX_DRIFT = 4.0  # standard errors
_CURVED_COMPONENTS = 6  # for each mode; so many trace a curved valley, whose ends the chains reach last
_CURVED_SAMPLES = 3  # times as many are then taken
_MAX_FITTED_POINTS = 4096
_GUESS_SHARE, _EVEN_SHARE = 0.05, 0.1  # of the jumps: from the first guess, and evenly among the components
_BRIDGE_SHARE, _WIDENING = 0.3, 2.5
_MIN_JUMP_SHARE, _MAX_JUMP_SHARE = 0.3, 0.9  # of the moves
_STEP_SCALES = math.log(0.3), math.log(3)  # over the root of the dimensions; 2.38 is best if the component is right


class Diagnostics(NamedTuple):
    """For each dimension, and last for the log density."""

    r_hat: Floats
    effective_samples: Floats
    drift: Floats  # between the chains' halves, in standard errors

    def suffice(self, wanted: int) -> bool:
        is_mixed = self.r_hat.max() <= MAX_R_HAT and self.drift.max() <= _MAX_DRIFT
        return bool(is_mixed and self.effective_samples.min() >= wanted)


class Chains(NamedTuple):
    states: Floats  # [sweep, chain, dimension and then the log density], without the first third
    mixture: Mixture  # fitted to them
    diagnostics: Diagnostics
    evaluations: int


def sample(
    log_density: LogDensity, guess: Mixture, goal: Sampling, plan: FitPlan, random: np.random.Generator
) -> Steps[Chains | None]:
    """`guess` has a component for each mode. Gives None if the density is 0 nearly wherever that draws."""
    count = max(_MIN_CHAINS, _CHAINS_PER_DIMENSION * guess.means.shape[1])
    # 1. Pick the starts from draws of the guess by their importance, without replacement (Gumbel's top k).
    proposal = fitted = guess.evened(_EVEN_SHARE)
    draws = proposal.draw(_DRAWS_PER_CHAIN * count, random)
    densities = yield from costs_of("first samples", draws, partial(_within_cube, log_density), plan)
    if not (finite := np.isfinite(densities).sum()):
        return None
    keys = densities - proposal.log_density(draws) + random.gumbel(size=len(draws))
    blocks = [np.column_stack([draws, densities])[None, np.resize(np.argsort(-keys, kind="stable")[:finite], count)]]
    evaluations = len(draws)
    jump_share = 0.5
    next_look = 1.0
    report: dict[str, str] = {}
    while True:
        # 2. Advance all the chains by a block.
        moves = _Moves.drawn(proposal, len(fitted), jump_share, count, random)
        walk = partial(_walk, log_density, moves, blocks[-1][-1])
        found = yield Work(f"sampling {len(blocks)}", batches(count, plan), walk, report=report)
        blocks.append(np.concatenate([each["states"] for each in found], axis=1))
        evaluations += sum(each["evaluations"] for each in found)
        report = {}
        done = len(blocks) - 1
        is_spent = (_DRAWS_PER_CHAIN + (done + 1) * _SWEEPS) * count > goal.max_models
        if done < next_look and not is_spent:
            continue
        # 3. Fit the mixture anew, and stop if the chains agree.
        next_look = done * _GROWTH
        states = np.concatenate(blocks[1:])[done * _SWEEPS // 3 :]
        fitted = _fitted(guess, states[..., :-1], random)
        diagnostics = diagnose(states)
        is_curved = len(fitted) >= _CURVED_COMPONENTS * len(guess)
        wanted = goal.effective_samples * (_CURVED_SAMPLES if is_curved else 1)
        if is_spent or (done >= _MIN_BLOCKS and diagnostics.suffice(wanted)):
            return Chains(states, fitted, diagnostics, evaluations)
        proposal = _proposal(fitted, guess)
        has_moved = (np.diff(blocks[-1], axis=0) != 0).any(axis=-1)
        jump_share = _MIN_JUMP_SHARE
        if len(fitted) <= len(guess):  # otherwise the shape is new, and only steps can follow it to its ends
            jump_share = float(np.clip(3 * has_moved[moves.is_jump[1:]].mean(), _MIN_JUMP_SHARE, _MAX_JUMP_SHARE))
        if done >= _BLOCKS_PER_REPORT:
            report = {f"sweep {done * _SWEEPS}": f"R-hat {diagnostics.r_hat.max():.3f} after {evaluations:,} models"}


def diagnose(states: Floats) -> Diagnostics:
    """Split R-hat of the ranks, of their distance from the median, and of being in a tail (Vehtari and others 2021).

    With so many independent chains, the scatter of their means gives the effective size directly.
    """
    half = len(states) // 2
    _, chains, columns = states.shape
    flat = states[-2 * half :].reshape(-1, columns)
    ranks = np.column_stack([np.searchsorted(np.sort(column), column) for column in flat.T]) / len(flat)
    scores = np.stack([ranks, abs(ranks - 0.5), abs(ranks - 0.5) > _TAILS]).reshape(3, 2, half, chains, columns)
    means = scores.mean(axis=2)  # [kind of score, half, chain, column]
    tiny = 1e-20  # a constant, such as the log of a flat density, passes
    within = scores.var(axis=2, ddof=1).mean(axis=(1, 2)) + tiny
    total = within * (half - 1) / half + means.var(axis=(1, 2), ddof=1)
    effective = chains * total / (means.mean(axis=1).var(axis=1, ddof=1) + tiny / len(flat))
    changes = means[:, 1] - means[:, 0]
    drift = abs(changes.mean(axis=1)) / np.sqrt(changes.var(axis=1, ddof=1) / chains + tiny)
    return Diagnostics(
        np.sqrt(total / within).max(axis=0), effective.min(axis=0).clip(max=len(flat)), drift.max(axis=0)
    )


@dataclass(frozen=True)
class _Moves:
    """All that is random in a block, as [sweep, chain]."""

    proposal: Mixture
    shapes: int  # how many of its first components shape the steps; the others are too wide
    is_jump: Any
    jumps: Floats
    normals: Floats  # of the steps, with their scales
    picks: Floats  # of the component that shapes a step
    thresholds: Floats  # a move is accepted if the log of its ratio is above

    @classmethod
    def drawn(
        cls, proposal: Mixture, shapes: int, jump_share: float, chains: int, random: np.random.Generator
    ) -> "_Moves":
        shape = _SWEEPS, chains
        dimensions = proposal.means.shape[1]
        scales = np.exp(random.uniform(*_STEP_SCALES, (*shape, 1))) / np.sqrt(dimensions)
        return cls(
            proposal,
            shapes,
            is_jump=random.random(shape) < jump_share,
            jumps=proposal.draw(_SWEEPS * chains, random).reshape(*shape, dimensions),
            normals=scales * random.standard_normal((*shape, dimensions)),
            picks=random.random((*shape, 1)),
            thresholds=-random.standard_exponential(shape),
        )


def _walk(log_density: LogDensity, moves: _Moves, starts: Floats, evaluator: Evaluator, chains: slice) -> Any:
    """Takes some chains through a block."""
    proposal = moves.proposal
    points, densities = starts[chains, :-1].copy(), starts[chains, -1].copy()
    rows = np.arange(len(points))
    # Jumps do not depend on where the chains are, so the whole block's make one batch.
    all_jumps, are_jumps = moves.jumps[:, chains], moves.is_jump[:, chains]
    found = np.empty(are_jumps.shape)
    found[are_jumps] = _within_cube(log_density, evaluator, all_jumps[are_jumps])
    evaluations = is_in_cube(all_jumps[are_jumps]).sum()
    terms = proposal.log_terms(points)
    states = []
    for sweep, is_jump in enumerate(are_jumps):
        chances = _log_shares(terms[:, : moves.shapes])
        components = (np.exp(chances).cumsum(axis=1)[:, :-1] < moves.picks[sweep, chains]).sum(axis=1)
        steps = (proposal.factors[components] * moves.normals[sweep, chains, None]).sum(axis=-1)
        trials = np.where(is_jump[:, None], all_jumps[sweep], points + steps)
        found[sweep, ~is_jump] = _within_cube(log_density, evaluator, trials[~is_jump])
        evaluations += is_in_cube(trials[~is_jump]).sum()
        # Hastings's ratio: for a jump of the mixture's densities, and for a step of the chances of its component.
        trial_terms = proposal.log_terms(trials)
        back = (_log_shares(trial_terms[:, : moves.shapes]) - chances)[rows, components]
        ratios = found[sweep] - densities + np.where(is_jump, log_sum(terms) - log_sum(trial_terms), back)
        moved = ratios > moves.thresholds[sweep, chains]
        points[moved], densities[moved], terms[moved] = trials[moved], found[sweep, moved], trial_terms[moved]
        states.append(np.column_stack([points, densities]).tolist())
    return {"states": states, "evaluations": int(evaluations)}


def _log_shares(terms: Floats) -> Floats:
    return terms - log_sum(terms)[:, None]


def _within_cube(log_density: LogDensity, evaluator: Evaluator, points: Floats) -> Floats:
    densities = np.full(len(points), -np.inf)
    if (is_within := is_in_cube(points)).any():
        densities[is_within] = log_density(evaluator, points[is_within])
    return densities


def _proposal(fitted: Mixture, guess: Mixture) -> Mixture:
    """Some jumps must go where no sample is yet. A chain stays long at such a place, which the diagnostics notice."""
    proposal = fitted.evened(_EVEN_SHARE)
    if len(fitted) > 1:
        bridges = fitted.bridges()
        proposal = proposal.joined(bridges.joined(bridges.widened(_WIDENING), 0.5), _BRIDGE_SHARE)
    return proposal.joined(guess.evened(1).widened(1 + 2 / math.sqrt(guess.means.shape[1])), _GUESS_SHARE)


def _fitted(guess: Mixture, points: Floats, random: np.random.Generator) -> Mixture:
    """Whole chains are held out, since a chain repeats its points."""
    dimensions = points.shape[-1]
    count = max(_MAX_FITTED_POINTS, 2 * dimensions**2) // 2
    training, held_out = (random.permutation(points[:, first::2].reshape(-1, dimensions))[:count] for first in (0, 1))
    return guess.fitted_to(training, held_out)
