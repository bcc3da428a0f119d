import pytest

from opengrade.calibration.agreement import Judged, agreement, tune


def table(good_passed, good_failed, bad_passed, bad_failed):
    counts = (good_passed, good_failed, bad_passed, bad_failed)
    cells = ((True, True), (True, False), (False, True), (False, False))
    return [cell for cell, count in zip(cells, counts, strict=True) for _ in range(count)]


def test_a_worked_table():
    # Observed agreement 0.7, by chance 0.5. Large-sample standard errors: 0.065 and 0.127.
    found = agreement(table(20, 5, 10, 15))
    assert (found.balanced_accuracy.value, found.kappa.value) == pytest.approx((0.7, 0.4))
    assert (found.kappa.low, found.kappa.high) == pytest.approx((0.15, 0.65), abs=0.04)
    assert found.balanced_accuracy.low == pytest.approx(0.573, abs=0.02)


def test_passing_everything_is_no_better_than_chance_however_rare_bad_items_are():
    found = agreement(table(95, 0, 5, 0))
    assert (found.balanced_accuracy.value, found.kappa.value) == (0.5, 0)


def test_a_few_perfect_items_are_no_certainty():
    assert agreement(table(5, 0, 0, 5)).kappa.low < 0.7


def test_one_label_gives_no_figure():
    assert agreement(table(5, 1, 0, 0)).kappa is None


def test_the_threshold_is_checked_on_other_items():
    items = [Judged(str(n), n % 2 == 0, 2 / 3 if n % 2 == 0 else 0.5) for n in range(100)]
    best = tune(items, present=0.8)
    assert (best.threshold, best.chosen_on, best.checked_on) == (0.66, 50, 50)
    assert (best.balanced_accuracy.value, best.balanced_accuracy_at_present.value) == (1, 0.5)
    assert tune(items[:12], present=0.8) is None
