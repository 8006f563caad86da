"""The parameters that shape a template, in coordinates that make the likelihood's ridges straight.

The masses become Mc^(−5/3), in which the phase is linear, and a mass ratio. A deviation becomes
the coefficient of its term in the phase. If that grows with distance, it is the coefficient for the
*effective* value, which gives the same phase at one reference distance. Templates then do not
involve distance, and the user's prior on the true value is applied afterwards, as a weight.
"""

from functools import cached_property

import numpy as np
from bilby.core.prior import LogUniform, PriorDict, Uniform
from bilby.gw import conversion
from bilby.gw.detector import InterferometerList
from scipy.special import ndtr

from ...arrays import Array, Columns, Values
from ...priors import ln_prob, support
from ...problem.problem import Problem
from ...sources import Model
from ...sources.marginalisation import (
    PROBES,
    distance_is_independent,
    distance_range,
    effect_depends_on_distance,
    probe_draws,
    probe_frequencies,
)
from ...sources.parameters import (
    DISTANCES,
    INCLINATIONS,
    MASSES,
    SPINS,
    TIDES,
    fixed_values,
    free_keys,
    to_source_arguments,
    with_distances,
)
from ...theories import Binary, Parameter
from ..histogram import Histogram
from .spins import TiltedSpin, ln_normal, to_normal

_INSPIRAL = 50.0  # Hz


class EffectiveDeviation:
    """The one sampled deviation, as its value at the reference distance."""

    def __init__(
        self, model: Model, parameter: Parameter, priors: PriorDict, network: InterferometerList
    ) -> None:
        self.parameter, self._theory = parameter, model.theory
        self.true_prior = priors[parameter.name]
        draws, frequency = probe_draws(priors), probe_frequencies(network)
        self.reference_distance = float(np.median(draws["luminosity_distance"]))
        # The example is a binary, and a frequency, at which the theory does change the phase.
        typical = draws | {parameter.name: np.median(np.abs(draws[parameter.name]))}
        acts = model.change(frequency, typical)[0] != 0
        row = int(np.argmax(acts.sum(axis=0)))
        self._example = {n: np.broadcast_to(typical[n], PROBES)[row] for n in model.arguments}
        acting = frequency[acts[:, row], 0]
        self._frequency = min(acting, key=lambda f: abs(f - _INSPIRAL), default=_INSPIRAL)

        self.coupled = effect_depends_on_distance(model, priors, network)
        moved = draws | {"luminosity_distance": self.reference_distance}
        moved[parameter.name] = draws[parameter.name] * self.scale(draws["luminosity_distance"])
        shifted, drawn = (model.change(frequency, columns) for columns in (moved, draws))
        self.exact = not self.coupled or np.allclose(shifted, drawn, rtol=1e-9, atol=0)
        """Whether the effective value does stand in for the true value and the distance."""

        self.name = f"{parameter.name}_effective" if self.coupled else parameter.name
        self.prior = self.true_prior
        """The sampler's prior. Weights undo it, so all that matters is that it reaches as far."""
        if self.coupled and self.exact:
            nearest, furthest = distance_range(priors)
            distances = np.geomspace(nearest, furthest, 64)
            reach = np.outer(support(self.true_prior), self.scale(distances))
            kind = LogUniform if reach.min() > 0 else Uniform
            self.prior = kind(reach.min(), reach.max(), self.name, unit=parameter.unit)

    def _phase(self, columns: Columns) -> Values:
        binary, values = Binary.from_parameters(columns), self._theory.own(columns)
        return self._theory.phase(self._frequency, binary, **values)

    def scale(self, distance: Values) -> Values:
        """The effective value over the true one."""
        if not self.coupled:
            return np.ones_like(distance)
        there, here = (
            self._phase(self._example | {"luminosity_distance": place})
            for place in (distance, self.reference_distance)
        )
        with np.errstate(invalid="ignore"):  # a theory may change only the amplitude
            ratio = np.abs(np.divide(there, here)) * np.ones_like(distance)
        return ratio ** (1 / self.parameter.power)

    def allowed_distances(self, effective: Array, grid: Array) -> Array:
        """For each effective value, two of the grid's distances that enclose all that it allows."""
        low, high = support(self.true_prior)
        values = effective[:, None] / self.scale(grid)
        above, below = values >= low, values <= high
        cells = (above[:, 1:] | above[:, :-1]) & (below[:, 1:] | below[:, :-1])
        return np.column_stack([grid[cells.argmax(1)], grid[::-1][cells[:, ::-1].argmax(1)]])

    def gain(self, arguments: Columns) -> Values:
        """The phase for a unit of strength, over that of an example binary."""
        unit = {self.parameter.name: self._example[self.parameter.name]}
        own, example = self._phase(arguments | unit), self._phase(self._example)
        with np.errstate(all="ignore"):  # NaN where only LAL knows the phase
            return np.abs(np.divide(own, example))


