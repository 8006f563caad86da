"""The likelihood times the prior of one hypothesis, as the fast path evaluates it."""

from collections.abc import Iterator
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
import pandas as pd
from bilby.core.prior import Uniform

from ..arrays import Array, Columns
from ..priors import ln_prob, support
from ..sources import model_of
from ..sources.baseline import Components, Harmonic
from ..sources.parameters import free_keys, with_derived
from . import coherent_sum
from .calibration import Calibration
from .coherent_sum import Effort
from .component_filter import ComponentFilter, envelope_error
from .constraints import Constraints
from .extrinsic import ExtrinsicSpace
from .intrinsic import IntrinsicSpace, distance_range
from .matched_filter import MatchedFilter, Resolution, Series, Spectra
from .mixture import Histogram
from .orbital_phase import posterior_phases
from .proposal import Proposal


@dataclass(frozen=True)
class Rows:
    """Arrays with one row a template."""

    @classmethod
    def join(cls, parts: list[Self]) -> Self:
        return cls(*(np.concatenate([getattr(p, f.name) for p in parts]) for f in fields(cls)))


@dataclass(frozen=True)
class Picks(Rows):
    """A few sets of extrinsic parameters for each template, drawn by their likelihood.

    A template's weights add up to its marginal likelihood, times the user's prior on the deviation
    over the sampler's. `ln_bare_weight` leaves the user's prior out.
    """

    angles: Array
    time: Array
    distance: Array
    deviation: Array
    ln_bare_weight: Array
    ln_weight: Array
    ln_likelihood: Array
    concentration: Array
    """The sum of the squared shares of the terms: 1 if one term gave the whole likelihood."""


@dataclass(frozen=True)
class AnglePool:
    points: Array
    rows: coherent_sum.Pool


