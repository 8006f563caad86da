"""The fast path as a bilby likelihood."""

import io
from functools import cached_property
from pathlib import Path
from typing import Any

import bilby
import numpy as np
from bilby.core.prior import PriorDict
from bilby.gw.likelihood import GravitationalWaveTransient

from ..arrays import Array, Columns
from ..bilby_internals import declare_marginalised
from ..diagnostics.noise_checks import check_noise_level
from ..engine.coordinates.templates import Templates
from ..engine.likelihood.coherent_sum import SampleCounts
from ..engine.likelihood.completion import ExtrinsicDraws, as_table, complete
from ..engine.likelihood.extrinsic_sum import (
    ExtrinsicSamples,
    marginalise,
)
from ..engine.requirements import require_fast_path
from ..engine.sampling.batches import draw_extrinsic
from ..engine.solve import Solution, solve
from ..errors import InputError, Unsupported
from ..problem.fingerprint import fingerprint, set_aside_stale_checkpoint
from ..problem.prior_checks import check_priors, copy_priors
from ..problem.problem import Problem
from ..sources import model_of
from ..sources.parameters import (
    CALIBRATION,
    free_keys,
)
from ..theories.cosmology import CarriedCosmology
from ..weights import ln_sum, resample
from .sheared_priors import ShearedPriors

_DRAWS = 64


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
        priors: PriorDict,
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
        self.problem = Problem(self.exact, full)
        check_noise_level(self.exact.interferometers)
        check_priors(full, self.exact)
        if calibration_marginalization and not any(key.startswith(CALIBRATION) for key in full):
            raise Unsupported("calibration is marginalised over a table, not over priors")
        require_fast_path(self.problem)
        super().__init__(interferometers, waveform_generator, priors=full, **frames)
        self._templates = templates = Templates.of(self.problem)
        self._seed, self._cosmology = seed, CarriedCosmology()

        declare_marginalised(self, [key for key in free_keys(full) if key not in templates.priors])
        for key in {*free_keys(full), *templates.late_constraints} & {*priors}:
            del priors[key]
        sheared = ShearedPriors(templates.intrinsic, self._pilot).priors()
        for key, prior in (sheared | templates.calibration.priors).items():
            priors[key] = prior
        if templates.constraints and hasattr(priors, "conversion_function"):
            priors.conversion_function = self.problem.constraints.convert
        self._edited_priors = priors

    def check_unchanged(self, priors: PriorDict) -> None:
        """A prior that was changed or added after the likelihood was built would have no effect."""
        known = {**self.problem.priors, **self._templates.priors}
        for key, prior in copy_priors(priors).items():
            if repr(prior) != repr(known.get(key)):
                raise InputError(
                    f"the prior on {key} is not the one that the likelihood was built with, so it "
                    "would have no effect. Build the likelihood again."
                )

    @cached_property
    def fingerprint(self) -> str:
        return fingerprint(self.exact, self.problem.priors, self.exact.time_reference)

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
        return solve(self.problem, seed=self._seed)

    def _pilot(self) -> Columns:
        return self.solution.posterior

    @cached_property
    def _adapted(self) -> tuple[ExtrinsicSamples, SampleCounts, float]:
        """A sample of angles fitted to the event, the counts for a point, and a constant to add."""
        solution = self.solution
        if solution.likelihood.corrected:
            raise InputError(
                "the fast likelihood is too far from the exact one for another sampler. Use "
                "sampler = gr_plugins, which corrects its weights, or bilby's own likelihood."
            )
        counts = SampleCounts(
            16 * solution.proposals.counts.terms, solution.proposals.counts.candidates, _DRAWS
        )
        sample = draw_extrinsic(
            self.solution.likelihood,
            solution.proposals.angles,
            2**16,
            np.random.default_rng(self._seed),
        )
        # The sampler normalises the prior over the constraints that it sees, and we over the rest.
        constraints = self.problem.constraints
        seen = constraints.ln_fraction(self._templates.constraints)[0]
        return (
            sample,
            counts,
            solution.check.offset + seen - constraints.ln_fraction(constraints.keys)[0],
        )

    def _draws(
        self, parameters: Any, rng: np.random.Generator | None = None
    ) -> tuple[Columns, ExtrinsicDraws]:
        columns = {key: np.array(parameters[key], float, ndmin=1) for key in self._templates.priors}
        values = np.array(list(columns.values()))
        # Random numbers that depend on the point alone make this a function, as samplers need.
        rng = rng or np.random.default_rng(values.ravel().view(np.uint64))
        sample, counts, _ = self._adapted
        size = values.shape[-1] if columns else 1
        return columns, marginalise(self.solution.likelihood, columns, size, sample, counts, rng)[0]

    def ln_likelihood_ratios(self, parameters: Any) -> Array:
        """`log_likelihood_ratio` for arrays of parameters."""
        _, draws = self._draws(parameters)
        # Where the prior allows none of the draws, a slope serves nested sampling better than -inf.
        ln_ratio = np.logaddexp(ln_sum(draws.ln_weight, axis=1), draws.ln_likelihood - 1000)
        return np.maximum(ln_ratio + self._adapted[2], -1e30)

    def log_likelihood_ratio(self, parameters: Any = None) -> float:
        return float(
            self.ln_likelihood_ratios(self.parameters if parameters is None else parameters)[0]
        )

    def _draw_back(self, parameters: Any) -> Columns:
        rng = bilby.core.utils.random.rng
        columns, draws = self._draws(parameters, rng)
        at = np.arange(len(draws.time)), np.array([resample(w, 1, rng)[0] for w in draws.ln_weight])
        return complete(self.solution.likelihood, columns, draws, at, rng)

    def reconstruct(
        self, samples: Any, likelihood: Any = None, priors: PriorDict | None = None
    ) -> Any:
        """A conversion function for `bilby.run_sampler`, which draws every parameter back."""
        if isinstance(samples, dict):  # bilby also passes the injection through
            return samples
        if priors is not None:
            for key in self.marginalized_parameters:
                priors[key] = self.problem.priors[key]
        pieces = [self._draw_back(samples[i : i + 512]) for i in range(0, len(samples), 512)]
        columns = {key: np.concatenate([piece[key] for piece in pieces]) for key in pieces[0]}
        return as_table(self.solution.likelihood, columns)

    def generate_posterior_sample_from_marginalized_likelihood(self, parameters: Any = None) -> Any:
        parameters = dict(self.parameters if parameters is None else parameters)
        return parameters | {key: value[0] for key, value in self._draw_back(parameters).items()}

    def compute_per_detector_log_likelihood(self, parameters: Any = None) -> Any:
        if not all(key in parameters for key in self.marginalized_parameters):
            parameters = self.generate_posterior_sample_from_marginalized_likelihood(parameters)
        return self.exact.compute_per_detector_log_likelihood(parameters)
