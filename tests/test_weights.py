"""Importance weights, against closed forms."""

import numpy as np
import pytest

from gr_plugins.weights import unseen_share


@pytest.mark.parametrize("shape", [0.3, 0.5, 0.7])
def test_the_unseen_share_is_what_a_pareto_law_holds_beyond_the_greatest_draw(shape):
    ratios = []
    for seed in range(20):
        weights = np.random.default_rng(seed).random(20_000) ** -shape
        beyond = weights.max() ** (1 - 1 / shape)
        ratios.append(unseen_share(np.log(weights)) / beyond)
    assert np.median(ratios) == pytest.approx(1.2, rel=0.6)


def test_even_weights_leave_next_to_nothing_unseen():
    assert unseen_share(np.append(np.zeros(1000), -np.inf)) == pytest.approx(1e-3)