class Integrand:
    """`exact` is bilby's likelihood for the same data, and `priors` have been checked."""

    def __init__(self, exact: Any, priors: Any) -> None:
        generator, network = exact.waveform_generator, exact.interferometers
        self.exact, self.priors = exact, priors
        self.model = model_of(generator.frequency_domain_source_model)
        self._settings = {"maximum_frequency": network.frequency_array[-1]}
        self._settings |= generator.waveform_arguments
        self.constraints = Constraints(priors, self.model.theory)
        self.orders = np.array(self.model.baseline.orders(self._settings))
        """The m of each of a template's components."""
        self.oriented = len(self.orders) > 1
        self.intrinsic = IntrinsicSpace(
            self.model, priors, self.constraints.involve_distance, self.oriented
        )
        self.calibration = Calibration(network, priors)
        self.sampled = self.intrinsic.priors | self.calibration.priors
        """The priors of all that is not integrated out."""
        self.template_constraints = self.constraints.decided_by(self.intrinsic.priors)
        self._other_constraints = set(self.constraints.keys) - set(self.template_constraints)

        time_key = f"{exact.time_reference}_time"
        epoch = float(np.mean(support(priors[time_key])))
        self._spectra = Spectra.of(network, self.model.baseline.band(self._settings), epoch)
        examples = self.intrinsic.draw(32, np.random.default_rng(0))
        reach = self._spectra.inverse_noise @ self._typical_amplitude(examples) ** 2
        self.extrinsic = ExtrinsicSpace(exact, priors, np.argsort(-reach), self.orders)
        self.guide = int(np.argmax(reach))
        """The detector whose series proposes arrival times."""
        self.tune(examples, snr=5, searching=True)

        nearest, furthest = np.log(distance_range(priors))
        edges = np.linspace(nearest, furthest, 2049)
        density = np.ones(2048)
        if self.intrinsic.integrates_distance:
            middles = np.exp((edges[1:] + edges[:-1]) / 2)
            density = priors["luminosity_distance"].prob(middles) * middles
        self._distances = Histogram(edges, density / density.sum())
        cell = max((edges[-1] - edges[0]) / 2048, 1e-300)
        self._distance_prior = coherent_sum.DistancePrior(
            edges[0], cell, self._distances.masses / cell
        )

    def harmonic(self, columns: Columns, nodes: Array | None = None) -> Harmonic:
        arguments = self.intrinsic.template_arguments(columns)
        nodes = self.filter.nodes if nodes is None else nodes
        return self.model.harmonic(nodes, arguments, self._settings)

    def components(self, columns: Columns, nodes: Array) -> Components:
        arguments = self.intrinsic.template_arguments(columns)
        return self.model.components(nodes, arguments, self._settings)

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
        """Lets the detector in which these templates are loudest propose the arrival times."""
        _, series = next(self.series(self.intrinsic.parameters(points), len(points), whole=False))
        peaks = np.abs(series.coefficients).max(axis=2) ** 2 / (series.sigma_squared + 1e-30)
        self.guide = int(np.argmax(peaks.sum(axis=0)))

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

    def pool(self, proposal: Proposal, size: int, rng: np.random.Generator) -> AnglePool:
        points, ln_weight = proposal.draw(self.extrinsic, size, rng)
        response = self.extrinsic.response(self.extrinsic.parameters(points), len(points))
        guide = response.delay[:, self.guide]
        delay = response.delay - guide[:, None]
        carrier = np.tile(np.exp(2j * np.pi * self.filter.carrier * delay), len(self.orders))
        rows = coherent_sum.Pool(
            np.ascontiguousarray(response.factor.conj() * carrier),
            np.ascontiguousarray(delay / self.filter.step),
            -guide / self.filter.step,
            ln_weight + np.log(len(points) / size),
            self._distances.rescale(rng.random(len(points))),
        )
        return AnglePool(points, rows)

    def terms(
        self, columns: Columns, size: int, pool: AnglePool, effort: Effort, rng: np.random.Generator
    ) -> Iterator[tuple[Any, ...]]:
        """By batch of templates: the ln terms, and their pool rows, times and distances."""
        start, step, carrier = self.filter.start, self.filter.step, self.filter.carrier
        first, last = (np.subtract(self.extrinsic.time_range, self._spectra.epoch) - start) / step
        window = coherent_sum.Window(
            *(first, last, self.guide if (last - first) * step > 2e-3 else -1),
            *(2 * np.pi * carrier * start, 2 * np.pi * carrier * step),
            self.extrinsic.integrates_phase,
        )
        given = np.full(size, self.intrinsic.distance(columns))
        for rows, series in self.series(columns, size):
            offsets = rng.integers(len(pool.points), size=rows.stop - rows.start)
            ln_terms, *drawn = coherent_sum.terms(
                *(series.coefficients, series.sigma_squared, series.gram, self.orders, given[rows]),
                *(offsets, effort.candidates, pool.rows, window, self._distance_prior),
                rng.random((len(offsets), effort.terms, 4 if np.ptp(self.orders) else 3)),
            )
            ln_terms[series.failed] = -np.inf
            yield rows, ln_terms, *drawn

    def marginalise(
        self, columns: Columns, size: int, pool: AnglePool, effort: Effort, rng: np.random.Generator
    ) -> tuple[Picks, Array, Array]:
        """The templates' picks, and each term's share and row of the pool."""
        picks = effort.picks
        ln_likelihood, shares = np.empty(size), np.empty((size, effort.terms), np.float32)
        used, row = np.empty((size, effort.terms), int), np.empty((size, picks), int)
        time, distance = np.empty((2, size, picks))
        for rows, ln_terms, *drawn in self.terms(columns, size, pool, effort, rng):
            ln_likelihood[rows], shares[rows], chosen = coherent_sum.summarise(
                ln_terms, rng.random(len(ln_terms)), picks
            )
            used[rows] = drawn[0]
            row[rows], time[rows], distance[rows] = (
                np.take_along_axis(a, chosen, 1) for a in drawn
            )
        time = self._spectra.epoch + (self.filter.start + time * self.filter.step)
        time = np.clip(time, *self.extrinsic.time_range)

        ln_bare = np.repeat(ln_likelihood[:, None] - np.log(picks), picks, axis=1)
        ln_weight, value = ln_bare, np.zeros((size, picks))
        time_prior = self.priors[self.extrinsic.time_key]
        if not (time_prior.is_fixed or type(time_prior) is Uniform):
            ln_bare += ln_prob(time_prior, time) + np.log(np.ptp(self.extrinsic.time_range))
        deviation = self.intrinsic.deviation
        if deviation:
            effective, scale = columns[deviation.name], deviation.scale(distance)
            value = effective[:, None] / scale
            ln_bare -= ln_prob(deviation.prior, effective)[:, None] + np.log(scale)
        if self._other_constraints:
            whole = self.assemble(
                {key: np.repeat(column, picks) for key, column in columns.items()},
                *(pool.points[row.ravel()], time.ravel(), distance.ravel(), value.ravel()),
            )
            ln_bare[
                ~self.constraints.allow(whole, self._other_constraints).reshape(-1, picks)
            ] = -np.inf
        if deviation:
            ln_weight = ln_bare + ln_prob(deviation.true_prior, value)
        concentration = np.einsum("ik,ik->i", shares, shares)
        return (
            Picks(
                pool.points[row],
                time,
                distance,
                value,
                ln_bare,
                ln_weight,
                ln_likelihood,
                concentration,
            ),
            shares,
            used,
        )

    def assemble(
        self, templates: Columns, angles: Array, time: Array, distance: Array, deviation: Array
    ) -> Columns:
        """Templates' parameters and one pick each, under the names of the user's priors."""
        columns = templates | self.extrinsic.parameters(angles) | {self.extrinsic.time_key: time}
        if self.intrinsic.integrates_distance:
            columns["luminosity_distance"] = distance
        if self.intrinsic.deviation:
            columns[self.intrinsic.deviation.parameter.name] = deviation
        return columns

    def complete(self, columns: Columns, rng: np.random.Generator) -> Columns:
        """Adds to assembled points their fixed values, phase, SNRs and ln likelihood ratio."""
        size = len(columns[self.extrinsic.time_key])
        response = self.extrinsic.response(columns, size)
        templates = {key: columns[key] for key in self.sampled}
        distance: Any = columns.get("luminosity_distance", self.intrinsic.distance(templates))
        factor = response.factor / np.reshape(distance, (-1, 1))
        arrival = (columns[self.extrinsic.time_key] - self._spectra.epoch)[:, None] + response.delay
        detectors, parts = arrival.shape[1], len(self.orders)
        factor, values = np.ascontiguousarray(factor.conj()), np.empty(factor.shape, complex)
        gram = np.empty((size, detectors, parts, parts), complex)
        for rows, series in self.series(templates, size):
            values[rows], gram[rows] = series.at(np.tile(arrival[rows], parts)), series.gram

        columns = {k: np.full(size, v) for k, v in self.intrinsic.fixed.items()} | columns
        if self.extrinsic.integrates_phase:
            columns["phase"] = self._draw_phase(factor, values, gram, rng)
            factor *= self.extrinsic.phase_factor(-columns["phase"])
        overlap = (factor * values).reshape(size, parts, detectors).sum(axis=1)
        factor = factor.reshape(size, parts, detectors)
        norm = np.einsum("nad,ndab,nbd->nd", factor, gram, factor.conj()).real.clip(0)
        columns["log_likelihood"] = np.sum(overlap.real - norm / 2, axis=1)
        for index, ifo in enumerate(self.exact.interferometers):
            optimal = np.sqrt(norm[:, index])
            columns[f"{ifo.name}_optimal_snr"] = optimal
            columns[f"{ifo.name}_matched_filter_snr"] = overlap[:, index].conj() / (optimal + 1e-30)
        geocent_time = columns[self.extrinsic.time_key] - response.clock_delay
        return {"ra": response.ra, "dec": response.dec, "geocent_time": geocent_time} | columns

    def _draw_phase(
        self, factor: Array, values: Array, gram: Array, rng: np.random.Generator
    ) -> Array:
        prior, period = self.priors["phase"], self.extrinsic.phase_period
        if np.ptp(self.orders):
            uniform = rng.random((len(factor), 2))
            phase = posterior_phases(factor, values, gram, self.orders, uniform)
        else:
            total = (factor * values).sum(axis=1)
            phase = rng.vonmises(np.angle(total), np.abs(total)) / 2
        periods = rng.integers(round(prior.width / period), size=len(factor))
        phase = (phase - prior.minimum) % period + period * periods + prior.minimum
        return np.minimum(phase, prior.maximum)

    def posterior(self, completed: Columns) -> pd.DataFrame:
        """Completed points as bilby's table, with the derived columns."""
        keys = free_keys(self.priors)
        ln_prior = sum(ln_prob(self.priors[key], completed[key]) for key in keys)
        columns = with_derived(completed, self.model.theory) | {"log_prior": ln_prior}
        if self.intrinsic.deviation and self.intrinsic.deviation.coupled:
            del columns[self.intrinsic.deviation.name]
        return pd.DataFrame(columns)
