"""One hypothesis on the fast path: its priors, its templates and their filters."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from ..arrays import Array, Columns
from ..priors import support
from ..sources import model_of
from ..sources.baseline import Components, Harmonic
from ..sources.marginalisation import distance_range
from .calibration import Calibration
from .component_filter import ComponentFilter, envelope_error
from .constraints import Constraints
from .extrinsic import ExtrinsicSpace
from .intrinsic import IntrinsicSpace
from .matched_filter import MatchedFilter, Resolution, Spectra
from .mixture import Histogram
from .orientation import Arrival, FaceOn, SkyLed
from .proposal import Part
from .series import Series

_SHEET_SNR = 25.0


class Integrand:
    """`exact` is bilby's likelihood for the same data, and `priors` have been checked."""

    def __init__(self, exact: Any, priors: Any) -> None:
        generator, network = exact.waveform_generator, exact.interferometers
        self.exact, self.priors = exact, priors
        self.model = model_of(generator.frequency_domain_source_model)
        self.settings = {"maximum_frequency": network.frequency_array[-1]}
        self.settings |= generator.waveform_arguments
        self.constraints = Constraints(priors, self.model.theory)
        self.orders = np.array(self.model.baseline.orders(self.settings))
        """The m of each of a template's components."""
        self.oriented = len(self.orders) > 1
        self.intrinsic = IntrinsicSpace(
            self.model, priors, network, self.constraints, self.oriented
        )
        self.calibration = Calibration(network, priors)
        self.sampled = self.intrinsic.priors | self.calibration.priors
        """The priors of all that is not integrated out."""
        self.template_constraints = self.constraints.decided_by(self.intrinsic.priors)
        self.late_constraints = set(self.constraints.keys) - set(self.template_constraints)
        """Those that can be applied only once the extrinsic parameters are drawn."""

        time_key = f"{exact.time_reference}_time"
        epoch = float(np.mean(support(priors[time_key])))
        self._spectra = Spectra.of(network, self.model.baseline.band(self.settings), epoch)
        examples = self.intrinsic.draw(32, np.random.default_rng(0))
        reach = self._spectra.inverse_noise @ self._typical_amplitude(examples) ** 2
        self.extrinsic = ExtrinsicSpace(
            exact, priors, np.argsort(-reach), self.orders, self.constraints.involve(["psi"])
        )
        self.guide = int(np.argmax(reach))
        """The detector whose series proposes arrival times."""
        self.arrival: Arrival | None = None
        """The loudest template's, if it is loud enough to propose the orientation."""
        self.sky_scouts: list[Part] = []
        """Densities of the angles that need only `arrival`, and so lose no mode in a refit."""
        self.tune(examples, snr=5, searching=True)

        nearest, furthest = np.log(distance_range(priors))
        edges = np.linspace(nearest, furthest, 2049)
        density = np.ones(2048)
        if self.intrinsic.integrates_distance:
            middles = np.exp((edges[1:] + edges[:-1]) / 2)
            density = priors["luminosity_distance"].prob(middles) * middles
        self.distances = Histogram(edges, density / density.sum())
        """The prior on ln D."""

    def harmonic(self, columns: Columns, nodes: Array | None = None) -> Harmonic:
        arguments = self.intrinsic.template_arguments(columns)
        nodes = self.filter.nodes if nodes is None else nodes
        return self.model.harmonic(nodes, arguments, self.settings)

    def components(self, columns: Columns, nodes: Array) -> Components:
        arguments = self.intrinsic.template_arguments(columns)
        return self.model.components(nodes, arguments, self.settings)

    def _typical_amplitude(self, points: Array) -> Array:
        frequency = self._spectra.frequency
        nodes = np.geomspace(frequency[0], frequency[-1], 100)
        harmonic = self.harmonic(self.intrinsic.parameters(points), nodes)
        present = nodes <= np.maximum(harmonic.last_frequency[:, None], nodes[1])
        return np.interp(frequency, nodes, np.nan_to_num(harmonic.amplitude * present).mean(0))

    def tune(
        self, points: Array, snr: float, refinements: int = 0, searching: bool = False
    ) -> None:
        """Sets the resolution for templates like these, to keep ln L within about 0.01."""
        nodes = np.geomspace(self._spectra.frequency[0], self._spectra.frequency[-1], 100)
        phase = self.harmonic(self.intrinsic.parameters(points), nodes).phase
        fourth = np.abs(np.diff(phase, 4)).max(axis=1) / np.log(nodes[1] / nodes[0]) ** 4
        spacing = (1 / snr / max(np.nanquantile(fourth, 0.9), 1.0)) ** 0.25
        spacing = max(spacing, 0.005)
        if self.oriented and not searching:
            spacing = min(spacing, self._envelope_spacing(points, 0.01 / snr))
        spread = 4 if snr < 12 else 5 if snr < 60 else 6
        resolution = Resolution(float(np.clip(spacing, 0.002, 0.04)), spread, 0.01 / snr**2)
        for _ in range(refinements):
            resolution = resolution.refined()
        half_window = np.abs(np.subtract(self.extrinsic.time_range, self._spectra.epoch)).max()
        half_window += self.extrinsic.longest_delay
        amplitude = self._typical_amplitude(points)
        self.filter = MatchedFilter(self._spectra, half_window, resolution, amplitude)
        if self.oriented:
            self._component_filter = ComponentFilter(self.filter, self._spectra.inverse_noise)

    def _envelope_spacing(self, points: Array, error: float) -> float:
        frequency = self._spectra.frequency
        nodes = np.geomspace(frequency[0], frequency[-1], 300)
        weights = nodes * np.interp(nodes, frequency, self._spectra.inverse_noise.sum(0))
        found = envelope_error(self.components(self.intrinsic.parameters(points), nodes), weights)
        return np.log(nodes[1] / nodes[0]) * (error / (found + 1e-30)) ** 0.25

    def choose_guide(self, points: Array) -> None:
        """Given templates with the loudest first, sets how times and angles are proposed."""
        _, series = next(self.series(self.intrinsic.parameters(points), len(points), whole=False))
        peaks = np.abs(series.coefficients).max(axis=2) ** 2 / (series.sigma_squared + 1e-30)
        self.guide = int(np.argmax(peaks.sum(axis=0)))
        loud = np.sum(peaks[0] > 5**2) > 1 and peaks[0].sum() > _SHEET_SNR**2
        if loud and not self.oriented and SkyLed.suits(self.extrinsic):
            _, series = next(self.series(self.intrinsic.parameters(points[:1]), 1))
            self.arrival = Arrival.of(series, self.guide)
            anywhere = partial(SkyLed, self.arrival, None)
            self.sky_scouts = [anywhere, FaceOn.find(anywhere(self.extrinsic))]

    def allowed(self, points: Array) -> Array:
        """Which templates meet the constraints that templates alone decide."""
        columns = self.intrinsic.parameters(points) if self.template_constraints else {}
        verdict = self.constraints.allow(columns, self.template_constraints)
        return np.broadcast_to(verdict, len(points))

    def inside(self, points: Array) -> Array:
        """The indices of the templates that lie in the prior."""
        inside = np.flatnonzero(np.isfinite(self.intrinsic.ln_density(points)))
        return inside[self.allowed(points[inside])]

    def series(
        self, columns: Columns, size: int, whole: bool = True
    ) -> Iterator[tuple[slice, Series]]:
        """The templates' matched-filter series, a batch at a time.

        Unless `whole`, they leave out precession and higher modes.
        """
        batch = max(self.filter.batch_size // (len(self.orders) if whole else 1), 1)
        for start in range(0, size, batch):
            rows = slice(start, min(start + batch, size))
            part = {key: value[rows] for key, value in columns.items()}
            part["phase"] = np.zeros(rows.stop - start)  # gives the size, even with nothing free
            factors = self.calibration.factors(part, rows.stop - start, self.filter.nodes)
            if whole and self.oriented:
                signal = self.components(part, self.filter.nodes)
                yield rows, self._component_filter(signal, factors)
            else:
                yield rows, self.filter(self.harmonic(part), factors)

    def loudness(self, points: Array) -> Array:
        """An upper estimate of ln L that needs no extrinsic parameters; -inf outside the prior."""
        result, inside = np.full(len(points), -np.inf), self.inside(points)
        columns = self.intrinsic.parameters(points[inside])
        for rows, series in self.series(columns, len(inside), whole=False):
            result[inside[rows]] = series.loudness(self.extrinsic.coincidence)
        return result
