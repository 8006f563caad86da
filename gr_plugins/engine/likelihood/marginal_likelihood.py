"""A problem's templates, the filter that gives their series, and what is summed over.

    L(template) = ∫ L(template, extrinsic) p(extrinsic) d(extrinsic)

The sum is in `extrinsic_sum.py`. The approach is that of arXiv:2210.16278 and arXiv:2404.02435.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ...arrays import Array, Columns
from ...priors import support
from ...problem.problem import Problem
from ...sources.marginalisation import distance_range
from .. import tuning
from ..coordinates.extrinsic import ExtrinsicSpace
from ..coordinates.features import features
from ..coordinates.intrinsic import IntrinsicSpace
from ..coordinates.templates import Templates
from ..histogram import Histogram
from .matched_filter import MatchedFilter, Resolution
from .polarisation import along_ellipse
from .resolution import resolution_for, typical_amplitude
from .series import Series
from .spectra import Spectra

_DISTANCE_CELLS = 2048


@dataclass(frozen=True)
class MarginalLikelihood:
    templates: Templates
    extrinsic: ExtrinsicSpace
    spectra: Spectra
    resolution: Resolution
    amplitude: Array
    """A typical template's, at the frequencies of the spectra."""
    reference: int
    """The detector whose series proposes arrival times."""
    corrected: bool = False
    """Whether each draw is also weighted by bilby's exact likelihood over the fast one."""

    @classmethod
    def of(cls, problem: Problem) -> MarginalLikelihood:
        """Fine enough to search with."""
        templates = Templates.of(problem)
        epoch = float(np.mean(support(problem.priors[f"{problem.exact.time_reference}_time"])))
        spectra = Spectra.of(problem.network, problem.model.baseline.band(problem.settings), epoch)
        points = templates.intrinsic.draw(32, np.random.default_rng(0))
        amplitude = typical_amplitude(templates, spectra, points)
        ranking = np.argsort(-spectra.inverse_noise @ amplitude**2)
        extrinsic = ExtrinsicSpace(problem, ranking, templates.orders)
        resolution = resolution_for(templates, spectra, points, tuning.SEARCH_SNR, envelopes=False)
        return cls(templates, extrinsic, spectra, resolution, amplitude, int(ranking[0]))

    def tuned(self, points: Array, snr: float, *, searching: bool = False) -> MarginalLikelihood:
        """For a signal of this SNR, that these templates fit."""
        amplitude = typical_amplitude(self.templates, self.spectra, points)
        tuned = replace(self.resolving(points, snr, searching=searching), amplitude=amplitude)
        columns = self.intrinsic.parameters(points)
        _, series = next(tuned.series(columns, len(points), whole=False))
        return replace(tuned, reference=int(np.argmax(series.peak_snr_squared.sum(axis=0))))

    def resolving(
        self, points: Array, snr: float, *, searching: bool = False
    ) -> MarginalLikelihood:
        """As `tuned`, but only the resolution changes. A search needs no envelopes."""
        given = self.templates, self.spectra, points, max(snr, tuning.LEAST_SNR)
        envelopes = self.templates.multi_component and not searching
        return replace(self, resolution=resolution_for(*given, envelopes=envelopes))

    def rough(self) -> MarginalLikelihood:
        """Good enough to rank templates by, and several times cheaper."""
        spectra = self.spectra.holding(tuning.ROUGH_SHARE)
        spacing = tuning.ROUGH_SPACING * self.resolution.node_spacing
        resolution = Resolution(spacing, tuning.ROUGH_SPREAD, tuning.ROUGH_ALIASING)
        amplitude = self.amplitude[: len(spectra.frequency)]
        return replace(self, spectra=spectra, resolution=resolution, amplitude=amplitude)

    def refined(self, steps: int = 1) -> MarginalLikelihood:
        return replace(self, resolution=self.resolution.refined(steps))

    @property
    def problem(self) -> Problem:
        return self.templates.problem

    @property
    def intrinsic(self) -> IntrinsicSpace:
        return self.templates.intrinsic

    @cached_property
    def preset(self) -> tuning.Preset:
        cheap = self.problem.model.baseline.is_cheap(self.problem.settings)
        return tuning.CHEAP if cheap and not self.templates.multi_component else tuning.COSTLY

    @cached_property
    def filter(self) -> MatchedFilter:
        half_window = np.abs(np.subtract(self.extrinsic.time_range, self.spectra.epoch)).max()
        half_window += self.extrinsic.longest_delay
        return MatchedFilter(self.spectra, half_window, self.resolution, self.amplitude)

    @cached_property
    def distances(self) -> Histogram:
        """The prior on ln D."""
        nearest, furthest = np.log(distance_range(self.problem.priors))
        edges = np.linspace(nearest, furthest, _DISTANCE_CELLS + 1)
        density = np.ones(_DISTANCE_CELLS)
        if self.intrinsic.integrates_distance:
            middles = np.exp((edges[1:] + edges[:-1]) / 2)
            density = self.problem.priors["luminosity_distance"].prob(middles) * middles
        return Histogram(edges, density / density.sum())

    @cached_property
    def loud_frequencies(self) -> Array:
        power = np.cumsum(self.amplitude**2 * self.spectra.inverse_noise.sum(axis=0))
        return np.interp(tuning.LOUD_SHARES, power / power[-1], self.spectra.frequency)

    def features(self, points: Array) -> Array:
        """For an emulator, if templates cost enough to need one."""
        if not (self.preset.emulates and self.intrinsic.dimension and len(points)):
            return np.empty((len(points), 0))
        return features(self.templates, points, self.loud_frequencies)

    def series(
        self, columns: Columns, size: int, whole: bool = True
    ) -> Iterator[tuple[slice, Series]]:
        """The templates' matched-filter series, a batch at a time. `whole` is as in `signal`."""
        templates, nodes = self.templates, self.filter.nodes
        batch = self.filter.batch_size(len(templates.orders) if whole else 1)
        for start in range(0, size, batch):
            rows = slice(start, min(start + batch, size))
            part = {key: value[rows] for key, value in columns.items()}
            part["phase"] = np.zeros(rows.stop - start)  # gives the size, even with nothing free
            factors = templates.calibration.factors(part, rows.stop - start, nodes)
            signal, offset = (
                templates.signal(part, nodes, whole=whole),
                np.zeros(len(part["phase"])),
            )
            if whole and self.extrinsic.turns_psi:
                signal, offset = along_ellipse(signal, self.filter.node_weights)
            yield rows, replace(self.filter(signal, factors), psi_offset=offset)

    def incoherent_ln_likelihood(self, points: Array) -> Array:
        """Σ ρ²/2 over the detectors, an upper estimate of ln L. It is -inf outside the prior."""
        result, inside = np.full(len(points), -np.inf), self.templates.inside(points)
        columns = self.intrinsic.parameters(points[inside])
        for rows, series in self.series(columns, len(inside), whole=False):
            result[inside[rows]] = series.incoherent_ln_likelihood(self.extrinsic.coincidence)
        return result