class IntrinsicSpace:
    """The prior over template coordinates.

    The deviation comes first. The others run from worst measured to best, so that along a ridge
    each is a function of those before it.
    """

    def __init__(self, problem: Problem, *, multi_component: bool) -> None:
        """A template of several components has its own inclination, and may have tilted spins."""
        model, priors, network = problem.model, problem.priors, problem.network
        free = free_keys(priors)
        self.fixed = fixed_values(priors)
        sampled = [parameter for parameter in model.theory.parameters if parameter.name in free]
        deviation = None
        if len(sampled) == 1:
            deviation = EffectiveDeviation(model, sampled[0], priors, network)
        self.deviation = deviation if deviation and deviation.exact else None
        self.integrates_distance = (
            distance_is_independent(priors)
            and not problem.constraints.involve(["luminosity_distance"])
            and bool(self.deviation or not effect_depends_on_distance(model, priors, network))
        )
        self._any_distance = float(distance_range(priors)[1])

        masses = [key for key in MASSES if key in free]
        self._masses = masses if len(masses) == 2 else []
        names = {key.removesuffix("_source") for key in masses}
        self._ordered = "symmetric_mass_ratio" in names or names == {"chirp_mass", "total_mass"}
        others = [*(() if self.integrates_distance else DISTANCES), *TIDES, *SPINS[::-1], *masses]
        angles = (*INCLINATIONS, "phi_12", "phi_jl") if multi_component else ()
        others = list(dict.fromkeys([*angles, *others]))
        self._angles = [key for key in angles if key in free]
        self._spins = TiltedSpin.among(free, priors) if multi_component else []
        others += [] if self.deviation else model.deviations
        self._plain = [key for key in others if key in free and key not in self._masses]

        self.priors = {self.deviation.name: self.deviation.prior} if self.deviation else {}
        self._ratio = len(self.priors)
        order = (*self._masses[1:], *self._plain, *self._masses[:1])
        self.priors |= {key: priors[key] for key in order}
        self.dimension = len(self.priors)
        stretched = [*self._angles, *(spin.keys[0] for spin in self._spins)]
        self.is_orientation = np.array([key in stretched for key in self.priors], bool)
        """The coordinates that leave the chirp alone. Their prior is about a unit normal."""
        self._sensitivity_varies = False
        if self.deviation:
            draws = probe_draws(priors)
            draws["luminosity_distance"] = self.deviation.reference_distance
            gains = self.deviation.gain(draws)
            self._sensitivity_varies = bool(np.all(gains > 0) and np.ptp(gains) > 1e-6)

    def _sensitivity(self, columns: Columns) -> Values:
        """The first coordinate over the strength. It makes that coordinate the phase's own."""
        if not (self.deviation and self._sensitivity_varies):
            return 1.0
        with np.errstate(all="ignore"):
            return self.deviation.gain(self.template_arguments(columns))

    @cached_property
    def deviation_histogram(self) -> Histogram:
        """Roughly the prior of the first coordinate."""
        unit = np.random.default_rng(0).random((1025, self.dimension))
        unit[:, 0] = np.linspace(1e-9, 1 - 1e-9, 1025)
        return Histogram(np.sort(self.from_unit(unit)[:, 0])[::8], np.full(128, 1 / 128))

    def ln_deviation_density(self, points: Array, columns: Columns) -> Array:
        """The prior of the first coordinate, given the others. `columns` are the points' own."""
        assert self.deviation
        value = columns[self.deviation.name]
        slope = value / points[:, 0] / self.deviation.parameter.power
        return ln_prob(self.deviation.prior, value) + np.log(np.abs(slope))

    def from_unit(self, unit: Array) -> Array:
        """Coordinates from the prior's quantiles."""
        pairs = zip(self.priors.items(), unit.T, strict=True)
        columns = {key: prior.rescale(quantiles) for (key, prior), quantiles in pairs}
        moved = {
            k: to_normal(u) for k, u in zip(self.priors, unit.T, strict=True) if k in self._angles
        }
        for spin in self._spins:
            moved |= spin.coordinates(columns)
        coordinates = [(columns | moved)[key] for key in self._plain]
        if self.deviation:
            strength = self.deviation.parameter.strength(columns[self.deviation.name])
            coordinates.insert(0, strength * self._sensitivity(columns))
        if self._masses:
            masses = conversion.generate_mass_parameters(to_source_arguments(self.fixed | columns))
            ratio = (
                masses["symmetric_mass_ratio"] if self._ordered else np.log(masses["mass_ratio"])
            )
            coordinates.insert(self._ratio, ratio)
            coordinates.append(masses["chirp_mass"] ** (-5 / 3))
        return np.reshape(coordinates, (self.dimension, len(unit))).T

    def draw(self, size: int, rng: np.random.Generator) -> Array:
        return self.from_unit(rng.random((size, self.dimension)))

    def parameters(self, points: Array) -> Columns:
        """The parameters that `priors` names. They are NaN where the coordinates mean nothing."""
        columns = dict(zip(self.priors, points.T, strict=True))
        columns |= {key: self.priors[key].rescale(ndtr(columns[key])) for key in self._angles}
        for spin in self._spins:
            columns |= spin.parameters(columns)
        if self._masses:
            columns |= self._mass_pair(points[:, -1], points[:, self._ratio], columns)
        if self.deviation:
            with np.errstate(all="ignore"):
                strength = points[:, 0] / self._sensitivity(columns)
            columns[self.deviation.name] = self.deviation.parameter.value(strength)
        return columns

    def _mass_pair(self, chirp: Array, ratio: Array, columns: Columns) -> Columns:
        with np.errstate(all="ignore"):
            if self._ordered:
                q = 2 * ratio / (1 - 2 * ratio + np.sqrt(1 - 4 * ratio))
            else:
                q = np.exp(ratio)
            eta = ratio if self._ordered else q / (1 + q) ** 2
            total = (chirp * eta) ** -0.6
            masses = {
                "chirp_mass": chirp**-0.6,
                "total_mass": total,
                "mass_1": total / (1 + q),
                "mass_2": total * q / (1 + q),
                "mass_ratio": q,
                "symmetric_mass_ratio": eta,
            }
        for key in self._masses:
            if key.endswith("_source"):
                redshift = with_distances(self.fixed | columns)["redshift"]
                masses[key] = masses[key.removesuffix("_source")] / (1 + redshift)
        return {key: masses[key] for key in self._masses}

    def ln_density(self, points: Array) -> Array:
        columns = self.parameters(points)
        total = np.zeros(len(points))
        coordinates = dict(zip(self.priors, points.T, strict=True))
        paired = [key for spin in self._spins for key in spin.keys]
        for key in (*self._plain, *self._masses):
            if key in self._angles:
                total += ln_normal(coordinates[key])
            elif key not in paired:
                total += ln_prob(self.priors[key], columns[key])
        for spin in self._spins:
            total += spin.ln_density(coordinates, columns)
        with np.errstate(all="ignore"):
            if self.deviation:
                total += self.ln_deviation_density(points, columns)
            if self._masses:
                chirp, ratio = points[:, -1], points[:, self._ratio]
                # A complex step differentiates to full precision, even next to η = 1/4.
                a, b = self._mass_pair(chirp + 1e-30j, ratio + 0j, columns).values()
                c, d = self._mass_pair(chirp + 0j, ratio + 1e-30j, columns).values()
                total += np.log(np.abs(a.imag * d.imag - b.imag * c.imag) * 1e60)
        return np.where(np.isfinite(total), total, -np.inf)

    def distance(self, columns: Columns) -> Values:
        """Each template's own distance, or NaN where distance is integrated out."""
        if self.integrates_distance:
            return np.nan
        return with_distances(self.fixed | columns)["luminosity_distance"]

    def template_arguments(self, columns: Columns) -> Columns:
        """What the source model needs to give the templates' phase."""
        if self.integrates_distance:
            columns = columns | {"luminosity_distance": self._any_distance}
        arguments = to_source_arguments(self.fixed | columns)
        if self.deviation and self.deviation.coupled:
            arguments["luminosity_distance"] = self.deviation.reference_distance
            arguments[self.deviation.parameter.name] = columns[self.deviation.name]
        return arguments
