"""The corrected pass rate, in seeded simulations."""

from random import Random
from statistics import mean

import pytest

from opengrade.gate.corrected import corrected, wilson


def audits(truth, passes_good, passes_bad, *, size=2000, labels=50, skips=0.0, trials=1500):
    """Yields people's true pass rate, an estimate of it, and the labels behind that.

    With `skips`, people skip that share of the results that the judge passed wrongly.
    """
    random = Random(f"{truth}{passes_good}{passes_bad}")
    for trial in range(trials):
        if trial % 100 == 0:
            good = [random.random() < truth for _ in range(size)]
            run = [(random.random() < (passes_good if g else passes_bad), g) for g in good]
            passed = sum(judge for judge, _ in run)
        audit = [
            (judge, None if judge and not label and random.random() < skips else label)
            for judge, label in random.sample(run, labels)
        ]
        yield sum(good) / size, corrected(audit, passed, size - passed), audit


def coverage(*judge, **how):
    return mean(rate.low <= truth <= rate.high for truth, rate, _ in audits(*judge, **how))


@pytest.mark.parametrize("truth", [0.3, 0.6, 0.8, 0.95])
@pytest.mark.parametrize("judge", [(0.98, 0.5), (0.7, 0.05), (0.95, 0.05), (0.6, 0.6)])
def test_the_interval_covers_the_truth_whatever_the_bias(truth, judge):
    assert coverage(truth, *judge) >= 0.93


def test_it_holds_when_the_audit_is_half_of_the_run():
    assert coverage(0.7, 0.95, 0.4, size=100) >= 0.93


def test_a_good_judge_narrows_it():
    ours, alone = [], []
    for _, rate, audit in audits(0.7, 0.95, 0.05, trials=300):
        low, high = wilson(mean(label for _, label in audit), 50, 2000)
        ours.append(rate.high - rate.low)
        alone.append(high - low)
    assert mean(ours) < 0.75 * mean(alone)


def test_skipping_the_hard_ones_earns_nothing():
    assert coverage(0.6, 0.98, 0.5, skips=0.9) >= 0.93
    assert abs(mean(r.pass_rate - t for t, r, _ in audits(0.6, 0.98, 0.5, skips=0.9))) < 0.01


def test_too_few_labels_give_no_figure():
    rate = corrected([(True, True)] * 19 + [(True, None)] * 10, 900, 100)
    assert (rate.labels, rate.unknown, rate.pass_rate, rate.low) == (19, 10, None, None)


def test_a_whole_audit_is_exact_and_missing_answers_stay_failed():
    rate = corrected([(True, True), (True, False), (False, True)], 2, 1, unjudged=1)
    assert (rate.low, rate.pass_rate, rate.high) == (0.5, 0.5, 0.5)
