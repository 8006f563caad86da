"""The campaign subcommand."""

import sys
from pathlib import Path
from shlex import quote
from typing import Any

import click

from ..errors import InputError
from .options import APPROXIMANT, DATA, FOLLOW_UP, TESTS, THEORIES


@click.command()
@click.argument("source", metavar="CAMPAIGN")
@THEORIES
@FOLLOW_UP
@TESTS
@DATA
@APPROXIMANT
@click.option("--maximum-far", type=float, help="Per year.  [default: 0.001]")
@click.option("--minimum-detectors", type=int, help="With usable data.  [default: 1]")
@click.option("--minimum-inspiral-snr", type=float, help="[default: each theory's own]")
@click.option("--outdir", type=click.Path(path_type=Path), help="In place of the ini's outdir.")
@click.option("--seed", type=click.IntRange(0), help="In place of the ini's seed.")
@click.option("--draws", type=click.IntRange(1), help="In place of the ini's draws.")
@click.option("--repeats", type=click.IntRange(1), help="In place of the ini's repeats.")
@click.option("--workers", type=click.IntRange(1), help="How many.  [default: one a core]")
@click.option("--scheduler", help="local, slurm, htcondor, or a Dask scheduler's address.")
@click.option("--without-failed", is_flag=True, help="Combine the rest if some events fail.")
@click.option(
    "--export",
    "folder",
    type=click.Path(path_type=Path),
    help="Write bilby_pipe jobs into this folder, and run nothing.",
)
def campaign(source: str, folder: Path | None, **options: Any) -> None:
    """Analyse and combine many events. Run it again to resume.

    CAMPAIGN is a catalogue such as GWTC-3, a CSV table of real events, or a campaign's ini file.
    """
    from ..pipeline.campaign.conduct import campaign, export_campaign

    if folder:
        chosen = {
            key: options.pop(key) for key in ("seed", "draws", "repeats", "theories", "approximant")
        }
        options["no_follow_up"] = not options.pop("follow_up")
        for name in (name.replace("_", "-") for name, value in options.items() if value):
            raise InputError(f"--{name} has no effect with --export. Remove one.")
        script = export_campaign(source, folder, **chosen)
        click.echo(f"sh {quote(str(script))} --submit")
        return
    outcome = campaign(source, **options)
    click.echo(outcome)
    if outcome.failures:
        sys.exit(1)
