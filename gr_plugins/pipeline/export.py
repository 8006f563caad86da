"""From a `run` ini file to ini files that stock bilby_pipe runs as they are, one a hypothesis."""

import re
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from ..detectors.injection import SNR
from ..detectors.network import detector_name
from ..engine.sampling.rounds import Unsupported
from ..errors import InputError, blaming
from ..files import locked, replacing
from ..inference.likelihood import require_fast_path
from ..prior_text import lines_for_bilby
from ..priors import describe
from ..sources import find_model
from .hypothesis import Job, safe_marginalisation
from .ini import write_lines
from .keys import FAST_LIKELIHOODS, spelt
from .preparation import Prepared, prepared
from .stage import UNCERTAINTIES

_SLURM_LOGS = "output=slurm_%x_%j.out error=slurm_%x_%j.err"


def export(
    ini: str | Path,
    folder: str | Path,
    theories: Sequence[str] | None = None,
    *,
    fast: bool = False,
) -> list[Path]:
    """Writes the ini files, and all that they name, into the folder. Run bilby_pipe from there."""
    folder = Path(folder)
    with prepared(ini, theories=theories, fast=fast) as plan, blaming(ini):
        if not re.fullmatch(r"[A-Za-z0-9_-]+", plan.ini.args.label):
            raise InputError("bilby_pipe needs a label of letters, digits, - and _. Change it.")
        if "ET1" in plan.stage.detectors:
            raise InputError("bilby_pipe's analysis job loses ET's three detectors. Use run.")
        for job in plan.jobs:
            find_model(job.model.path)  # bilby_pipe's jobs have only its name to go by
        paths = [folder / f"{job.label}.ini" for job in plan.jobs]
        if Path(ini).resolve() in [path.resolve() for path in paths]:
            raise InputError("the export would replace this file. Choose another folder.")
        folder.mkdir(parents=True, exist_ok=True)
        with locked(folder / f".{plan.ini.args.label}.lock"):
            for path in paths:  # an earlier export's would name files that are about to change
                path.unlink(missing_ok=True)
            shared = plan.ini.items | _data_settings(plan, folder)
            for job, path in zip(plan.jobs, paths, strict=True):
                write_lines(path.with_suffix(".prior"), _prior_lines(plan, job))
                write_lines(path, shared | _hypothesis_settings(plan, job))
    return paths


def _accounting(tag: str | None) -> str:
    """bilby_pipe needs a tag to write for HTCondor, and fails on one without a dot."""
    if tag is None or tag.lower() == "none":
        return "none.none"
    if "." not in tag:
        raise InputError(f"bilby_pipe fails on the accounting tag {tag}. Give one with a dot.")
    return tag


def _brought_in(plan: Prepared, setting: str, folder: Path) -> dict[str, Any] | None:
    """Links to a setting's files, under names in which bilby_pipe finds no space to drop."""
    files: dict[str, Any] = {}
    for detector, entries in plan.ini.by_detector(setting).items():
        names = []
        for index, source in enumerate(p for entry in entries for p in plan.ini.locate(entry)):
            suffix = ".hdf5" if h5py.is_hdf5(source) else Path(source).suffix.lower()
            kind = setting.split("_")[0]
            names.append(f"{plan.ini.args.label}_{detector_name(detector)}_{kind}_{index}{suffix}")
            with replacing(folder / names[-1]) as draft:
                try:
                    draft.hardlink_to(Path(source).resolve())
                except OSError:  # another file system
                    shutil.copyfile(source, draft)
        files[detector_name(detector)] = names if len(names) > 1 else names[0]
    return files or None


