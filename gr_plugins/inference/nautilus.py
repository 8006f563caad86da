"""nautilus as a bilby sampler. It keeps the thin ridges that random-walk nested sampling loses."""

import sys
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from bilby.core.sampler.base_sampler import signal_wrapper
from threadpoolctl import threadpool_limits

from ..engine.workers import Workers
from ..problem.fingerprint import fingerprint
from ..problem.prior_names import check_names
from ..weights import resample
from .sampler import CarefulSampler


class Nautilus(CarefulSampler):
    """Resumes from its checkpoint, if the data, model, priors and settings are unchanged."""

    sampler_name = "nautilus"
    default_kwargs: ClassVar[dict[str, Any]] = {
        "n_live": 1500,
        "n_eff": 4000,
        "n_networks": 4,
        "verbose": True,
        "seed": None,
    }

    def translate(self, settings: dict[str, Any]) -> None:
        super().translate(settings)
        for key in set(self.npoints_equiv_kwargs) & set(settings):
            settings["n_live"] = settings.pop(key)

    @classmethod
    def get_expected_outputs(cls, outdir: Any = None, label: Any = None) -> tuple[list, list]:
        return [], [str(Path(outdir) / f"{label}_nautilus")]

    def prior_transform(self, theta: Any) -> Any:
        # nautilus needs two dimensions, so one parameter is given an idle companion.
        return super().prior_transform(theta[: self.ndim])

    def _ln_likelihoods(self, unit: Any) -> Any:
        return [self.log_likelihood(self.prior_transform(point)) for point in unit]

    @signal_wrapper
    def run_sampler(self) -> Any:
        from nautilus import Sampler

        generator = getattr(self.likelihood, "waveform_generator", None)
        ours = hasattr(getattr(generator, "frequency_domain_source_model", None), "model")
        if ours and not hasattr(self.likelihood, "reconstruct"):
            check_names(self.priors, self.likelihood, complete=False)
        settings, cpus = dict(self.kwargs), self.npool or 1
        # Its table redraws one line, which floods a log file.
        verbose = settings.pop("verbose") and sys.stdout.isatty()
        run = {"n_eff": settings.pop("n_eff"), "verbose": verbose}
        stamp = fingerprint(self.likelihood, self.priors, settings | {"seed": None})
        checkpoint = Path(self.outdir) / f"{self.label}_nautilus" / f"{stamp}.hdf5"
        with threadpool_limits(1), Workers(cpus) as workers:

            def ln_likelihood(unit: Any) -> Any:
                pieces = [(piece,) for piece in np.array_split(unit, cpus)]
                values = np.concatenate(workers.map(Nautilus._ln_likelihoods, self, pieces))
                return np.where(values > -1e300, values, -np.inf)  # bilby's stand-in for -inf

            sampler = Sampler(
                np.copy,
                ln_likelihood,
                max(self.ndim, 2),
                vectorized=True,
                filepath=checkpoint,
                **settings,
            )
            sampler.run(discard_exploration=True, **run)
        unit, ln_weights, ln_likelihoods = sampler.posterior()
        size = int(min(sampler.n_eff, run["n_eff"]))
        chosen = resample(ln_weights, size, np.random.default_rng(settings["seed"]))
        self.result.samples = np.array([self.prior_transform(point) for point in unit[chosen]])
        self.result.log_likelihood_evaluations = ln_likelihoods[chosen]
        normalisation = self.priors.normalize_constraint_factor(tuple(self.search_parameter_keys))
        self.result.log_evidence = float(sampler.log_z + np.log(normalisation))
        self.result.log_evidence_err = float(sampler.n_eff**-0.5)
        self.result.num_likelihood_evaluations = int(sampler.n_like)
        checkpoint.unlink()
        return self.result
