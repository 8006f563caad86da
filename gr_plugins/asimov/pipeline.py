"""The class that asimov calls to build, submit and follow an analysis."""

import glob
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from asimov import config
from asimov.pipeline import Pipeline, PipelineException
from asimov.scheduler import JobDescription

from ..errors import InputError, blaming
from ..files import write_text
from .blueprint import Blueprint
from .job import Job, job_of


class GRPlugins(Pipeline):
    """One job, which runs gr-plugins run on an event under GR and under each of its `theories`."""

    name = "gr_plugins"
    config_template = str(Path(__file__).with_name("analysis.ini"))
    available_outputs = ("posterior_samples",)

    @property
    def label(self) -> str:
        """With the event's name, so that a catalogue's results differ in theirs."""
        return f"{self.production.event.name}_{self.production.name}"

    @property
    def rundir(self) -> Path:
        production = self.production
        return Path(
            production.rundir or Path(production.event.work_dir, production.name)
        ).absolute()

    @property
    def ini_path(self) -> Path:
        repository = self.production.event.repository
        return Path(repository.find_prods(self.production.name, self.category)[0])

    @property
    def ini_text(self) -> str:
        """For the template."""
        from .settings import check, ini_text  # slow to import, and only building needs it

        production, blueprint = self.production, Blueprint(self.production.meta)
        with blaming(self.label):
            job = self._job(blueprint)
            # asimov has already chosen the PSDs, from among the blueprint's and the dependencies'.
            psds = {"psds": production.psds, "xml psds": production.xml_psds}
            assets = self._assets_of_dependencies() | psds
            folders = Path(production.event.repository.directory), Path()
            text = ini_text(blueprint, self.label, self.rundir, assets, folders)
            blueprint.refuse_unread()
            check(text, job.theories)
        return text

    def _assets_of_dependencies(self) -> dict[str, Any]:
        analyses = {each.name: each for each in self.production.event.productions}
        found = [analyses[name].pipeline.collect_assets() for name in self.production.dependencies]
        return {key: asset for assets in found for key, asset in assets.items()}

    def _job(self, blueprint: Blueprint) -> Job:
        return job_of(blueprint, self.ini_path, self.rundir, _scheduler_kind())

    def build_dag(self, dryrun: bool = False) -> JobDescription:
        """Writes the job's script."""
        with _as_asimovs_error(self.label):
            if not (dryrun or self.ini_path.is_file()):
                raise InputError(f"there is no {self.ini_path}. Run asimov manage build.")
            job = self._job(Blueprint(self.production.meta))
        script = self.rundir / "job.sh"
        if dryrun:
            print(f"Would write {script}:\n{job.script}")
        else:
            write_text(script, job.script).chmod(0o755)
        logs = (str(script.with_suffix(suffix)) for suffix in (".out", ".err", ".log"))
        return JobDescription(str(script), *logs, **job.requests)

    def submit_dag(self, dryrun: bool = False) -> int | None:
        """Returns the job's number."""
        if dryrun:
            print(f"Would submit {self.rundir / 'job.sh'} to {_scheduler_kind()}.")
            return None
        description = self.build_dag()  # a restart comes straight here
        for summary in self._summaries():  # it would pass for this job's, while that queues
            summary.replace(summary.with_suffix(".earlier"))
        try:
            self.production.job_id = int(self.scheduler.submit(description))
        except (OSError, RuntimeError) as error:
            raise PipelineException(f"{self.label}: {error}") from error
        return self.production.job_id

    def _summaries(self) -> list[Path]:
        return sorted((self.rundir / "result").glob(f"{glob.escape(self.label)}_*_summary.json"))

    def detect_completion(self) -> bool:
        return bool(self._summaries())

    def after_completion(self) -> None:
        """asimov calls this for any job that has ended, even in failure."""
        self.production.status = "finished" if self.detect_completion() else "stuck"

    def resurrect(self) -> None:
        """For a job that is neither in the queue nor finished. An error marks it as stuck."""
        if _scheduler_kind() == "local" and self.production.job_id:
            # That scheduler forgets its processes between commands.
            with suppress(OSError):
                os.kill(int(self.production.job_id), 0)
                return
        raise PipelineException(f"{self.label}: the job failed. See {self.rundir / 'job.err'}.")

    def collect_assets(self) -> dict[str, Any]:
        """Until the run has finished, only its ini file."""
        assets: dict[str, Any] = {"config": str(self.ini_path)}
        for summary in self._summaries():
            entries = json.loads(summary.read_text(encoding="utf-8"))
            theories = [name for name, entry in entries.items() if isinstance(entry, dict)]
            results = [summary.with_name(f"{self.label}_{name}_result.hdf5") for name in theories]
            assets |= {
                "samples": [str(path) for path in results],
                "summary": str(summary),
                "report": str(summary).removesuffix("summary.json") + "report.html",
            }
        return assets


def _scheduler_kind() -> str:
    return config.get("scheduler", "type", fallback="htcondor").lower()


@contextmanager
def _as_asimovs_error(label: str) -> Iterator[None]:
    """When it submits, asimov takes any ValueError for an unbuilt analysis, and hides its text."""
    try:
        yield
    except InputError as error:
        raise PipelineException(f"{label}: {error}") from None
