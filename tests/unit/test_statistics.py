"""Estimates against values worked out by hand, and how often their intervals cover the truth."""

import numpy as np
import pytest
from helpers import REFERENCE

from tandemrl.analysis import interquartile_mean, relative_performance
from tandemrl.analysis.statistics import estimate, proportion, share_closed

TRIALS = 600


def test_relative_performance_matches_the_reference():
    case = REFERENCE["relative_performance"]
    found = relative_performance(
        active=case["inputs"]["active_return"], passive=case["inputs"]["passive_return"]
    )
    np.testing.assert_allclose(found, case["expected"]["relative"], **case["tolerance"])


def test_before_a_fork_relative_performance_is_undefined_but_the_floor_comes_from_there():
    found = relative_performance(active=[-20, 10, 20, np.nan], passive=[np.nan, 10, 0, 0])
    np.testing.assert_equal(found, [np.nan, 1, 0.5, np.nan])


def test_the_interquartile_mean_drops_a_quarter_at_each_end():
    values = np.array([900, 1, 2, 3, 10, -70, 0, 50.0])
    assert interquartile_mean(values) == (1 + 2 + 3 + 10) / 4
    for count in range(1, 9):
        assert estimate([values[:count]]).value == pytest.approx(interquartile_mean(values[:count]))


def test_the_interval_is_the_wider_of_the_trimmed_and_the_plain_t_interval():
    # Winsorized, these are 1, 1, 2, 3, 3, of deviation 1: 4.303 * 1 / (0.6 * sqrt(5)) = 3.207.
    assert estimate([np.arange(5.0)]) == pytest.approx((2, 2 - 3.207, 2 + 3.207), abs=1e-3)
    # Winsorized, these are all 9. Their own deviation is 85.42: 2.776 * 85.42 / sqrt(5) = 106.06.
    lucky = np.array([9, 9, 9, 9, 200.0])
    assert estimate([lucky]) == pytest.approx((9, 9 - 106.06, 9 + 106.06), abs=1e-2)
    assert np.isnan(estimate([np.array([1.0])]).low)


def test_an_interval_stays_within_bounds_that_the_values_keep():
    assert estimate([np.array([0.2, 0.9, 1.0])], (0, 1)) == pytest.approx((0.7, 0, 1))
    assert estimate([np.array([0.2, 0.9, 4.0])], (0, 1)).high > 4


def test_tasks_have_equal_weight_and_only_their_seeds_are_random():
    assert estimate([np.zeros(3), np.ones(9)]) == pytest.approx((0.5, 0.5, 0.5))
    # The middle half holds the second task, and a quarter of each of the others: (0 + 4 * 0.1 + 1) / 6.
    assert estimate([np.full(3, each) for each in (0, 0.1, 1)]).value == pytest.approx(1.4 / 6)


def test_the_binomial_interval_is_exact():
    # At the upper end, five misses in five have the probability 0.025.
    assert proportion(0, 5) == pytest.approx((0, 0, 1 - 0.025 ** (1 / 5)))
    assert proportion(3, 3) == pytest.approx((1, 0.025 ** (1 / 3), 1))
    assert proportion(2, 10) == pytest.approx((0.2, 0.0252, 0.5561), abs=1e-4)


@pytest.fixture(params=["normal", "gamma"])
def noise(request):
    """Draws of mean 0 and deviation 1."""
    generator = np.random.default_rng(0)
    if request.param == "normal":
        return lambda *shape: generator.normal(size=shape)
    return lambda *shape: (generator.gamma(4, size=shape) - 4) / 2


def coverage(estimates, truth):
    printed = [each for each in estimates if not np.isnan(each.value)]
    assert len(printed) > 200
    return np.mean([each.low <= truth <= each.high for each in printed])


# Each task's place and deviation, and how much of a second draw is subtracted, as in a paired difference.
DESIGNS = {
    "one task": ([0], [1], 0),
    "paired differences": ([3], [1], 0.7),
    "like tasks": ([0, 0.5, 1, 1], [1, 1, 1, 1], 0),
    "far-apart tasks": ([0, 30, 300], [1, 2, 0.5], 0),
    "differences on a calm task and a noisy one": ([0, 2], [0.3, 4], 1),
}


@pytest.mark.parametrize("seeds", [3, 5, 10])
@pytest.mark.parametrize("design", DESIGNS)
def test_intervals_cover_the_interquartile_mean_of_all_possible_seeds(noise, design, seeds):
    places, deviations, subtracted = DESIGNS[design]

    def draw(count):
        shape = len(places), count
        return np.c_[places] + np.c_[deviations] * (noise(*shape) - subtracted * noise(*shape))

    truth = interquartile_mean(draw(100_000).ravel())
    assert coverage([estimate(list(draw(seeds))) for _ in range(TRIALS)], truth) >= 0.9


@pytest.mark.parametrize("seeds", [3, 5, 10])
@pytest.mark.parametrize("gap", [2, 10])
def test_the_intervals_that_are_printed_cover_the_share_of_the_gap(noise, gap, seeds):
    shares = [
        share_closed(passive=passive, remedy=remedy + 0.6 * gap, active=active + gap)
        for passive, remedy, active in noise(2 * TRIALS, 3, seeds)
    ]
    assert 0.9 <= coverage(shares, 0.6) < 0.99
