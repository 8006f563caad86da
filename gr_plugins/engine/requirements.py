"""What the fast path needs of a problem."""

import bilby
import numpy as np

from ..errors import InputError, Unsupported
from ..problem.problem import Problem
from ..sources.parameters import dependent_keys, draw_unconstrained, free_keys, to_source_arguments

_STOCK_GENERATORS = (
    bilby.gw.WaveformGenerator,
    bilby.gw.waveform_generator.LALCBCWaveformGenerator,
)
_CALIBRATIONS = (bilby.gw.calibration.Recalibrate, bilby.gw.calibration.CubicSpline)


def require_fast_path(problem: Problem) -> None:
    """Raises Unsupported, with the reason, if the fast path cannot do this analysis."""
    model, priors, generator = problem.model, problem.priors, problem.exact.waveform_generator
    settings = generator.waveform_arguments
    if type(generator) not in _STOCK_GENERATORS:
        raise Unsupported(f"the waveform generator is a {type(generator).__name__}")
    if generator.parameter_conversion not in model.baseline.conversions:
        raise Unsupported("the conversion function is not bilby's own")
    if any(type(ifo.calibration_model) not in _CALIBRATIONS for ifo in problem.network):
        raise Unsupported("the calibration model is not CubicSpline")
    if any(ifo.reference_time is not None for ifo in problem.network):
        raise Unsupported("a detector has its own reference time")
    if keys := dependent_keys(priors):
        raise Unsupported(f"the prior on {keys[0]} depends on another parameter")
    if "delta_phase" in priors:
        raise Unsupported("delta_phase is sampled")
    draws = to_source_arguments(draw_unconstrained(priors, 64, np.random.default_rng(0)))
    for key in free_keys(priors):
        if len(np.unique(draws[key])) < 48:
            raise Unsupported(f"the prior on {key} is discrete")
    point = {key: np.ravel(column)[0] for key, column in draws.items()}
    if reason := model.baseline.why_not_fast(point, settings):
        raise Unsupported(reason)
    try:
        model.check(point, settings, uniform=False)
    except InputError:
        raise Unsupported(f"LAL applies {model.theory_name} only on a uniform grid") from None
    aligned = model.baseline.is_one_component(settings)
    for body in "12" if aligned and "a_1" in model.arguments else "":
        if np.any(draws[f"a_{body}"] * np.sin(draws[f"tilt_{body}"]) > 1e-12):
            raise Unsupported("the spins precess")
