"""The fast path as a bilby likelihood."""

import io
from functools import cached_property
from pathlib import Path
from typing import Any

import bilby
import numpy as np
from bilby.gw.likelihood import GravitationalWaveTransient

from ..arrays import Array, Columns
from ..errors import InputError
from ..sources import model_of
from ..sources.parameters import dependent_keys, draw_unconstrained, free_keys, to_source_arguments
from ..theories.cosmology import CarriedCosmology
from .calibration import PREFIX
from .coherent_sum import Effort
from .completion import as_table, assemble, complete
from .fingerprint import fingerprint, set_aside_stale_checkpoint
from .importance import Solution, solve
from .integrand import Integrand
from .marginal import AnglePool, Picks, draw_pool, marginalise
from .noise_checks import check_noise_level
from .prior_checks import check_priors, copy_priors
from .rounds import Unsupported
from .straight_cube import StraightCube
from .weights import ln_sum, resample

_STOCK_GENERATORS = (
    bilby.gw.WaveformGenerator,
    bilby.gw.waveform_generator.LALCBCWaveformGenerator,
)
_CALIBRATIONS = (bilby.gw.calibration.Recalibrate, bilby.gw.calibration.CubicSpline)
_FLAGS = {"luminosity_distance": "distance", "geocent_time": "time"}
_PICKS = 64


def require_fast_path(exact: Any, priors: Any) -> None:
    """Raises Unsupported, with the reason, if the fast path cannot do this analysis."""
    generator = exact.waveform_generator
    model = model_of(generator.frequency_domain_source_model)
    settings = generator.waveform_arguments
    if reason := model.baseline.why_not_fast(settings):
        raise Unsupported(reason)
    if type(generator) not in _STOCK_GENERATORS:
        raise Unsupported(f"the waveform generator is a {type(generator).__name__}")
    if generator.parameter_conversion not in model.baseline.conversions:
        raise Unsupported("the conversion function is not bilby's own")
    if any(type(ifo.calibration_model) not in _CALIBRATIONS for ifo in exact.interferometers):
        raise Unsupported("the calibration model is not CubicSpline")
    if any(ifo.reference_time is not None for ifo in exact.interferometers):
        raise Unsupported("a detector has its own reference time")
    if keys := dependent_keys(priors):
        raise Unsupported(f"the prior on {keys[0]} depends on another parameter")
    if "delta_phase" in priors:
        raise Unsupported("delta_phase is sampled")
    draws = to_source_arguments(draw_unconstrained(priors, 64, np.random.default_rng(0)))
    for key in free_keys(priors):
        if len(np.unique(draws[key])) < 48:
            raise Unsupported(f"the prior on {key} is discrete")
    try:
        model.check({key: np.ravel(v)[0] for key, v in draws.items()}, settings, uniform=False)
    except InputError:
        raise Unsupported(f"LAL applies {model.theory_name} only on a uniform grid") from None
    aligned = len(model.baseline.orders(settings)) == 1
    for body in "12" if aligned and "a_1" in model.arguments else "":
        if np.any(draws[f"a_{body}"] * np.sin(draws[f"tilt_{body}"]) > 1e-12):
            raise Unsupported("the spins precess")