def _data_settings(plan: Prepared, folder: Path) -> dict[str, Any]:
    args, network = plan.ini.args, plan.jobs[0].exact.interferometers
    psds = {}
    for ifo in network:
        psds[ifo.name] = f"{args.label}_{ifo.name}_psd.txt"
        table = np.column_stack([ifo.frequency_array, ifo.power_spectral_density_array])
        with replacing(folder / psds[ifo.name]) as draft:
            np.savetxt(draft, table[np.isfinite(table[:, 1])])
    files = _brought_in(plan, "data_dict", folder)
    channels = {detector_name(k): v[0] for k, v in plan.ini.by_detector("channel_dict").items()}
    channels = dict.fromkeys(files or (), "STRAIN") | {
        k: v.split(":")[-1] for k, v in channels.items()
    }
    settings = {
        "detectors": [ifo.name for ifo in network],
        "trigger-time": plan.stage.trigger_time,
        "minimum-frequency": plan.stage.minimum_frequency_dict,
        "maximum-frequency": plan.stage.maximum_frequency_dict,
        "reference-frame": plan.stage.reference_frame,
        "cosmology": plan.stage.cosmology.name,
        "psd-dict": psds,
        "data-dict": files,
        "channel-dict": channels or None,
        "spline-calibration-envelope-dict": _brought_in(
            plan, "spline_calibration_envelope_dict", folder
        ),
        "generation-seed": plan.stage.generation_seed,
        "n-simulation": int(args.gaussian_noise or args.zero_noise),
        "accounting": _accounting(args.accounting),
        # bilby_pipe's estimate knows only GR. Any injection has passed our own check.
        "enforce-signal-duration": False,
    }
    if files and h5py.is_hdf5(first := folder / np.ravel(next(iter(files.values())))[0]):
        with h5py.File(first) as file:
            settings["data-format"] = "hdf5.gwosc" if "strain/Strain" in file else args.data_format
    # bilby_pipe has no default for LIGO-India, and knows it only as A1.
    settings["calibration-correction-type"] = plan.stage.calibration_correction_type
    for setting in UNCERTAINTIES:
        settings[spelt({setting})] = getattr(plan.stage, setting) or None
    if args.scheduler == "slurm":
        # bilby_pipe puts spaces after --output= and --error=, unless these replace them.
        settings["scheduler-args"] = f"{_SLURM_LOGS} {args.scheduler_args or ''}".strip()
    if plan.injection:
        settings |= {"injection-file": None, "injection-numbers": None, "injection": True}
        settings["injection-dict"] = {k: float(v) for k, v in plan.injection.items() if k != SNR}
        model = args.injection_frequency_domain_source_model or args.frequency_domain_source_model
        settings["injection-frequency-domain-source-model"] = find_model(model).path
    return settings


def _prior_lines(plan: Prepared, job: Job) -> dict[str, str]:
    """The user's own lines, since not every prior survives printing, and then the defaults."""
    _, given = plan.ini.prior_lines()
    # A line that is no prior, such as a conversion function, belongs to every hypothesis.
    others = (plan.given_priors - {*job.priors}) | plan.dropped_priors
    lines = {key: text for key, text in lines_for_bilby(given).items() if key not in others}
    for key, prior in job.priors.items():
        if key not in lines and key != plan.stage.time_parameter and not key.startswith("recalib_"):
            lines[key] = describe(prior, exactly=True)
    return lines


def _hypothesis_settings(plan: Prepared, job: Job) -> dict[str, Any]:
    args, method = plan.ini.args, job.method
    fast, sampler, chosen = not method.exact, method.sampler, dict(method.sampler_settings)
    try:
        require_fast_path(job)
    except Unsupported:
        fast = False
    if sampler in (None, "gr_plugins"):
        sampler = "gr_plugins" if fast else "nautilus"
        chosen = {"samples" if fast else "n_eff": chosen.pop("samples", method.samples), **chosen}
    exact = args.likelihood_type if method.exact else "GravitationalWaveTransient"
    flags = safe_marginalisation(job, lambda message: None)
    return {
        "label": job.label,
        "outdir": job.label,
        "frequency-domain-source-model": job.model.path,
        "generation-function": args.generation_function
        or "gr_plugins.sources.generate_all_parameters",
        "prior-file": f"{job.label}.prior",
        "prior-dict": None,
        "likelihood-type": FAST_LIKELIHOODS[0] if fast else exact,
        **{flag.replace("_", "-"): on and not fast for flag, on in flags.items()},
        "sampler": sampler,
        "sampler-kwargs": chosen or None,
        "sampling-seed": job.seed,
    }
