"""The conversion and generation functions that an ini file names, tried before any sampling."""

import io
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stderr
from typing import Any

import numpy as np
import pandas as pd
from bilby.gw import conversion

from ..inference.prior_checks import copy_priors
from ..inference.prior_names import add_default_priors
from ..sources import Model, generate_all_parameters
from ..sources.parameters import draw_unconstrained, ln_likelihood_in, with_derived, with_distances
from .hypothesis import Job
from .ini import Ini

_BILBYS_OWN = (conversion.generate_all_bbh_parameters, conversion.generate_all_bns_parameters)


@contextmanager
def _trying(ini: Ini, setting: str) -> Iterator[None]:
    try:
        with redirect_stderr(io.StringIO()):  # bilby's progress bars
            yield
    except Exception as error:  # the user's code can fail in any way
        ini.refuse(
            setting, f"it fails on a draw from the priors, with {error!r}. Mend or remove it"
        )


def check_conversion(ini: Ini, exact: Any, model: Model, priors: Any) -> None:
    function, priors = exact.waveform_generator.parameter_conversion, copy_priors(priors)
    add_default_priors(priors, model, exact)
    draws = draw_unconstrained(priors, 1, np.random.default_rng(0))
    with _trying(ini, "conversion_function"):
        converted, _ = function({key: float(column[0]) for key, column in draws.items()})
        dict(converted)


def generation_in(ini: Ini, stage: Any, jobs: list[Job]) -> Callable[..., Any] | None:
    """What adds columns to a finished posterior, if anything does."""
    if not ini.args.generation_function or stage.parameter_generation is generate_all_parameters:
        return None
    function = stage.parameter_generation
    if function in _BILBYS_OWN:
        return _with_bilbys_columns
    for job in jobs:
        draws = with_distances(draw_unconstrained(job.priors, 2, np.random.default_rng(0)))
        table = pd.DataFrame(draws)
        frames = [job.exact.get_sky_frame_parameters(row) for row in table.to_dict("records")]
        with _trying(ini, "generation_function"):
            draws |= {key: np.array([frame[key] for frame in frames]) for key in frames[0]}
            if job.exact.waveform_generator.parameter_conversion in job.model.baseline.conversions:
                draws = with_derived(draws, job.model.theory)
            table = pd.DataFrame(draws | {"log_likelihood": 0.0, "log_prior": 0.0})
            function(table, job.exact, job.priors)
    return function


def _with_bilbys_columns(posterior: Any, likelihood: Any, priors: Any) -> Any:
    """What bilby's own would add, without its waveform a sample for SNRs that are there already."""
    settings = likelihood.waveform_generator.waveform_arguments
    keys = "waveform_approximant", "reference_frequency", "minimum_frequency"
    posterior = posterior.assign(**{key: settings[key] for key in keys})
    for name in (ifo.name for ifo in likelihood.interferometers):
        if f"{name}_log_likelihood" not in posterior:
            posterior[f"{name}_log_likelihood"] = ln_likelihood_in(name, posterior)
    if "a_1" in posterior:
        posterior = conversion.generate_spin_parameters(posterior)
    return conversion.generate_tidal_parameters(posterior) if "lambda_1" in posterior else posterior