class FastLikelihood(GravitationalWaveTransient):
    """The likelihood with sky position, orientation, phase, time and distance integrated out.

    Like bilby's marginalised likelihoods, it edits `priors`: pass the same object to
    `bilby.run_sampler`. The integrated parameters leave it. A deviation that grows with distance,
    such as ``lambda_g``, gives way to ``lambda_g_effective``. The sampler ``"gr_plugins"`` draws
    them all back. With another sampler, pass ``conversion_function=likelihood.reconstruct``.

    The marginalisation flags are there for bilby_pipe. They only ever ask for speed, so their
    values do not matter.
    """

    def __init__(
        self,
        interferometers: Any,
        waveform_generator: Any,
        priors: Any,
        time_marginalization: bool = True,
        distance_marginalization: bool = True,
        phase_marginalization: bool = True,
        calibration_marginalization: bool = False,
        reference_frame: Any = "sky",
        time_reference: str = "geocenter",
        seed: int = 0,
    ) -> None:
        frames = {"reference_frame": reference_frame, "time_reference": time_reference}
        self.exact = GravitationalWaveTransient(interferometers, waveform_generator, **frames)
        full = copy_priors(priors)
        model = model_of(waveform_generator.frequency_domain_source_model)
        for parameter in model.theory.parameters:
            if parameter.name not in full:
                full[parameter.name] = parameter.default_prior
        check_noise_level(self.exact.interferometers)
        check_priors(full, self.exact)
        if calibration_marginalization and not any(key.startswith(PREFIX) for key in full):
            raise Unsupported("calibration is marginalised over a table, not over priors")
        require_fast_path(self.exact, full)
        super().__init__(interferometers, waveform_generator, priors=full, **frames)
        self.integrand = Integrand(self.exact, full)
        self._seed, self._cosmology = seed, CarriedCosmology()

        sampled = self.integrand.sampled
        self._marginalized_parameters = [key for key in free_keys(full) if key not in sampled]
        for key in self._marginalized_parameters:  # these make bilby restore the priors
            setattr(self, f"{_FLAGS.get(key, key)}_marginalization", True)
        for key in {*free_keys(full), *self.integrand.late_constraints} & {*priors}:
            del priors[key]
        straightened = StraightCube(self.integrand.intrinsic, self._pilot).priors()
        for key, prior in (straightened | self.integrand.calibration.priors).items():
            priors[key] = prior
        if self.integrand.template_constraints and hasattr(priors, "conversion_function"):
            priors.conversion_function = self.integrand.constraints.convert
        self._edited_priors = priors

    def check_unchanged(self, priors: Any) -> None:
        """A prior that was changed or added after the likelihood was built would have no effect."""
        known = {**self.integrand.priors, **self.integrand.sampled}
        for key, prior in copy_priors(priors).items():
            if repr(prior) != repr(known.get(key)):
                raise InputError(
                    f"the prior on {key} is not the one that the likelihood was built with, so it "
                    "would have no effect. Build the likelihood again."
                )

    @cached_property
    def fingerprint(self) -> str:
        return fingerprint(self.exact, self.integrand.priors, self.exact.time_reference)

    @property
    def meta_data(self) -> dict[str, Any]:
        """`bilby.run_sampler` reads this first, and compares it with a cached result's."""
        self.check_unchanged(self._edited_priors)
        if hasattr(self, "outdir"):
            set_aside_stale_checkpoint(Path(self.outdir), self.label, self.fingerprint)
        return super().meta_data | {"fingerprint": self.fingerprint}

    @property
    def cached_lookup_table_filename(self) -> io.BytesIO:
        """bilby_pipe loads this if distance marginalisation is on. We have no such table."""
        table = io.BytesIO()
        np.savez(table)
        table.seek(0)
        return table

    @cached_property
    def solution(self) -> Solution:
        """A run of the default sampler, which also checks against the exact likelihood."""
        return solve(self.integrand, seed=self._seed)

    def _pilot(self) -> Columns:
        return self.solution.posterior

    @cached_property
    def _adapted(self) -> tuple[AnglePool, Effort, float]:
        """A pool of angles fitted to the event, the effort for a point, and a constant to add."""
        solution = self.solution
        effort = Effort(16 * solution.plan.effort.terms, solution.plan.effort.candidates, _PICKS)
        pool = draw_pool(
            self.integrand, solution.plan.angles, 2**16, np.random.default_rng(self._seed)
        )
        # The sampler normalises the prior over the constraints that it sees, and we over the rest.
        constraints = self.integrand.constraints
        seen = constraints.ln_fraction(self.integrand.template_constraints)[0]
        return (
            pool,
            effort,
            solution.check.offset + seen - constraints.ln_fraction(constraints.keys)[0],
        )

    def _picks(
        self, parameters: Any, rng: np.random.Generator | None = None
    ) -> tuple[Columns, Picks]:
        columns = {key: np.array(parameters[key], float, ndmin=1) for key in self.integrand.sampled}
        values = np.array(list(columns.values()))
        # Random numbers that depend on the point alone make this a function, as samplers need.
        rng = rng or np.random.default_rng(values.ravel().view(np.uint64))
        pool, effort, _ = self._adapted
        size = values.shape[-1] if columns else 1
        return columns, marginalise(self.integrand, columns, size, pool, effort, rng)[0]

    def ln_likelihood_ratios(self, parameters: Any) -> Array:
        """`log_likelihood_ratio` for arrays of parameters."""
        _, picks = self._picks(parameters)
        # Where the prior allows none of the picks, a slope serves nested sampling better than -inf.
        ln_ratio = np.logaddexp(ln_sum(picks.ln_weight, axis=1), picks.ln_likelihood - 1000)
        return np.maximum(ln_ratio + self._adapted[2], -1e30)

    def log_likelihood_ratio(self, parameters: Any = None) -> float:
        return float(
            self.ln_likelihood_ratios(self.parameters if parameters is None else parameters)[0]
        )

    def _draw_back(self, parameters: Any) -> Columns:
        rng = bilby.core.utils.random.rng
        columns, picks = self._picks(parameters, rng)
        at = np.arange(len(picks.time)), np.array([resample(w, 1, rng)[0] for w in picks.ln_weight])
        drawn = picks.angles[at], picks.time[at], picks.distance[at], picks.deviation[at]
        return complete(self.integrand, assemble(self.integrand, columns, *drawn), rng)

    def reconstruct(self, samples: Any, likelihood: Any = None, priors: Any = None) -> Any:
        """A conversion function for `bilby.run_sampler`, which draws every parameter back."""
        if isinstance(samples, dict):  # bilby also passes the injection through
            return samples
        if priors is not None:
            for key in self._marginalized_parameters:
                priors[key] = self.integrand.priors[key]
        pieces = [self._draw_back(samples[i : i + 512]) for i in range(0, len(samples), 512)]
        columns = {key: np.concatenate([piece[key] for piece in pieces]) for key in pieces[0]}
        return as_table(self.integrand, columns)

    def generate_posterior_sample_from_marginalized_likelihood(self, parameters: Any = None) -> Any:
        parameters = dict(self.parameters if parameters is None else parameters)
        return parameters | {key: value[0] for key, value in self._draw_back(parameters).items()}

    def compute_per_detector_log_likelihood(self, parameters: Any = None) -> Any:
        if not all(key in parameters for key in self._marginalized_parameters):
            parameters = self.generate_posterior_sample_from_marginalized_likelihood(parameters)
        return self.exact.compute_per_detector_log_likelihood(parameters)
