"""Seeded simulations. `pytest -s` prints the figures that the manual quotes."""

import numpy as np
import pytest
from scipy.special import stdtr, stdtrit

from opengrade.gate.comparison import Moments
from opengrade.gate.drops import FALSE_ALARMS
from opengrade.gate.pairs import chance_of_fall, interval
from opengrade.gate.student import chance_below, quantile

TRIALS = 4000


def flips(down, up):
    def draw(random, shape):
        return random.choice([-1.0, 1.0, 0.0], shape, p=[down, up, 1 - down - up])

    return draw, up - down


def graded(before, after):
    def draw(random, shape):
        return random.beta(*after, shape) - random.beta(*before, shape)

    return draw, after[0] / sum(after) - before[0] / sum(before)


def jitter_and_collapse(random, shape):
    return np.where(random.random(shape) < 0.04, -0.9, random.normal(0, 0.02, shape))


SYSTEMS = {
    "graded": graded((8, 2), (7, 3)),
    "graded, 4% collapse": (jitter_and_collapse, -0.036),
    "5% flip, all down": flips(0.05, 0),
    "5% flip, both ways": flips(0.03, 0.02),
    "25% flip, all down": flips(0.25, 0),
    "25% flip, both ways": flips(0.15, 0.10),
}


def samples(draw, items, count, seed):
    rows = draw(np.random.default_rng(seed), (count, items))
    sums = zip(rows.sum(axis=1), (rows**2).sum(axis=1), strict=True)
    return [Moments(n=items, total=total, squares=squares) for total, squares in sums]


@pytest.mark.parametrize("items", [50, 500])
@pytest.mark.parametrize("name", SYSTEMS)
def test_the_interval_covers_the_truth(name, items):
    draw, truth = SYSTEMS[name]
    low, high = np.array([interval(each) for each in samples(draw, items, TRIALS, 1)]).T
    coverage, width = np.mean((low <= truth) & (truth <= high)), np.mean(high - low)
    print(f"\n{name}, {items} items: covers {coverage:.1%}, width {width:.3f}")
    assert coverage >= 0.93
    # An interval from -1 to 1 would cover too.
    spread = draw(np.random.default_rng(2), 100_000).std()
    assert width < 1.7 * 2 * 1.96 * spread / items**0.5


@pytest.mark.parametrize("items", [50, 500])
@pytest.mark.parametrize(
    "system", [graded((8, 2), (8, 2)), flips(0.025, 0.025), flips(0.125, 0.125)]
)
def test_equal_systems_rarely_fail_five_significant_rules(system, items, monkeypatch):
    # The same figures, as the last test shows, and a hundred times as fast.
    monkeypatch.setattr("opengrade.gate.pairs.chance_below", lambda t, freedom: stdtr(freedom, t))
    chances = [chance_of_fall(each) for each in samples(system[0], items, 5 * TRIALS, 3)]
    failed = np.mean(np.reshape(chances, (TRIALS, 5)).min(axis=1) < FALSE_ALARMS / 5)
    print(f"\n{items} items: {failed:.1%} false alarms")
    assert failed <= 0.06


def test_a_real_fall_is_found():
    chances = [chance_of_fall(each) for each in samples(flips(0.08, 0.02)[0], 500, 500, 4)]
    assert np.mean(np.array(chances) < FALSE_ALARMS / 5) > 0.95


def test_for_binary_scores_it_is_the_adjusted_interval_for_paired_proportions():
    n, up, down = 10_000, 300, 500
    rose, fell = (up + 1) / (n + 2), (down + 1) / (n + 2)
    margin = 1.959964 * ((rose + fell - (rose - fell) ** 2) / (n + 2)) ** 0.5
    found = interval(Moments(n=n, total=up - down, squares=up + down))
    assert found == pytest.approx((rose - fell - margin, rose - fell + margin), abs=1e-5)


@pytest.mark.parametrize("freedom", [2, 3, 7, 20, 51, 500, 10**4, 10**6, 10**7])
def test_the_t_distribution_is_scipys(freedom):
    assert quantile(0.975, freedom) == pytest.approx(stdtrit(freedom, 0.975), rel=1e-7)
    for t in (-3000, -40, -11, -6, -2, -0.01, 0, 1.5, 9):
        assert chance_below(t, freedom) == pytest.approx(stdtr(freedom, t), rel=1e-6, abs=1e-29)
