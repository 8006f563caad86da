"""Results: ordinary bilby files, with a record of our own in ``meta_data["gr_plugins"]``."""

import io
import json
import platform
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, cached_property
from importlib import import_module
from importlib.metadata import version
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pandas as pd
from bilby.core.result import Result
from bilby.core.utils import recursively_save_dict_contents_to_group

from ..bilby_internals import saved_contents
from ..errors import InputError, blaming
from ..files import existing, replacing
from ..theories.registry import GR
from .deviation import Bound, DeviationSamples, Estimate
from .joint import under_priors
from .marginal_prior import MarginalPrior
from .quantile import gr_quantile
from .verdict import NOT_FOLLOWED_UP, Verdict, is_alarm

FORMAT_VERSION = 2
KEY = "gr_plugins"
_ARRAYS = ("values", "ln_weights", "ln_own_prior")
_SCALARS = ("name", "unit", "power", "explored", "own_prior", "shared_error", "origin", "latex")


@dataclass(frozen=True)
class Hypothesis:
    """What one run says about one theory.

    Where a method takes a `prior`, that is another prior on the deviation, as an object or in
    bilby's syntax. For several deviations it is a dict of those, which may hold a joint prior. It
    is applied with no new sampling.
    """

    theory: str
    posterior: pd.DataFrame
    against_noise: Estimate
    gr_against_noise: Estimate | None
    deviations: dict[str, DeviationSamples]
    record: dict[str, Any]
    """How the run was made: its path, checks, notes, cosmology and versions."""

    def ln_bayes_factor_vs_noise(self, prior: Any = None) -> Estimate:
        if prior is None:
            return self.against_noise
        samples, own = under_priors(self.deviations, prior)[0]
        return samples.ln_bayes_factor(own)

    def ln_bayes_factor_vs_gr(self, prior: Any = None) -> Estimate:
        if self.gr_against_noise is None:
            raise InputError("this result has no GR run beside it. Use gr-plugins run to get one.")
        return self.ln_bayes_factor_vs_noise(prior) - self.gr_against_noise

    def bound(self, level: float = 0.9, prior: Any = None) -> Bound:
        if len(self.deviations) != 1:
            raise InputError(
                f"this {self.theory} result samples {len(self.deviations)} deviations. "
                "Use bounds, which gives one for each."
            )
        return self.bounds(level, prior)[0]

    def bounds(self, level: float = 0.9, prior: Any = None) -> list[Bound]:
        """One for each sampled deviation."""
        return [samples.bound(level, own) for samples, own in under_priors(self.deviations, prior)]

    def gr_quantile(self, prior: Any = None) -> float | None:
        """The share of the posterior that is denser than at GR. None if it does not hold GR."""
        return self._own_quantile if prior is None else self._quantile(prior)

    @cached_property
    def _own_quantile(self) -> float | None:
        return self._quantile(None)

    def _quantile(self, prior: Any) -> float | None:
        if not (self.deviations and self.record.get("nests_gr", True)):
            return None
        bounded = not any(bound.open_ends for bound in self.bounds(prior=prior))
        return gr_quantile(under_priors(self.deviations, prior), bounded=bounded)

    def verdict(self, prior: Any = None) -> Verdict | None:
        """None for GR itself. Under another prior, an alarm keeps the run's own follow-up."""
        if self.theory == GR:
            return None
        factor = self.ln_bayes_factor_vs_gr(prior).value if self.gr_against_noise else None
        if not is_alarm(factor, self.gr_quantile(prior)):
            return Verdict("gr")
        stored = Verdict(**self.record.get("verdict", {"kind": "gr"}))
        return NOT_FOLLOWED_UP if stored.kind == "gr" else stored

    @property
    def invalid_share(self) -> float | None:
        """Of the posterior, if the theory has a condition of validity."""
        return float(1 - self.posterior["valid"].mean()) if "valid" in self.posterior else None


@cache
def versions() -> dict[str, str]:
    """Of the packages that decide a result. conda-forge's lalsuite has no metadata of that name."""
    names = ("gr-plugins", "bilby", "bilby_pipe", "numpy", "scipy", "numba", "astropy")
    lal = {"lalsimulation": import_module("lalsimulation").__version__}
    return {"python": platform.python_version()} | {name: version(name) for name in names} | lal


def as_stored(record: dict[str, Any], deviations: Sequence[DeviationSamples]) -> dict[str, Any]:
    """For ``meta_data["gr_plugins"]``."""
    return {
        "format_version": FORMAT_VERSION,
        "record": json.dumps(record),
        "deviations": {
            samples.name: {
                "description": json.dumps({key: getattr(samples, key) for key in _SCALARS}),
                **{key: getattr(samples, key) for key in _ARRAYS},
            }
            for samples in deviations
        },
    }


