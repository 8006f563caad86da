"""The run subcommand."""

import json
import sys
from pathlib import Path
from typing import Any

import click

from .options import APPROXIMANT, DATA, FAST, FOLLOW_UP, JSON, LEVEL, TESTS, THEORIES


@click.command()
@click.argument("event")
@click.option("--outdir", type=click.Path(path_type=Path), help="In place of the ini's outdir.")
@click.option("--seed", type=click.IntRange(0), help="In place of the ini's sampling-seed.")
@click.option("--cpus", type=click.IntRange(1), help="In place of the ini's request-cpus.")
@click.option("--accept-residuals", is_flag=True, help="Even if the best fit leaves a glitch.")
@FOLLOW_UP
@TESTS
@click.option(
    "--background",
    type=click.IntRange(1),
    help="Analyse this many GR signals in the noise nearby, for a p-value.",
)
@DATA
@APPROXIMANT
@click.option("--table", help="Which of a release file's analyses to follow.")
@FAST
@THEORIES
@LEVEL
@JSON
def run(event: str, level: float, as_json: bool, **options: Any) -> None:
    """Analyse an EVENT under GR and under a theory.

    EVENT is a name such as GW150914, a GPS time, a PESummary release file or a bilby_pipe ini file.
    """
    from contextlib import redirect_stdout

    from ..pipeline.run import run

    with redirect_stdout(sys.stderr):  # bilby's samplers print their progress
        analysis = run(event, **options)
    click.echo(
        json.dumps(analysis.summary(level), indent=2) if as_json else analysis.describe(level)
    )
