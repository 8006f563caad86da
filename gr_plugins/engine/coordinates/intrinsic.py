"""The parameters that shape a template, in coordinates that make the likelihood's ridges straight.

The masses become Mc^(−5/3), in which the phase is linear, and a mass ratio.
"""

from functools import cache, cached_property, partial

import numpy as np
from bilby.gw import conversion
from scipy.special import ndtr

from ...arrays import Array, Columns, Values
from ...priors import ln_prob
from ...problem.problem import Problem
from ...sources.marginalisation import (
    distance_is_independent,
    distance_range,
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
from ..histogram import Histogram
from .deviations import deviations_of
from .spins import TiltedSpin, ln_normal, to_normal


class IntrinsicSpace:
    """The prior over template coordinates.

    The deviations come first. The others run from worst measured to best, so that along a ridge
    each is a function of those before it.
    """

    def __init__(self, problem: Problem, *, multi_component: bool, turns: bool) -> None:
        """A template of several components has its own inclination, and may have tilted spins.

        `turns` is whether the theory's effect depends on that inclination.
        """
        model, priors = problem.model, problem.priors
        free = free_keys(priors)
        self.fixed = fixed_values(priors)
        self.deviations, free_of_distance = deviations_of(problem)
        self.integrates_distance = (
            free_of_distance
            and distance_is_independent(priors)
            and not problem.constraints.involve(["luminosity_distance"])
        )
        self._any_distance = float(distance_range(priors)[1])

        masses = [key for key in MASSES if key in free]
        self._masses = masses if len(masses) == 2 else []
        names = {key.removesuffix("_source") for key in masses}
        self._ordered = "symmetric_mass_ratio" in names or names == {"chirp_mass", "total_mass"}
        others = [*(() if self.integrates_distance else DISTANCES), *TIDES, *SPINS[::-1], *masses]
        sky = ("ra", "dec") * model.theory.uses_sky
        angles = (*sky, *INCLINATIONS, "phi_12", "phi_jl") if multi_component else ()
        taken = {
            *SPINS,
            *DISTANCES,
            *INCLINATIONS,
            "phase",
            *(d.parameter.name for d in self.deviations),
        }
        own = [key for key in model.arguments if key not in taken]
        others = list(dict.fromkeys([*angles, *others, *own]))
        self._angles = [key for key in angles if key in free]
        self._spins = TiltedSpin.among(free, priors) if multi_component else []
        self._plain = [key for key in others if key in free and key not in self._masses]

        self.priors = {deviation.name: deviation.prior for deviation in self.deviations}
        self._ratio = len(self.priors)
        order = (*self._masses[1:], *self._plain, *self._masses[:1])
        self.priors |= {key: priors[key] for key in order}
        self.dimension = len(self.priors)
        stretched = {*self._angles, *(spin.keys[0] for spin in self._spins)}
        self.is_orientation = np.array([key in stretched for key in self.priors], bool)
        """The coordinates whose prior is about a unit normal."""
        shaping = {*sky, *INCLINATIONS * turns}
        self.leaves_chirp = self.is_orientation & np.array(
            [key not in shaping for key in self.priors], bool
        )
        """Those of them that do not change the dominant harmonic's phase or amplitude."""

    def _sensitivities(self, columns: Columns) -> list[Values]:
        arguments = cache(partial(self.template_arguments, columns))
        return [deviation.sensitivity(arguments) for deviation in self.deviations]

    @cached_property
    def deviation_histogram(self) -> Histogram:
        """Roughly the prior of the first coordinate."""
        unit = np.random.default_rng(0).random((1025, self.dimension))
        unit[:, 0] = np.linspace(1e-9, 1 - 1e-9, 1025)
        return Histogram(np.sort(self.from_unit(unit)[:, 0])[::8], np.full(128, 1 / 128))

    def ln_deviation_densities(self, points: Array, columns: Columns) -> Array:
        """By point and deviation. `columns` are the points' own."""
        pairs = zip(self.deviations, points.T, strict=False)
        densities = [deviation.ln_density(coordinate, columns) for deviation, coordinate in pairs]
        return np.reshape(densities, (len(densities), len(points))).T

    def from_unit(self, unit: Array) -> Array:
        """Coordinates from the prior's quantiles."""
        pairs = zip(self.priors.items(), unit.T, strict=True)
        columns = {key: prior.rescale(quantiles) for (key, prior), quantiles in pairs}
        moved = {
            k: to_normal(u) for k, u in zip(self.priors, unit.T, strict=True) if k in self._angles
        }
        for spin in self._spins:
            moved |= spin.coordinates(columns)
        deviations = zip(self.deviations, self._sensitivities(columns), strict=True)
        coordinates = [
            d.parameter.coefficient(columns[d.name]) * factor for d, factor in deviations
        ]
        coordinates += [(columns | moved)[key] for key in self._plain]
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
        for deviation, factor in zip(self.deviations, self._sensitivities(columns), strict=True):
            with np.errstate(all="ignore"):
                coefficient = columns[deviation.name] / factor
            columns[deviation.name] = deviation.parameter.value(coefficient)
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
            total += self.ln_deviation_densities(points, columns).sum(axis=1)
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
        for deviation in (each for each in self.deviations if each.coupled):
            arguments["luminosity_distance"] = deviation.reference_distance
            arguments[deviation.parameter.name] = columns[deviation.name]
        return arguments
