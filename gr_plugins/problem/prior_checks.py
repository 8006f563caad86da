"""Making sure, before sampling, that the priors are complete and that each one has an effect."""

from typing import Any

import bilby
import numpy as np
from bilby.core.prior import PriorDict
from bilby.gw import GravitationalWaveTransient
from bilby.gw.detector import InterferometerList

from ..arrays import Array, Columns
from ..detectors.window import roll_off, window
from ..errors import InputError
from ..priors import support
from ..sources import Model, model_of
from ..sources.marginalisation import probe_draws, probe_frequencies
from ..sources.parameters import (
    DISTANCES,
    MASSES,
    draw_unconstrained,
    fixed_values,
    free_keys,
    to_source_arguments,
    with_distances,
)
from ..theories import Binary
from ..theories.contract import check_contract
from .constraints import Constraints
from .prior_names import check_names

_LEAST_WINDOW = 0.9
_LENGTHS = {"m", "km", "cm", "pc", "ly"}


def copy_priors(priors: PriorDict, without: Any = ()) -> Any:
    """A copy in which numbers have become priors. bilby's own copy loses the conversion."""
    entries = {key: prior for key, prior in priors.items() if key not in without}
    kind = type(priors) if isinstance(priors, bilby.core.prior.PriorDict) else None
    copy = (kind or bilby.core.prior.ConditionalPriorDict)(dictionary=entries)
    own = getattr(priors, "conversion_function", None)
    if own is not None and getattr(own, "__self__", None) is not priors:
        copy.conversion_function = own
    return copy


def check_priors(priors: PriorDict, exact: GravitationalWaveTransient) -> None:
    """`exact` is bilby's likelihood for the data and model, with nothing marginalised."""
    generator = exact.waveform_generator
    model = model_of(generator.frequency_domain_source_model)
    for key in {*priors} & {*generator.waveform_arguments}:
        raise InputError(f"{key} is both a prior and a waveform argument. Remove one.")
    check_names(priors, exact, complete=True)
    if model.theory.uses_sky and "zenith" in priors:
        raise InputError(f"{model.theory_name} depends on ra and dec. Put the priors on those.")
    _check_ranges(priors, model, exact)
    if f"{exact.time_reference}_time" in priors:
        _check_merger_time(priors, exact)
    constraints = Constraints(priors, model.theory)
    constraints.ln_fraction(constraints.keys)
    if generator.parameter_conversion in model.baseline.conversions:
        draws = probe_draws(priors)
        binaries = Binary.from_parameters({k: draws[k] for k in model.arguments if k in draws})
        check_contract(model.theory, probe_frequencies(exact.interferometers), binaries)
    else:  # only the user's own conversion knows the binaries
        check_contract(model.theory)
    _check_effects(priors, exact)
    _check_measurable(priors, model, exact)
    _check_delays(priors, model, exact.interferometers)


def _check_ranges(priors: PriorDict, model: Model, exact: GravitationalWaveTransient) -> None:
    for key in {*free_keys(priors), *fixed_values(priors)}:
        low, high = priors[key].minimum, priors[key].maximum
        negative = key in (*MASSES, *DISTANCES) and (high <= 0 or -np.inf < low < 0)
        if negative or (key == "symmetric_mass_ratio" and 0.25 < high < np.inf):
            raise InputError(f"the prior on {key}, {low:g} to {high:g}, is unphysical. Narrow it.")
    for parameter in model.theory.parameters:
        if parameter.setting and parameter.name in free_keys(priors):
            raise InputError(f"{parameter.name} chooses the test, and cannot be sampled. Fix it.")
        unit = getattr(priors.get(parameter.name), "unit", None)
        if unit in _LENGTHS and parameter.unit in _LENGTHS - {unit}:
            raise InputError(
                f"the prior on {parameter.name} is in {unit}, and bilby does not convert units. "
                f"Give it in {parameter.unit}."
            )
        if (
            parameter.exponent < 0
            and parameter.name in priors
            and priors[parameter.name].minimum <= 0
        ):
            raise InputError(
                f"the prior on {parameter.name} reaches zero, where the deviation is infinite. "
                "Give it a positive minimum."
            )
    network, key = exact.interferometers, f"{exact.time_reference}_time"
    start, end = network.start_time, network.start_time + network.duration
    if key in priors and not start <= support(priors[key])[0] <= support(priors[key])[1] <= end:
        raise InputError(
            f"the prior on {key} reaches outside the data, which run from {start:.2f} to "
            f"{end:.2f}. Check the trigger time."
        )


def _polarizations(exact: GravitationalWaveTransient, point: Columns) -> Any:
    try:
        return exact.waveform_generator.frequency_domain_strain(point)
    except RuntimeError:  # LAL has printed its reason
        return None


def _strain(exact: GravitationalWaveTransient, point: Columns) -> Array | None:
    point = with_distances(point)
    try:
        polarizations = _polarizations(exact, point)
        point = point | exact.get_sky_frame_parameters(point)
    except KeyError as error:
        raise InputError(f"there is no prior for {error.args[0]}. Add one.") from None
    if polarizations is None:
        return None
    network = exact.interferometers
    return np.concatenate([ifo.get_detector_response(polarizations, point) for ifo in network])


