"""How often GR gives as high a ln B: signals from its posterior, put into the noise nearby.

With k of N such analyses at least as high, p = (1 + k)/(1 + N). They are a campaign's events.
"""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ..detectors.beside import recording_around, spans_beside
from ..detectors.network import for_detector, is_simulated
from ..errors import InputError
from ..files import write_text
from ..problem.fingerprint import fingerprint
from ..results.stored import Hypothesis
from ..theories import theory_names
from .campaign.conduct import campaign
from .ini import as_lines, plain_key
from .keys import FOR_INJECTIONS
from .preparation import Prepared

MOST_ANALYSES = 10_000
_FORMAT_VERSION = 1
_PLACE = ("ra", "dec", "psi", "geocent_time")
_STEP = 2  # seconds between the stretches of noise, which keeps their mergers apart


@dataclass(frozen=True)
class Background:
    plan: Prepared
    count: int
    folder: Path
    approximant: str | None
    progress: bool
    slides: list[dict[str, float]]
    """By detector, the seconds from the event to each analysis's noise. None if it is simulated."""

    @classmethod
    def of(
        cls, plan: Prepared, count: int, outdir: Path, approximant: str | None, progress: bool
    ) -> Background:
        """Refuses, before the event is sampled, what cannot be done after."""
        if not 0 < count <= MOST_ANALYSES:
            raise InputError(f"--background is {count}. Give between 1 and {MOST_ANALYSES:,}.")
        if plan.ini.args.zero_noise:
            raise InputError("zero noise has no background. Set gaussian-noise = True instead.")
        theories = [part.name for job in plan.jobs[1:] for part in job.model.theory.parts]
        if not theories or {*theories} - {*theory_names()}:
            raise InputError("--background needs a theory that is installed. Name one.")
        slides = [] if is_simulated(plan.jobs[0].network) else _slides(plan, count)
        folder = outdir / "background" / plan.ini.args.label
        return cls(plan, count, folder, approximant, progress, slides)

    def __call__(self, hypotheses: Sequence[Hypothesis]) -> dict[str, dict[str, Any]]:
        """By theory, what its record keeps."""
        gr, *theories = hypotheses
        self.folder.mkdir(parents=True, exist_ok=True)
        ini = write_text(self.folder / "campaign.ini", self._campaign(self._sources(gr)))
        workers = self.plan.jobs[0].cpus
        table = campaign(ini, outdir=self.folder, workers=workers, progress=self.progress).table
        table, found = table[table["status"] == "finished"], {}
        for theory in theories:
            rows = table[table["theory"] == theory.theory]
            factors = rows.reindex(columns=["ln_bayes_factor_vs_gr"]).to_numpy()
            higher = int(np.sum(factors >= theory.ln_bayes_factor_vs_gr().value))
            found[theory.theory] = {
                "p_value": (1 + higher) / (1 + len(rows)) if len(rows) else None,
                **{"as_high": higher, "analysed": len(rows), "failed": self.count - len(rows)},
            }
        return found

    def _sources(self, gr: Hypothesis) -> list[dict[str, float]]:
        """An earlier run's are kept for the same data and priors, so that its campaign resumes."""
        job, path = self.plan.jobs[0], self.folder / "sources.json"
        kept: list[dict[str, float]] = []
        key = {
            "format_version": _FORMAT_VERSION,
            "inputs": fingerprint(job.exact, job.priors, None),
        }
        with suppress(OSError, ValueError, KeyError, TypeError):
            stored = json.loads(path.read_bytes())
            kept = stored["sources"] if stored["key"] == key else []
        draws = gr.posterior.sample(self.count, replace=True, random_state=job.seed)
        kept += draws[[*job.model.arguments, *_PLACE]].to_dict("records")[len(kept) :]
        write_text(path, json.dumps({"key": key, "sources": kept}))
        return kept[: self.count]

    def _campaign(self, sources: list[dict[str, float]]) -> str:
        plan = self.plan
        options = {
            "analysis": plan.ini.path.resolve().relative_to(self.folder.resolve(), walk_up=True),
            "theories": ", ".join(job.model.theory_name for job in plan.jobs[1:]),
            **{"approximant": self.approximant, "combine": False, "follow-up": False},
        }
        own = plan.ini.named & {*FOR_INJECTIONS, "injection_file"} - {"injection_dict"}
        text = f"[campaign]\n{as_lines(options)}[settings]\n"
        text += "".join(f"{plain_key(key)} = None\n" for key in sorted(own))
        for index, source in enumerate(sources):
            noise: dict[str, Any] = {"generation-seed": plan.stage.generation_seed + 1 + index}
            noise = {"timeslide-dict": self.slides[index]} if self.slides else noise
            text += f"\n[event gr{index:04d}]\n{as_lines({'injection-dict': source, **noise})}"
        return text


def _slides(plan: Prepared, count: int) -> list[dict[str, float]]:
    """No two are the same, and the first few do not depend on the count."""
    offsets, given = {}, plan.ini.dictionary("timeslide_dict")
    for ifo in plan.jobs[0].network:
        recording = recording_around(ifo)
        spans = spans_beside(ifo, recording) if recording else []
        starts = [np.arange(first + 1, last - ifo.duration - 1, _STEP) for first, last in spans]
        shift = float(for_detector(given, ifo.name) or 0) - np.floor(ifo.start_time)
        offsets[ifo.name] = np.concatenate([[], *starts]) + shift
    shape = [len(each) for each in offsets.values()]
    if (possible := int(np.prod(shape))) < count:
        raise InputError(
            f"the data beside the event allow only {possible} different segments of noise. "
            "Give longer strain files, or a smaller --background."
        )
    rng = np.random.default_rng(0)
    picks = rng.choice(possible, min(possible, MOST_ANALYSES), replace=False)[:count]
    rows = np.transpose(np.unravel_index(picks, shape))
    return [{k: float(offsets[k][i]) for k, i in zip(offsets, row, strict=True)} for row in rows]
