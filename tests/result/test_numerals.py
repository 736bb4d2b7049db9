import numpy as np
import pytest

from hpcsuite.result import numerals

pytestmark = pytest.mark.filterwarnings("error")

RANDOM = np.random.default_rng(1)
POWERS = np.array([float(f"1e{power}") for power in range(-323, 309)])
FLOATS = {
    "none": np.empty(0),
    "special": np.array([0.0, -0.0, np.inf, -np.inf, np.nan, 5e-324, np.finfo(float).max, -1e-9, 9.995, 9.9999999]),
    "ties": np.concatenate([np.arange(4000) / 64, np.arange(4000) / 2000]),
    "powers": np.concatenate([POWERS, np.nextafter(POWERS, 0), np.nextafter(POWERS, np.inf)]),
    "ordinary": RANDOM.normal(0, 1000, 5000),
    "any size": 10 ** RANDOM.uniform(-324, 308, 3000),
}


def spelt(columns):
    return [number.tobytes().replace(b"\0", b"").decode() for number in columns.T]


@pytest.mark.parametrize("largest", [0, 9, 255, 256, 65_535, 65_536, 2**32 - 1, 2**32, 2**63 - 1])
def test_integers_are_spelt_as_python_spells_them(largest):
    edges = [10**power + step for power in range(19) for step in (-1, 0) if 10**power <= largest]
    for values in ([*edges, largest], [-largest - 1, *edges], []):
        assert spelt(numerals.integers(np.array(values, np.int64))) == [f"{value}" for value in values]


@pytest.mark.parametrize("kind", FLOATS)
@pytest.mark.parametrize("decimals", [1, 2, 3, 5, 10])
def test_floats_are_rounded_as_python_rounds_them(kind, decimals):
    values = FLOATS[kind]
    assert spelt(numerals.fixed(values, decimals)) == [f"{value:.{decimals}f}" for value in values]
    assert spelt(numerals.scientific(values, decimals)) == [f"{value:.{decimals}e}" for value in values]
