"""The sampler against closed forms, and the division of its work."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from hpcsuite.framework.workload import Resources
from hpcsuite.workloads.scattering.gisaxs.fit.posterior.chains import diagnose, sample
from hpcsuite.workloads.scattering.gisaxs.fit.posterior.mixture import Mixture
from hpcsuite.workloads.scattering.gisaxs.fit.posterior.separation import label_modes
from hpcsuite.workloads.scattering.gisaxs.fit.settings import Sampling
from hpcsuite.workloads.scattering.gisaxs.fit.work import run_here
from hpcsuite.workloads.scattering.gisaxs.plan import FitPlan, fit_plan

WHOLE = FitPlan(candidates_per_unit=10**6)
DEFAULTS = Sampling()


def guess_of(means, deviations):
    covariances = [np.diag(np.broadcast_to(each, len(means[0])) ** 2) for each in deviations]
    return Mixture(np.full(len(means), 1 / len(means)), np.array(means, float), np.array(covariances))


def sampled(log_density, guess, goal=DEFAULTS, plan=WHOLE, seed=0):
    chains = run_here(
        sample(lambda _, points: log_density(points), guess, goal, plan, np.random.default_rng(seed)), None
    )
    return chains, chains.states[..., :-1].reshape(-1, guess.means.shape[1])


def modes_of(chains):
    return label_modes(chains.mixture, chains.states.reshape(-1, chains.states.shape[-1]))


def assert_follows(values, distribution):
    assert stats.kstest(values, distribution.cdf).statistic < 0.04  # 0.3% of the samples of 2,000 exceed that


@pytest.mark.parametrize("dimensions", [1, 6, pytest.param(20, marks=pytest.mark.slow)])
def test_a_correlated_normal_distribution_from_a_wrong_guess(dimensions):
    deviations = np.geomspace(1e-5, 1e-2, dimensions)
    correlation = 0.8 ** abs(np.subtract.outer(*[np.arange(dimensions)] * 2))
    shape = stats.multivariate_normal(cov=correlation)
    guess = guess_of([0.5 + deviations / 2], [deviations * 0.7])
    chains, points = sampled(lambda points: shape.logpdf((points - 0.5) / deviations), guess)
    assert chains.diagnostics.suffice(2000) and modes_of(chains).max() == 1
    for values in ((points - 0.5) / deviations).T:
        assert_follows(values, stats.norm)
    np.testing.assert_allclose(np.corrcoef(points.T), correlation, atol=0.08)


@pytest.mark.parametrize("seed", range(3))
def test_separate_modes_of_unlike_widths_get_their_weights(seed):
    random = np.random.default_rng(seed)
    weights, means, deviations = np.array([0.6, 0.35, 0.05]), random.uniform(0.2, 0.8, (3, 4)), [1e-4, 1e-2, 1e-3]

    def log_density(points):
        terms = [stats.norm(*each).logpdf(points).sum(axis=1) for each in zip(means, deviations, strict=True)]
        return np.logaddexp.reduce(np.log(weights)[:, None] + terms)

    chains, points = sampled(log_density, guess_of(means, np.multiply(deviations, [1.5, 0.7, 1])), seed=seed)
    labels = modes_of(chains)
    np.testing.assert_allclose(np.bincount(labels)[1:] / len(labels), weights, atol=0.03)
    np.testing.assert_allclose([points[labels == mode].mean(axis=0) for mode in (1, 2, 3)], means, atol=2e-3)


@pytest.mark.parametrize(("apart", "count"), [(2.5, 1), (7, 2)])
def test_modes_are_separate_if_few_samples_lie_between(apart, count):
    means = 0.5 + np.array([[0, 0, 0], [apart * 0.01, 0, 0]])

    def log_density(points):
        return np.logaddexp(*(-(((points - mean) / 0.01) ** 2).sum(axis=1) / 2 for mean in means))

    assert modes_of(sampled(log_density, guess_of(means, [0.01, 0.01]))[0]).max() == count


def test_a_bound_and_a_parameter_without_effect():
    chains, points = sampled(lambda points: -points[:, 0] / 1e-3, guess_of([[0, 0.9]], [[1e-3, 0.29]]))
    assert_follows(points[:, 0], stats.expon(scale=1e-3))
    assert_follows(points[:, 1], stats.uniform)
    assert modes_of(chains).max() == 1


@pytest.mark.slow
def test_a_thin_curved_valley_is_one_mode():
    def log_density(points):
        across = (points[:, 1] - 0.2 - 4 * (points[:, 0] - 0.5) ** 2) / 2e-3
        return -(((points[:, 0] - 0.5) / 0.08) ** 2 + across**2) / 2

    chains, points = sampled(log_density, guess_of([[0.5, 0.2]], [[0.08, 2e-3]]))
    assert chains.diagnostics.suffice(2000) and modes_of(chains).max() == 1
    assert_follows(points[:, 0], stats.norm(0.5, 0.08))
    assert points[:, 0].std() == pytest.approx(0.08, rel=0.04)  # the tails are the last to be reached
    assert_follows(points[:, 1] - 4 * (points[:, 0] - 0.5) ** 2, stats.norm(0.2, 2e-3))


def test_the_samples_do_not_depend_on_the_units_and_the_limit_holds():
    calls = []

    def log_density(points):
        calls.append(len(points))
        return -(((points - 0.3) / 0.05) ** 2).sum(axis=1)

    arguments = log_density, guess_of([[0.3, 0.3]], [0.05]), Sampling(max_models=6000)
    chains, points = sampled(*arguments)
    assert sum(calls) <= chains.evaluations <= 6000 and not chains.diagnostics.suffice(10**4)
    np.testing.assert_array_equal(sampled(*arguments, replace(WHOLE, candidates_per_unit=8, team=16))[1], points)


def test_the_diagnostics_know_slow_stuck_and_drifting_chains():
    random = np.random.default_rng(0)
    states = random.standard_normal((400, 500, 1))
    for sweep in range(1, len(states)):
        states[sweep] = 0.6 * states[sweep - 1] + 0.8 * states[sweep]
    found = diagnose(states)
    assert found.suffice(2000) and found.effective_samples == pytest.approx(states.size * 0.4 / 1.6, rel=0.2)
    assert diagnose(states + 5 * (np.arange(500) < 50)[:, None]).r_hat > 1.05
    assert not diagnose(states * np.linspace(1, 1.3, 400)[:, None, None]).suffice(2000)


@pytest.mark.parametrize("seed", range(3))
def test_units_cover_every_candidate_once_within_their_limit(seed):
    random = np.random.default_rng(seed)
    for _ in range(200):
        resources = Resources(bool(random.integers(2)), int(random.integers(33)))
        plan = fit_plan(10 ** random.uniform(3, 13), bool(random.integers(2)), resources)
        sizes = plan.unit_sizes(count := int(random.integers(1, 2000)))
        assert sum(sizes) == count and 1 <= min(sizes) <= max(sizes) <= plan.candidates_per_unit
        assert sizes == sorted(sizes, reverse=True)


def test_no_left_over_unit_keeps_a_team_waiting():
    plan = FitPlan(candidates_per_unit=334, team=16, least_per_unit=66)
    assert plan.unit_sizes(1152) == [72] * 16
    for count in range(335, 6000, 37):
        loads = np.zeros(plan.team)
        for size in plan.unit_sizes(count):
            loads[loads.argmin()] += size
        assert loads.max() <= count / plan.team + 2 * plan.least_per_unit
