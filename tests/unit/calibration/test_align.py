from collections import Counter
from random import Random

from opengrade.calibration.align import CHANCE, chance_of


def test_the_chance_of_a_gain_is_exact():
    even = Counter({True: 10, False: 10})
    assert chance_of([(False, True)] * 5, even) == 1 / 32
    assert chance_of([(False, True), (True, False)], even) == 3 / 4
    assert chance_of([], even) == 1


def test_random_labels_seldom_give_a_gain():
    random, found = Random(0), 0
    for _ in range(1000):
        labels = [random.random() < 0.7 for _ in range(40)]
        # The change fails fifteen results that the judge passed.
        found += chance_of([(good, not good) for good in labels[:15]], Counter(labels)) <= CHANCE
    assert found <= 1000 * CHANCE