def _check_effects(priors: PriorDict, exact: GravitationalWaveTransient) -> None:
    """Changes each sampled parameter in turn, and looks for a change in the detectors' strain."""
    draws = draw_unconstrained(priors, 24, np.random.default_rng(0))
    points = [{key: float(column[row]) for key, column in draws.items()} for row in range(24)]
    idle, worked = free_keys(priors), False
    for point, other in zip(points[::2], points[1::2], strict=True):
        strain = _strain(exact, point)
        if strain is None or not strain.any():
            continue
        worked = True
        for key in list(idle):
            changed = _strain(exact, point | {key: other[key]})
            if (
                changed is not None
                and np.abs(changed - strain).max() > 1e-10 * np.abs(strain).max()
            ):
                idle.remove(key)
        if not idle:
            return
    if not worked:
        approximant = exact.waveform_generator.waveform_arguments.get("waveform_approximant")
        raise InputError(
            f"the waveform ({approximant}) fails, or is zero in the band, across the prior. "
            "Check the masses. An aligned-spin approximant needs chi_1 and chi_2, not tilts."
        )
    raise InputError(
        f"sampling {', '.join(idle)} would not change the signal in this model, so the posterior "
        "would be the prior. Remove or fix it."
    )


def _check_measurable(priors: PriorDict, model: Model, exact: GravitationalWaveTransient) -> None:
    """Each sampled deviation must change the signal in the band, and not only shift it."""
    network, settings = exact.interferometers, exact.waveform_generator.waveform_arguments
    band = np.any([ifo.frequency_mask for ifo in network], axis=0)
    kept = np.flatnonzero(band)[:: int(network.duration) + 1]
    draws = draw_unconstrained(priors, 8, np.random.default_rng(0))
    for parameter in model.theory.parameters:
        if parameter.name not in free_keys(priors) or not parameter.is_deviation:
            continue
        values = support(priors[parameter.name])
        for row in range(8):
            point = with_distances({key: float(column[row]) for key, column in draws.items()})
            far = values[np.argmax(np.abs(parameter.coefficient(np.array(values))))]
            one, other = (
                _polarizations(exact, point | {parameter.name: v}) for v in (far, parameter.null)
            )
            if one and other and _differ(one, other, kept, model.phase_is_a_factor(settings)):
                break
        else:
            raise InputError(
                f"in this band {parameter.name} changes only the signal's time or phase, "
                "so it cannot be measured. Choose another test, or widen the band."
            )


def _differ(one: Columns, other: Columns, kept: Array, phase_is_a_factor: bool) -> bool:
    """By more than a delay and a turn of the orbit, at these evenly spaced frequencies."""
    extra = one.keys() - {"plus", "cross"}
    if any(np.any(one[name][kept] != other[name][kept]) for name in extra):
        return True
    both = kept[(one["plus"][kept] != 0) & (other["plus"][kept] != 0)]
    ratio = one["plus"][both] / other["plus"][both]
    bends = np.abs(ratio[2:] * ratio[:-2] / ratio[1:-1] ** 2 - 1)
    crossed = np.abs(one["cross"][both] - ratio * other["cross"][both]) / np.abs(one["plus"][both])
    # With higher modes, a constant phase is no longer the same as turning the orbit.
    shows_phase = not phase_is_a_factor and len(both) and np.ptp(ratio.real) < 1e-9
    size = np.abs(ratio - 1) if shows_phase else np.abs(np.abs(ratio) - 1)
    return any(np.any(each > 1e-9) for each in (bends, crossed, size))


def _check_delays(priors: PriorDict, model: Model, network: InterferometerList) -> None:
    """A prior in the wrong unit can hold nothing but signals that wrap round the segment."""
    draws = to_source_arguments(draw_unconstrained(priors, 256, np.random.default_rng(0)))
    band = min(i.minimum_frequency for i in network), max(i.maximum_frequency for i in network)
    binary, nulls = Binary.from_parameters(draws), {}
    for parameter in model.theory.parameters:
        nulls[parameter.name] = parameter.null if parameter.is_deviation else draws[parameter.name]
    in_gr = model.arrival_times(*band, binary, nulls)
    for parameter in (each for each in model.theory.parameters if each.is_deviation):
        mildest = np.clip(parameter.null, *support(priors[parameter.name]))
        times = model.arrival_times(*band, binary, nulls | {parameter.name: mildest})
        if (least := np.ptp(times - in_gr, axis=0).min()) > network.duration:
            raise InputError(
                f"even at {parameter.name} = {mildest:g} {parameter.unit}".rstrip()
                + f", the nearest to GR in its prior, signals are spread over {least:.2g} s or "
                f"more, in {network.duration:g} s of data. Check the unit, or raise duration."
            )


def _check_merger_time(priors: PriorDict, exact: GravitationalWaveTransient) -> None:
    network = exact.interferometers
    time = np.mean(support(priors[f"{exact.time_reference}_time"])) - network.start_time
    if window(network, time) < _LEAST_WINDOW:
        raise InputError(
            f"the merger is {time:.3g} s into {network.duration:g} s of data, whose first and last "
            f"{roll_off(network):g} s the window tapers away. Set post-trigger-duration to at "
            "least tukey-roll-off, and duration to at least their sum plus the signal's length."
        )
