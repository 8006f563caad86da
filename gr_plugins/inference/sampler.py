"""The fast path's own sampler, as bilby's sampler ``"gr_plugins"``."""

from typing import Any, ClassVar

from bilby.core.sampler.base_sampler import NestedSampler

from ..errors import InputError, suggestion
from ..sources.parameters import free_keys
from .importance import solve
from .likelihood import FastLikelihood
from .results import fill_result


class CarefulSampler(NestedSampler):
    """Never returns a cached result, and refuses settings that it does not know."""

    sampling_seed_key = "seed"

    def _check_cached_result(self, result_class: Any = None) -> None:
        # bilby's comparison misses a changed prior range or changed data.
        self.cached_result = None

    def _verify_kwargs_against_default_kwargs(self) -> None:
        check_sampler_settings(self.sampler_name, self.kwargs, self.default_kwargs)

    @classmethod
    def get_expected_outputs(cls, outdir: Any = None, label: Any = None) -> tuple[list, list]:
        return [], []


def check_sampler_settings(sampler: str, given: Any, known: Any) -> None:
    for key in given:
        if key not in known:
            raise InputError(
                f"the sampler {sampler} has no setting {key}. {suggestion(key, known)}"
            )


class FastSampler(CarefulSampler):
    """Adaptive importance sampling of a FastLikelihood, to `samples` effective samples."""

    sampler_name = "gr_plugins"
    external_sampler_name = "gr_plugins"
    default_kwargs: ClassVar[dict[str, Any]] = {"samples": 4000, "seed": None}

    def __init__(self, likelihood: Any, priors: Any, **kwargs: Any) -> None:
        if not isinstance(likelihood, FastLikelihood):
            raise InputError(
                "the sampler gr_plugins needs the likelihood gr_plugins.inference.FastLikelihood."
            )
        integrand = likelihood.integrand
        known = {**integrand.priors, **integrand.intrinsic.priors}
        super().__init__(likelihood, priors, **{**kwargs, "soft_init": True, "use_ratio": True})
        for key in self.priors:
            if repr(self.priors[key]) != repr(known.get(key)):
                raise InputError(
                    f"the prior on {key} is not the one that the likelihood was built with, so it "
                    "would have no effect. Build the likelihood again."
                )

    def run_sampler(self) -> Any:
        integrand = self.likelihood.integrand
        solution = solve(integrand, cpus=self.npool or 1, **self.kwargs)
        self.result.search_parameter_keys = free_keys(integrand.priors)
        fill_result(self.result, integrand, solution)
        return self.result
