"""The job that runs an analysis: a script, and what it asks of the scheduler.

A scheduler is told only the script's path and plain words. All other text is quoted in the script.
"""

import re
import shlex
import shutil
import sysconfig
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..errors import InputError
from .blueprint import Blueprint, refuse

_MEGABYTES = {"": 1, "M": 1, "G": 1024, "T": 1024**2}


@dataclass(frozen=True)
class Job:
    theories: list[str]
    script: str
    requests: dict[str, Any]
    """Keywords of asimov's JobDescription."""


def job_of(blueprint: Blueprint, ini: Path, rundir: Path, scheduler: str) -> Job:
    """`scheduler` is the project's: htcondor, slurm or local."""
    if not re.fullmatch(r"[\w./+@:=~-]+", str(rundir)):
        raise InputError(
            f"a submit file cannot hold the path {str(rundir)!r}. Set 'rundir' to one of letters, "
            "digits and ./+@:=~_-."
        )
    theories = blueprint.needed("theories")
    theories = theories.replace(",", " ").split() if isinstance(theories, str) else theories
    if not (theories and isinstance(theories, list) and all(map(_is_name, theories))):
        refuse("theories", "it is not a list of names such as [massive_graviton]. Give one")
    accept = blueprint.get("sampler.accept residuals")
    if not isinstance(accept, bool | None):
        refuse("sampler.accept residuals", "it is neither true nor false. Give one")
    command = [_program(), "run", str(ini), f"--theories={','.join(theories)}"]
    command += [f"--outdir={rundir}", *["--accept-residuals"] * bool(accept)]
    lines = [
        "#!/bin/sh",
        "set -e",
        f"cd {rundir}",
        *_exports(blueprint),
        f"exec {shlex.join(command)}",
    ]
    return Job(theories, "\n".join(lines) + "\n", _requests(blueprint, scheduler))


def _is_name(name: Any) -> bool:
    return isinstance(name, str) and bool(re.fullmatch(r"[^\s,]+", name))


def _program() -> str:
    """That of this environment, since a job does not inherit the PATH."""
    found = shutil.which("gr-plugins", path=sysconfig.get_path("scripts"))
    if not (found := found or shutil.which("gr-plugins")):
        raise InputError("there is no gr-plugins command. Install gr-plugins beside asimov.")
    return found


def _exports(blueprint: Blueprint) -> list[str]:
    path = "scheduler.environment variables"
    variables = blueprint.get(path) or {}
    if not isinstance(variables, Mapping) or not all(
        re.fullmatch(r"[A-Za-z_]\w*", str(name), re.ASCII) for name in variables
    ):
        refuse(path, "it is not of the form {NAME: value}. Correct it")
    return [f"export {name}={shlex.quote(str(value))}" for name, value in variables.items()]


def _size(blueprint: Blueprint, path: str, default: int) -> str:
    text = str(blueprint.get(path) or default).upper()
    if not (found := re.fullmatch(r"(\d+\.?\d*) *(?:([MGT])I?B?)?", text)):
        refuse(path, "it is not a size such as 4 GB. Give one")
    if not found[2] and float(found[1]) < 256:  # bilby's pipeline reads a bare number as GB
        refuse(path, f"{text} MB is too little. Give its unit, as in {text} GB")
    return f"{round(float(found[1]) * _MEGABYTES[found[2] or ''])}MB"


def _requests(blueprint: Blueprint, scheduler: str) -> dict[str, Any]:
    if str(blueprint.get("scheduler.type") or scheduler).lower() != scheduler:
        refuse("scheduler.type", f"the project's scheduler is {scheduler}. Change asimov.conf")
    cpus = blueprint.number("scheduler.request cpus")
    if cpus is not None and not (cpus >= 1 and cpus.is_integer()):
        refuse("scheduler.request cpus", "it is not a whole number above 0. Give one")
    group = blueprint.word("scheduler.accounting group")
    user = blueprint.word("scheduler.accounting group user", "scheduler.accounting user")
    requests: dict[str, Any] = {
        "cpus": int(cpus or 1),
        "memory": _size(blueprint, "scheduler.request memory", 4096),
        "disk": _size(blueprint, "scheduler.request disk", 1024),
    }
    if scheduler == "slurm":
        requests |= {"slurm_account": group, "slurm_partition": blueprint.word("scheduler.queue")}
    elif scheduler == "htcondor":
        requests |= {"accounting_group": group, "accounting_group_user": user}
        requests["should_transfer_files"] = "NO"
    return {key: value for key, value in requests.items() if value is not None}
