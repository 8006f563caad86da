"""A cheap guess at a template's likelihood, learnt from those that have been computed.

Of many candidates from a proposal q, each is kept with a probability a that follows its guessed
weight, and then has the weight L p / (q a). That is unbiased whatever the guess, and a good guess
spends the costly waveforms where they count.
"""

from dataclasses import dataclass

import numpy as np

from ...arrays import Array
from ...weights import effective_size
from .. import tuning
from .network import Network


@dataclass(frozen=True)
class Emulator:
    centre: Array
    whitening: Array
    network: Network

    @classmethod
    def fit(
        cls, features: Array, ln_target: Array, ln_weights: Array, rng: np.random.Generator
    ) -> Emulator:
        """`ln_target` is what to learn, up to a constant. The weights say where that matters."""
        known = np.isfinite(ln_target)
        features, ln_target, ln_weights = features[known], ln_target[known], ln_weights[known]
        relative = np.minimum(ln_weights - np.quantile(ln_weights, tuning.HEAVY_QUANTILE), 0)
        near = np.exp(2 * tuning.TRAINING_POWER * relative)
        near /= near.sum()
        centre = near @ features
        spread = np.sqrt(near @ (features - centre) ** 2)
        scale = (spread > 1e-9 * np.abs(centre)) / (spread + 1e-300)
        standard = (features - centre) * scale
        # Thin directions are stretched, since the likelihood's ridges lie along them.
        variances, axes = np.linalg.eigh(standard.T * near @ standard)
        whitening = scale[:, None] * axes / np.sqrt(variances + tuning.THINNEST) @ axes.T

        depth = np.quantile(ln_target, tuning.TOP_QUANTILE) + tuning.HEADROOM - ln_target
        weights = np.exp(tuning.TRAINING_POWER * relative) + tuning.LEAST_TRAINING_WEIGHT
        steps = min(int(tuning.STEPS_A_POINT * len(features)), tuning.MOST_TRAINING_STEPS)
        inputs = (features - centre) @ whitening
        return cls(centre, whitening, Network.fit(inputs, _squashed(depth), weights, steps, rng))

    def __call__(self, features: Array) -> Array:
        """Its guess, which never goes far above the best that it has seen."""
        squashed = self.network((features - self.centre) @ self.whitening)
        return -tuning.SOFT_DEPTH * np.expm1(np.clip((squashed + 1) / 2, 0, 5))


def _squashed(depth: Array) -> Array:
    """Far below the peak only the order of magnitude matters."""
    scaled = depth / tuning.SOFT_DEPTH
    return 2 * np.where(scaled > 0, np.log1p(np.abs(scaled)), scaled) - 1


def candidates_a_draw(ln_weights: Array, drawn: int) -> int:
    """About as many as give one effective sample, from the guessed weights of `drawn` of them."""
    needed = tuning.CANDIDATES_A_SAMPLE * drawn / max(effective_size(ln_weights), 1)
    return int(np.clip(needed, *tuning.CANDIDATES_A_DRAW))


def acceptance(ln_weights: Array, kept: int) -> Array:
    """Probabilities that keep about this many. None is so small that a wrong guess loses a mode."""
    floor = min(tuning.LEAST_ACCEPTANCE * kept / max(len(ln_weights), 1), 1)
    ln_odds = tuning.ACCEPTANCE_POWER * (ln_weights - np.max(ln_weights, initial=-1e300))
    low, high = -np.log(len(ln_odds) + 1), 200.0
    for _ in range(16):
        middle = (low + high) / 2
        found = np.exp(np.minimum(ln_odds + middle, 0)).clip(floor, 1)
        low, high = (low, middle) if found.sum() > kept else (middle, high)
    return found
