"""A small neural network for regression. scikit-learn's takes several times as long to train."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from ...arrays import Array
from .. import tuning

type Layers = list[tuple[Array, Array]]

_MOMENTUM, _MEMORY = 0.9, 0.99  # Adam's two rates (arXiv:1412.6980)
_WARM_UP = 50  # steps


def _layers(values: Array, sizes: list[int]) -> Layers:
    """Each layer's weights and biases, as views of one vector."""
    ends = np.cumsum([(before + 1) * after for before, after in pairwise(sizes)])
    blocks = zip(np.split(values, ends[:-1]), sizes[1:], strict=True)
    return [(each[:-after].reshape(-1, after), each[-after:]) for each, after in blocks]


def _forward(layers: Layers, inputs: Array) -> tuple[list[Array], list[Array]]:
    """Each layer's outputs, and the slopes of the hidden ones' smooth ramp (x + √(x² + 1)) / 2."""
    outputs, slopes = [inputs], []
    for weights, biases in layers[:-1]:
        x = outputs[-1] @ weights + biases
        root = np.sqrt(x * x + 1)
        outputs.append((x + root) / 2)
        slopes.append(outputs[-1] / root)
    return [*outputs, outputs[-1] @ layers[-1][0] + layers[-1][1]], slopes


@dataclass(frozen=True)
class Network:
    layers: Layers

    @classmethod
    def fit(
        cls, inputs: Array, targets: Array, weights: Array, steps: int, rng: np.random.Generator
    ) -> Network:
        """By Adam on Huber's loss. The inputs and the targets should be of order one."""
        inputs, targets = inputs.astype(np.float32), targets.astype(np.float32)[:, None]
        sizes = [inputs.shape[1], *tuning.HIDDEN_LAYERS, 1]
        count = sum((before + 1) * after for before, after in pairwise(sizes))
        values, gradient, mean, square = np.zeros((4, count), np.float32)
        layers, gradients = _layers(values, sizes), _layers(gradient, sizes)
        for matrix, _ in layers:
            matrix[:] = rng.standard_normal(matrix.shape) / np.sqrt(2 * len(matrix))
        drawn = rng.choice(len(inputs), 20 * len(inputs), p=weights / weights.sum())
        batches = rng.choice(drawn, (steps, tuning.TRAINING_BATCH))
        for step, batch in enumerate(batches, start=1):
            outputs, slopes = _forward(layers, inputs[batch])
            error = (outputs[-1] - targets[batch]).clip(-tuning.HUBER, tuning.HUBER) / len(batch)
            for index in reversed(range(len(layers))):
                np.matmul(outputs[index].T, error, out=gradients[index][0])
                error.sum(axis=0, out=gradients[index][1])
                if index:
                    error = error @ layers[index][0].T * slopes[index - 1]
            mean += (1 - _MOMENTUM) * (gradient - mean)
            square += (1 - _MEMORY) * (gradient * gradient - square)
            rate = tuning.LEARNING_RATE * min(step / _WARM_UP, 1) * (1 - step / steps)
            values *= 1 - rate * tuning.WEIGHT_DECAY
            values -= rate * (1 - _MEMORY**step) ** 0.5 * mean / (np.sqrt(square) + 1e-8)
        return cls([(matrix.copy(), biases.copy()) for matrix, biases in layers])

    def __call__(self, inputs: Array) -> Array:
        return _forward(self.layers, inputs.astype(np.float32))[0][-1][:, 0].astype(float)
