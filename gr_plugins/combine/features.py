"""Finding the steps, cusps and narrow peaks that a smooth curve would round off.

The fit is tested against the samples, in narrow bins. Where it fails, a feature joins it.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import expit, xlogy

from ..arrays import Array
from ..weights import normalised, quantile
from .near_gr import Anchor
from .poisson import Bins, Fit, best_of, fit, fits_by_stiffness
from .samples import Samples
from .shapes import Feature, Kind, Model

# In deviance: what chance seldom gives anywhere along a smooth curve.
_SIGNIFICANT: dict[Kind, float] = {"step": 16, "cusp": 10, "peak": 22}
_COST_OF_A_PLACE: dict[Kind, float] = {"step": 6, "cusp": 2, "peak": 4}
_MISFIT = 40
_MOST_FEATURES = 8
_ROUNDINGS = (0.15, 0.3, 0.45)  # as shares of the samples, to either side
_LOCAL_SIZES = (0.1, 0.3, 1.0, 3.0)


@dataclass(frozen=True)
class Sharpened:
    fit: Fit
    bins: Bins
    misfit: bool
    """Whether some stretch still holds far more or fewer samples than the curve says."""
    rivals: list[tuple[float, Fit]]
    """The fits with a feature fewer or more, each after the deviance by which it lost."""

    def choice_errors(self, x: Array, count: int, rng: Any) -> Array:
        """Draws of what ln L would change by, had the closest call gone the other way."""
        if not self.rivals:
            return np.zeros((count, len(x)))
        margin, rival = min(self.rivals, key=lambda pair: pair[0])
        change = rival.ln_likelihood(x) - self.fit.ln_likelihood(x)
        return rng.normal(size=(count, 1)) * np.clip(change, -1, 1) * np.sqrt(expit(-margin / 4))

    def location_errors(self, x: Array, count: int, rng: Any) -> tuple[Array, Array]:
        """Draws of what the features' uncertain places do to ln L, and the likely bias at cusps.

        A cusp fitted a little to either side of its place is too blunt there, in every event.
        """
        model, bins, coefficients = self.fit.model, self.bins, self.fit.coefficients
        both = np.append(x, bins.middles)
        y, (ln_likelihood, slopes) = model.y(both), model.evaluate(model.basis(both), coefficients)
        at_x, in_bins = slice(len(x)), slice(len(x), None)
        mean = bins.mean(ln_likelihood[in_bins])
        draws, bias = np.zeros((count, len(x))), np.zeros(len(both))
        for index, feature in enumerate(model.features):
            if feature.kind == "peak":
                continue
            places, chances = _places(self.fit, bins, index)
            drawn = rng.choice(places, (count, 1), p=chances)
            sizes = coefficients[model.starts[index] : model.starts[index + 1]]
            if feature.kind == "step":
                draws += sizes[0] * ((y[at_x] > drawn).astype(float) - (y[at_x] > feature.place))
                continue
            moved = [feature.columns(y + feature.place - place) @ sizes for place in drawn]
            moved = moved - feature.columns(y) @ sizes
            # The rest of the curve would follow, and take up most of the change.
            followed = np.linalg.solve(
                self.fit.precision, slopes[in_bins].T * mean @ moved[:, in_bins].T
            )
            moved -= (slopes @ followed).T
            # At a cliff the linearised places stray further than the counts would allow.
            deviance = moved[:, in_bins] ** 2 @ mean
            draws += np.clip(moved[:, at_x] / np.sqrt(np.maximum(deviance / 4, 1))[:, None], -1, 1)
            error = np.ptp(quantile(places, chances, [0.16, 0.84])) / 2 + feature.width / 10
            left, tip, right = feature.columns(feature.place + error * np.arange(-1, 2)) @ sizes
            blunting = min(abs(tip - (left + right) / 2), 0.5)
            bias += blunting * np.exp(-np.abs(y - feature.place) / (4 * error))
        return draws, bias[at_x] - np.average(bias[in_bins], weights=mean)


def _gains(
    y: Array, places: Array, basis: Array, mean: Array, residual: Array, precision: Array
) -> dict[Kind, Array]:
    """Score tests: the deviance that a step, or a cusp, at each bin's lower edge would save."""
    y, places = y - y[len(y) // 2], places - y[len(y) // 2]

    def above(terms: Array) -> Array:
        return np.cumsum(terms[::-1], axis=0)[::-1]

    weighted, covariance = basis * mean[:, None], np.linalg.inv(precision)
    m_0, m_1, m_2, r_0, r_1 = above(
        np.column_stack([mean, mean * y, mean * y * y, residual, residual * y])
    ).T
    overlap = above(weighted)
    tests: dict[Kind, Any] = {
        "step": (r_0, m_0, overlap),
        "cusp": (
            r_1 - places * r_0,
            m_2 - 2 * places * m_1 + places**2 * m_0,
            above(weighted * y[:, None]) - places[:, None] * overlap,
        ),
    }
    inner = np.minimum(m_0, m_0[0] - m_0) > 30  # the tests overrate a few samples in a tail
    gains = {}
    for kind, (score, variance, shared) in tests.items():
        left = variance - np.einsum("ij,ij->i", shared @ covariance, shared)
        sound = inner & (left > 1e-9 * np.abs(variance))
        gains[kind] = np.where(sound, score**2 / np.where(sound, left, 1), 0)
    return gains


def _worst_stretch(counts: Array, mean: Array) -> tuple[float, slice]:
    """The run of bins that fits worst, and its deviance."""
    lengths = np.array([1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48])[:, None]
    ends = np.minimum(np.arange(len(counts)) + lengths, len(counts))
    sums = (np.cumulative_sum(terms, include_initial=True) for terms in (counts, mean))
    # With half a sample to spare, so that a lone one far out in a tail is no peak.
    found, expected = (np.maximum(total[ends] - total[:-1], 0) + 0.5 for total in sums)
    deviance = 2 * (xlogy(found, found / expected) - found + expected)
    length, first = np.unravel_index(np.argmax(deviance), deviance.shape)
    return deviance[length, first], slice(first, ends[length, first])


def _narrowest_mode(y: Array, ln_likelihood: Array, mean: Array, model: Model) -> list[Feature]:
    """Of several. A spline can pass through separate modes and still flatten them."""
    from scipy.signal import find_peaks  # slow to import, and seldom needed

    modes, peaks = find_peaks(ln_likelihood, prominence=1)[0], []
    for mode in modes:
        lower = np.flatnonzero(ln_likelihood < ln_likelihood[mode] - 0.5)
        left, right = lower[lower < mode][-1], lower[lower > mode][0]
        known = any(abs(each.place - y[mode]) < each.width * 2 for each in model.features)
        if mean[left:right].sum() > 30 and not known:
            peaks.append(Feature("peak", y[mode], (y[right] - y[left]) / 2))
    return sorted(peaks, key=lambda peak: peak.width)[: len(modes) > 1]


def _places(fitted: Fit, bins: Bins, index: int) -> tuple[Array, Array]:
    """The places that a step or a cusp could have, and the probability of each."""
    model, rows = fitted.model, bins.sampled
    feature, column = model.features[index], model.starts[index]
    y, places = model.y(bins.middles), model.y(bins.lower)
    ln_likelihood, basis = model.evaluate(model.basis(bins.middles), fitted.coefficients)
    if feature.kind == "step":
        size = fitted.coefficients[column]
        before = ln_likelihood - size * (y > feature.place)
        cost = (bins.mean(before + size) - bins.mean(before) - size * bins.counts)[rows]
        ln_chances = np.cumsum(cost) - cost
    else:  # linearised, with the smooth part of the curve free to follow
        own = slice(column, model.starts[index + 1])
        others = np.r_[:column, own.stop : basis.shape[1]]
        mean, shape = bins.mean(ln_likelihood), basis[:, own] @ fitted.coefficients[own]
        basis, precision = basis[:, others], fitted.precision[np.ix_(others, others)]
        residual = bins.counts - mean + mean * shape
        penalty = model.penalty(fitted.stiffness)[np.ix_(others, others)]
        slope = residual @ basis - penalty @ fitted.coefficients[others]
        residual -= mean * (basis @ np.linalg.solve(precision, slope))
        gains = _gains(y[rows], places, basis[rows], mean[rows], residual[rows], precision)
        ln_chances = gains["cusp"] / 2
    return places, normalised(ln_chances + np.log(np.gradient(places) + 1e-300))


class _Search:
    def __init__(self, samples: Samples, edges: Array, anchor: Anchor | None) -> None:
        self._samples, self._anchor, self._ends = samples, anchor, edges[[0, -1]]
        count = int(min(samples.effective_size / 12, 150))
        self._edges = np.append(edges, self._gaps(np.linspace(0, 1, count + 2)))

    def _gaps(self, levels: Array) -> Array:
        """The points midway between samples at these quantiles, or just beyond them all."""
        x, cumulative = self._samples.coefficient, self._samples.cumulative
        ranks = np.searchsorted(cumulative, np.clip(levels, 1e-9, 1 - 1e-9) * cumulative[-1])
        ranks = np.where(levels <= 0, ranks - 1, ranks)
        x = np.concatenate([[x[0] - (x[10] - x[0]) / 5], x, [x[-1] + (x[-1] - x[-11]) / 5]])
        return (x[ranks] + x[ranks + 1]) / 2

    def _around(self, x: float, counts: Any) -> Array:
        """The points that lie so many effective samples from x."""
        samples = self._samples
        level = samples.cumulative[np.searchsorted(samples.coefficient, x)] / samples.cumulative[-1]
        return self._gaps(level + np.asarray(counts) / samples.effective_size)

    def bins(self, model: Model) -> Bins:
        steps = [model.x(each.place) for each in model.features if each.kind == "step"]
        near = [self._around(x, np.round(4 * np.sinh(np.arange(-13, 14) / 4))) for x in steps]
        edges = np.concatenate([self._edges, model.points(27), *near])
        if anchor := self._anchor:
            edges = edges[(edges <= anchor.low) | (edges >= anchor.high)]
        edges = np.unique(np.clip(np.append(edges, self._ends), *self._ends))
        return Bins.of(self._samples, edges, model, anchor)

    def _feature(self, model: Model, kind: Kind, place: float) -> Feature:
        nearby = model.y(self._around(model.x(place), [-30, 30]))
        return Feature(kind, place, max(np.ptp(nearby) / 2, 1e-12 * abs(place), 1e-300))

    def candidates(self, fits: list[Fit], bins: Bins) -> tuple[list[Feature], float]:
        """The features that may be worth their cost, and the deviance of the worst stretch."""
        best, rows = best_of(fits), bins.sampled
        model, basis = best.model, best.model.basis(bins.middles)
        y, lower, upper = (model.y(x[rows]) for x in (bins.middles, bins.lower, bins.upper))
        found: dict[Kind, tuple[float, float]] = {}
        # A soft spline has taken up part of a feature already, so the next stiffer is tried too.
        for each in [each for each in fits if each.stiffness >= best.stiffness][-2:]:
            ln_likelihood, slopes = model.evaluate(basis, each.coefficients)
            mean, penalty = bins.mean(ln_likelihood), model.penalty(each.stiffness)
            precision = slopes.T * mean @ slopes + penalty
            gradient = (bins.counts - mean) @ slopes - penalty @ each.coefficients
            residual = bins.counts - mean * (1 + slopes @ np.linalg.solve(precision, gradient))
            gains = _gains(y, lower, slopes[rows], mean[rows], residual[rows], precision)
            for kind, gain in gains.items():
                worth = gain.max() - (each.score - best.score) - _SIGNIFICANT[kind]
                if worth > found.get(kind, (0, 0))[0]:
                    found[kind] = worth, lower[gain.argmax()]
        counts, mean = bins.counts[rows], mean[rows]
        deviance, stretch = _worst_stretch(counts, mean)

        # Samples that end abruptly leave a score test nothing to work with.
        first, last = np.flatnonzero(counts > 0)[[0, -1]]
        ends = (mean[:first].sum(), lower[first]), (mean[last + 1 :].sum(), upper[last])
        if max(ends)[0] > 5:
            found["step"] = max(ends)
        features = [self._feature(model, kind, place) for kind, (_, place) in found.items()]
        if deviance > _SIGNIFICANT["peak"]:
            low, high = lower[stretch][0], upper[stretch][-1]
            if counts[stretch].sum() > mean[stretch].sum():
                features.append(Feature("peak", (low + high) / 2, (high - low) / 3))
            if "cusp" not in found:
                features.append(self._feature(model, "cusp", (low + high) / 2))
        elif best.stiffness <= 1:
            features += _narrowest_mode(y, ln_likelihood[rows], mean, model)
        return features, deviance

    def _with(self, current: Fit, feature: Feature) -> tuple[float, list[Fit], Bins]:
        """The score of `current` on the bins that the feature needs, and the fits with it."""
        model, bins = current.model.plus(feature), self.bins(current.model.plus(feature))
        basis = current.model.basis(bins.middles)
        without = fit(current.model, current.stiffness, bins, basis, current.coefficients)
        start = None
        if feature.kind == "peak":
            near = np.abs(model.y(bins.middles) - feature.place) < feature.width
            height = (bins.counts[near].sum() + 1) / (np.exp(bins.ln_offset[near]).sum() + 1e-300)
            # The rest of the curve starts from the samples elsewhere.
            far = np.abs(model.y(bins.middles) - feature.place) > 4 * feature.width
            rest = replace(bins, counts=bins.counts * far, ln_offset=bins.ln_offset - 20 * ~far)
            start = np.zeros(model.starts[-1])
            start[: model.starts[-2]] = fit(
                current.model, 100, rest, basis, current.coefficients
            ).coefficients
            start[model.starts[-2] :][:3] = np.log(height), 0, -0.5
        elif any(each.kind == "peak" for each in model.features):
            start = np.append(current.coefficients, np.zeros(len(feature.sizes)))
        return without.score, fits_by_stiffness(model, bins, start), bins

    def _rounded_score(self, current: Fit, feature: Feature, sharp: Fit, bins: Bins) -> float:
        """A cusp is also a cheap way to bend a smooth curve, so it must beat its rounded self."""
        place, scores = current.model.x(feature.place), []
        peaked = any(each.kind == "peak" for each in current.model.features)
        for share in _ROUNDINGS if feature.kind != "peak" else ():
            nearby = self._around(place, np.array([-share, share]) * self._samples.effective_size)
            rounding = max(np.ptp(current.model.y(nearby)) / 2, feature.width)
            model = current.model.plus(replace(feature, rounding=rounding))
            start = sharp.coefficients if peaked else None
            scores.append(fit(model, sharp.stiffness, bins, model.basis(bins.middles), start).score)
        return min(scores, default=np.inf)

    def tried(self, current: Fit, feature: Feature) -> tuple[float, list[Fit], Bins]:
        """What the feature saves at its best place and size, and the fits with it."""
        before, fits, bins = self._with(current, feature)
        for _ in range(0 if feature.kind == "peak" else 2):
            places, chances = _places(best_of(fits), bins, len(current.model.features))
            place = places[np.searchsorted(np.cumsum(chances), 0.5)]
            if abs(place - feature.place) < feature.width / (50 if feature.kind == "step" else 4):
                break
            feature = self._feature(current.model, feature.kind, place)
            before, fits, bins = self._with(current, feature)
        best = best_of(fits)
        over_rounded = self._rounded_score(current, feature, best, bins) - best.score
        if feature.kind == "cusp":
            model, first = current.model.plus(replace(feature, root=True)), current.model.starts[-1]
            start = np.insert(best.coefficients, first + 1, 0)
            sharper = fit(model, best.stiffness, bins, model.basis(bins.middles), start)
            # With the other sign it would be a dimple, standing in for a rounded top.
            if sharper.score < best.score and sharper.coefficients[first + 1] * start[first] > 0:
                best = sharper
        basis = best.model.basis(bins.middles)
        for size in _LOCAL_SIZES:
            model = current.model.plus(replace(best.model.features[-1], local_size=size))
            freer = fit(model, best.stiffness, bins, basis, best.coefficients)
            if freer.score > best.score:
                break
            best = freer
        if best is not best_of(fits):
            fits = fits_by_stiffness(best.model, bins, best.coefficients)
        saved = before - best_of(fits).score - _COST_OF_A_PLACE[feature.kind]
        return min(saved, over_rounded), fits, bins


def sharpen(fits: list[Fit], samples: Samples, edges: Array, anchor: Anchor | None) -> Sharpened:
    """Adds features to these fits of a smooth model, the most needed first, while they pay."""
    search = _Search(samples, edges, anchor)
    bins = search.bins(fits[0].model)
    rivals: list[tuple[float, Fit]] = []
    while True:
        best = best_of(fits)
        candidates, worst = search.candidates(fits, bins)
        full = len(best.model.features) == _MOST_FEATURES
        trials = [search.tried(best, each) for each in candidates if not full]
        if not any(saved > 0 for saved, *_ in trials):
            rivals += [(-saved, best_of(others)) for saved, others, _ in trials]
            return Sharpened(best, bins, bool(worst > _MISFIT), rivals)
        saved, fits, bins = max(trials, key=lambda trial: trial[0])
        rivals.append((saved, best))
