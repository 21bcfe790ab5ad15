import numpy as np
import pytest

from truegap.stats.two_phase import CRITICAL_Z, evenness, imbalance, is_bunched

PLACES = np.arange(1000)
STRATA = np.random.default_rng(0).choice(4, 1000, p=[0.7, 0.08, 0.12, 0.1])


@pytest.mark.parametrize(
    "labelled",
    [
        PLACES[:3],
        PLACES[:10],
        PLACES[:900],
        PLACES[-100:],
        PLACES[400:450],
        PLACES[:200:2],
        np.r_[:100, 500, 731, 990],
    ],
)
def test_a_run_of_rows_is_noticed(labelled):
    assert is_bunched(PLACES, STRATA, labelled)


def test_a_whole_stratum_of_a_sorted_file_is_no_run_of_rows():
    strata = np.sort(STRATA)
    assert not is_bunched(PLACES, strata, np.flatnonzero(strata == 1))


@pytest.mark.parametrize("labels", [2, 5, 40, 200, 900, 995])
def test_random_draws_raise_no_alarm(labels):
    random = np.random.default_rng(labels)
    lengths, topics = random.lognormal(0, 2, 1000), random.zipf(2, 1000) % 30
    for _ in range(100):
        labelled = random.choice(1000, labels, replace=False)
        assert not is_bunched(PLACES, STRATA, labelled)
        assert abs(imbalance(lengths, STRATA, labelled)) < CRITICAL_Z
        assert evenness(topics, STRATA, labelled) > 1e-6


def test_labels_on_the_longest_answers_or_one_topic_are_noticed():
    lengths = np.random.default_rng(0).lognormal(0, 1, 1000)
    assert imbalance(lengths, STRATA, np.argsort(-lengths)[:30]) > CRITICAL_Z
    assert evenness(PLACES % 3, STRATA, PLACES[::30]) < 1e-6
