"""The injection that an ini file asks for: given, a row of a table, or a draw from the priors."""

import json
import re
from functools import partial
from pathlib import Path
from typing import Any

import bilby
import numpy as np
import pandas as pd

from ..arrays import Columns
from ..detectors import inject
from ..errors import InputError
from ..files import read_text
from ..problem.constraints import Constraints
from ..problem.prior_checks import copy_priors
from ..problem.prior_names import ISOTROPIC, OTHER_SPELLING
from ..sources import Model, find_model
from ..sources.parameters import CALIBRATION, constraint_keys, sky_keys
from ..tables import read_table
from ..theories.registry import known_parameters
from .ini import Ini
from .keys import FOR_INJECTIONS


def add_injection(ini: Ini, stage: Any, model: Model, priors: Any) -> Columns | None:
    """Injects into the stage's data what the ini asks for, and returns its parameters."""
    args, drawn = ini.args, False
    if args.injection_file is not None:
        parameters = _row(ini)
    elif args.injection_dict is not None:
        parameters = ini.dictionary("injection_dict") or {}
    elif args.injection:
        parameters, drawn = _draw(stage, _model(ini, model), priors), True
    else:
        if "injection" not in ini.named:
            for setting in sorted(ini.changed & FOR_INJECTIONS - {"numerical_relativity_file"}):
                ini.attempt(ini.refuse, setting, "there is no injection-dict or injection-file")
            ini.stop_if_refused()
        ini.note_idle(FOR_INJECTIONS, "without an injection")
        return None
    if args.injection_file is None:
        ini.note_idle({"injection_numbers"}, "without injection-file")
    if (args.injection_waveform_approximant or args.waveform_approximant) != "NR_hdf5":
        ini.note_idle(
            {"numerical_relativity_file"}, "unless the injection's approximant is NR_hdf5"
        )
    injection = inject_as_set(ini, stage, model, parameters, args.enforce_signal_duration)
    if drawn:
        values = ", ".join(
            f"{key} = {value:{'.4f' if key == 'geocent_time' else '.4g'}}"
            for key, value in injection.items()
        )
        seed = stage.generation_seed
        ini.notes.append(f"generation-seed = {seed} drew the injection from the priors: {values}.")
    return injection


def inject_as_set(
    ini: Ini, stage: Any, model: Model, parameters: Columns, enforce_duration: bool
) -> Columns:
    """Injects these parameters, with the ini's source model and waveform for injections."""
    args = ini.args
    stage.injection_waveform_arguments = args.injection_waveform_arguments
    stage.injection_waveform_generator_class = args.injection_waveform_generator
    stage.injection_waveform_generator_class_ctor_args = (
        args.injection_waveform_generator_constructor_dict
    )
    with np.errstate(invalid="ignore"):
        return inject(
            stage.interferometers,
            _model(ini, model),
            {"geocent_time": stage.trigger_time} | parameters,
            waveform_arguments=stage.get_injection_waveform_arguments(),
            enforce_duration=enforce_duration,
            generator_class=partial(_generator, stage),
        )


def _generator(stage: Any, **arguments: Any) -> Any:
    more = stage.get_default_injection_waveform_generator_class_ctor_arguments()
    try:
        return stage.injection_waveform_generator_class(**more, **arguments)
    except (TypeError, ValueError) as error:
        raise InputError(f"the injection's waveform-generator fails: {error}. Check it.") from None


def _model(ini: Ini, analysed: Model) -> Model:
    path = ini.args.injection_frequency_domain_source_model
    return find_model(path) if path else analysed


def read_injections(path: str | Path) -> pd.DataFrame:
    """A text table with a header, or bilby_pipe's JSON."""
    if Path(path).suffix.lower() != ".json":
        return read_table(path)
    text = read_text(path)
    try:  # not by bilby's decoder, which calls what a file names
        content = json.loads(text)["injections"]
        content = content["content"] if "__dataframe__" in content else content
        if isinstance(content, dict):
            content = {key: np.atleast_1d(column) for key, column in content.items()}
        return pd.DataFrame(content)
    except ValueError, KeyError, TypeError:
        raise InputError(
            f'{path}: this is not of the form {{"injections": {{name: [values]}}}}. '
            "Write it with bilby_pipe_create_injection_file."
        ) from None


def _row(ini: Ini) -> Columns:
    table = read_injections(ini.locate(ini.args.injection_file)[0])
    rows: set[int] = set()
    for entry in ini.args.injection_numbers or [":"]:
        if not (found := re.fullmatch(r"(\d+)|(\d*):(\d*)(?::([1-9]\d*))?", entry.strip("'\" "))):
            ini.refuse("injection_numbers", f"{entry} is not a row's number, counted from 0")
        row, *ends = (int(part) if part else None for part in found.groups())
        rows |= {*range(len(table))[slice(*ends)]} if row is None else {row}
    if len(rows) != 1 or max(rows) >= len(table):
        ini.refuse(
            "injection_file",
            f"run needs one of its {len(table)} rows. Set injection-numbers, or use "
            "gr-plugins campaign",
        )
    return table.iloc[max(rows)].to_dict()


def _draw(stage: Any, model: Model, priors: Any) -> Columns:
    """As bilby_pipe draws it. Only the model's own deviations count, and only those with priors."""
    foreign = known_parameters().keys() - {*model.deviations}
    priors = copy_priors(priors, [k for k in priors if k in foreign or k.startswith(CALIBRATION)])
    frames = bilby.gw.GravitationalWaveTransient(
        *(stage.interferometers, stage.waveform_generator),
        reference_frame=stage.reference_frame,
        time_reference=stage.time_reference,
    )
    for key in ("theta_jn", "psi", "phase", *sky_keys(frames, priors)):
        if key not in priors and OTHER_SPELLING.get(key) not in priors:
            priors[key] = ISOTROPIC[key](key)
    whole = copy_priors(priors)
    for name, null in model.theory.nulls.items():
        whole.setdefault(name, bilby.core.prior.DeltaFunction(null))
    constraints = Constraints(whole, model.theory)
    constraints.ln_fraction(constraints.keys)  # bilby would look for ever
    priors.conversion_function = constraints.convert
    bilby.core.utils.random.seed(stage.generation_seed)
    draws = priors.sample(1)
    draw = {k: float(np.ravel(draws[k])[0]) for k in priors if k not in constraint_keys(priors)}
    place = frames.get_sky_frame_parameters(draw)
    framed = ("zenith", "azimuth", stage.time_parameter)
    return {key: value for key, value in draw.items() if key not in framed} | place