def extend_record(result: Result, **entries: Any) -> None:
    ours = result.meta_data[KEY]
    ours["record"] = json.dumps(json.loads(ours["record"]) | entries)


def without_foreign_code(item: Any) -> Any:
    """bilby imports each function and class that a file names, so all but its own become text."""
    if isinstance(item, dict):
        return {key: without_foreign_code(value) for key, value in item.items()}
    if callable(item) and hasattr(item, "__name__") and not item.__module__.startswith("bilby."):
        return f"{item.__module__}.{item.__name__}"
    return item


def check_format(version: Any) -> None:
    if not isinstance(version, int | np.integer):
        raise InputError("its format_version is not a whole number. Give an unedited result.")
    if version > FORMAT_VERSION:
        raise InputError("a newer gr-plugins wrote this. Upgrade to read it.")


def stored_hypothesis(ours: Any, posterior: pd.DataFrame, against_noise: Estimate) -> Hypothesis:
    """From ``meta_data["gr_plugins"]``."""
    check_format(ours["format_version"])
    record = json.loads(ours["record"])
    gr = Estimate(**record["gr_against_noise"]) if "gr_against_noise" in record else None
    deviations, stored = {}, ours.get("deviations", {})
    for name, arrays in stored.items():
        description = json.loads(arrays["description"])
        description["explored"] = tuple(description["explored"])
        prior = record.get("marginal_priors", {}).get(name)
        deviations[name] = DeviationSamples(
            **description,
            **{key: arrays[key] for key in _ARRAYS},
            marginal_prior=prior and MarginalPrior(**prior),
            ln_null=gr if len(stored) == 1 and record.get("nests_gr", True) else None,
        )
    return Hypothesis(record["theory"], posterior, against_noise, gr, deviations, record)


def hypothesis_of(result: Result) -> Hypothesis:
    """From a bilby result that our sampler or pipeline made."""
    against_noise = Estimate(float(result.log_bayes_factor), float(result.log_evidence_err))
    return stored_hypothesis(result.meta_data[KEY], result.posterior, against_noise)


def write_result(result: Result, path: Path) -> None:
    """What bilby's save_to_file writes, but by way of memory: on a full disk HDF5 crashes."""
    result.outdir = str(path.parent)
    contents = saved_contents(result)
    settings = contents.get("sampler_kwargs") or {}
    contents["sampler_kwargs"] = {k: str(v) if callable(v) else v for k, v in settings.items()}
    image = io.BytesIO()
    with h5py.File(image, "w") as file:
        recursively_save_dict_contents_to_group(file, "/", contents)
    with replacing(path) as draft:
        draft.write_bytes(image.getbuffer())


def hdf5_contents(node: Any) -> Any:
    if isinstance(node, h5py.Group):
        return {key: hdf5_contents(value) for key, value in node.items()}
    return node[()]


@contextmanager
def _opened(path: str | Path) -> Iterator[Any]:
    if not h5py.is_hdf5(existing(path)):
        raise InputError(f"{path}: this is not an HDF5 file. Give a result of gr-plugins run.")
    try:
        with blaming(path), h5py.File(path) as file:
            yield file
    except KeyError, OSError:
        raise InputError(
            f"{path}: this is not a whole result of gr-plugins run. Give one."
        ) from None


def read_record(path: str | Path) -> dict[str, Any]:
    """How a result was made, without its samples."""
    with _opened(path) as file:
        return json.loads(file[f"meta_data/{KEY}/record"][()])


def extend_stored_record(path: Path, **entries: Any) -> None:
    image = io.BytesIO(path.read_bytes())
    with h5py.File(image, "r+") as file:
        ours = file[f"meta_data/{KEY}"]
        record = json.loads(ours["record"][()]) | entries
        del ours["record"]
        ours["record"] = json.dumps(record)
    with replacing(path) as draft:
        draft.write_bytes(image.getbuffer())


def read_result(path: str | Path) -> Hypothesis:
    """Open one of our results. Unlike bilby's reader, this runs no code that the file names."""
    with _opened(path) as file:
        ours = hdf5_contents(file[f"meta_data/{KEY}"])
        posterior = pd.DataFrame(hdf5_contents(file["posterior"]))
        value, error = (np.float64(file[k][()]) for k in ("log_bayes_factor", "log_evidence_err"))
        return stored_hypothesis(ours, posterior, Estimate(float(value), float(error)))
