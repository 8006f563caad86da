"""The fast path's own sampler, as bilby's sampler ``"gr_plugins"``."""

import sys
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from bilby.core.prior import PriorDict
from bilby.core.sampler.base_sampler import signal_wrapper
from bilby.core.utils import logger
from bilby.gw.result import CompactBinaryCoalescenceResult

from ..bilby_internals import Sampler
from ..detectors.window import is_tapered
from ..diagnostics.cautions import cautions, failed_checks, refuse
from ..engine.checkpoint import Checkpoint
from ..errors import InputError, suggestion
from ..results.bilby_result import BilbyResult
from ..results.stored import extend_record, hypothesis_of, write_result
from .driver import infer
from .likelihood import FastLikelihood


def check_sampler_settings(sampler: str, given: Any, known: Any) -> None:
    for key in given:
        if key not in known:
            raise InputError(
                f"the sampler {sampler} has no setting {key}. {suggestion(key, known)}"
            )


def check_samples(samples: Any) -> None:
    if not (isinstance(samples, int | float | np.number) and 100 <= samples <= 1_000_000):
        raise InputError("the sampler's samples must be a number from 100 to 1,000,000.")


class CarefulSampler(Sampler):
    """Refuses settings that it does not know."""

    sampling_seed_key = "seed"

    def translate(self, settings: dict[str, Any]) -> None:
        # bilby_pipe gives dynesty's preset to any sampler whose ini sets no sampler-kwargs.
        pipe = sys.modules.get("bilby_pipe.utils")
        preset = pipe.SAMPLER_SETTINGS["DynestyDefault"] if pipe else {}
        if preset and preset.items() <= settings.items():
            for key in preset:
                del settings[key]

    def check(self, settings: dict[str, Any]) -> None:
        check_sampler_settings(self.sampler_name, settings, self.default_kwargs)

    def write_current_state(self) -> None:
        """For a sampler that does not save as it goes."""

    def write_current_state_and_exit(self, signum: Any = None, frame: Any = None) -> None:
        # bilby's own does nothing if there are several processes and they are not its pool.
        self.write_current_state()
        sys.exit(self.exit_code)


class FastSampler(CarefulSampler):
    """Adaptive importance sampling of a FastLikelihood, to `samples` effective samples."""

    sampler_name = "gr_plugins"
    external_sampler_name = "gr_plugins"
    default_kwargs: ClassVar[dict[str, Any]] = {
        "samples": 4000,
        "seed": None,
        "resume": True,
        "accept_residuals": False,
    }

    def __init__(self, likelihood: Any, priors: PriorDict, **kwargs: Any) -> None:
        if not isinstance(likelihood, FastLikelihood):
            raise InputError(
                "the sampler gr_plugins needs the likelihood gr_plugins.inference.FastLikelihood."
            )
        likelihood.check_unchanged(priors)
        self._checkpoint: Checkpoint | None = None
        if kwargs.get("result_class") in (None, CompactBinaryCoalescenceResult):
            kwargs["result_class"] = BilbyResult
        super().__init__(likelihood, priors, **{**kwargs, "soft_init": True, "use_ratio": True})
        check_samples(self.kwargs["samples"])

    @classmethod
    def get_expected_outputs(cls, outdir: Any = None, label: Any = None) -> tuple[list, list]:
        return [str(Path(outdir) / f"{label}_resume.npz")], []

    def write_current_state(self) -> None:
        if self._checkpoint:
            self._checkpoint.save()

    @signal_wrapper
    def run_sampler(self) -> Any:
        path = Path(self.outdir) / f"{self.label}_resume.npz"
        if not self.kwargs["resume"]:
            path.unlink(missing_ok=True)
        checkpoint = Checkpoint(path, self.likelihood.fingerprint, self.kwargs["seed"])
        self._checkpoint = checkpoint
        infer(
            *(self.likelihood.problem, self.result),
            samples=self.kwargs["samples"],
            seed=checkpoint.seed,
            cpus=self.npool or 1,
            checkpoint=checkpoint,
        )
        if checkpoint.replayed:
            logger.info(f"Resumed, with {checkpoint.replayed} steps from {path}")
        if path.exists():
            path.write_bytes(b"")  # HTCondor expects the file to be there
        self._check_result()
        return self.result

    def _check_result(self) -> None:
        jobs, hypotheses = [self.likelihood.problem], [hypothesis_of(self.result)]
        failed = failed_checks(jobs, hypotheses)
        doubts = [*(doubt.text for doubt in failed), *cautions(jobs, hypotheses)]
        extend_record(self.result, cautions=doubts)
        # Noise that bilby simulated does not say so, but it has no window.
        recorded = any(map(is_tapered, self.likelihood.interferometers))
        if recorded and not self.kwargs["accept_residuals"]:
            refuse(failed, "give the sampler accept_residuals: True", self._set_aside)
        for doubt in doubts:
            logger.warning(f"Caution: {doubt}")

    def _set_aside(self) -> Path:
        path = Path(self.outdir) / "rejected" / f"{self.label}_result.hdf5"
        write_result(self.result, path)
        return path
