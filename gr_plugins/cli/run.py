"""The run subcommand."""

import json
import sys
from pathlib import Path
from typing import Any

import click

from .options import FAST, JSON, LEVEL, THEORIES


@click.command()
@click.argument("ini", type=click.Path(path_type=Path))
@click.option("--outdir", type=click.Path(path_type=Path), help="In place of the ini's outdir.")
@click.option("--seed", type=click.IntRange(0), help="In place of the ini's sampling-seed.")
@click.option("--cpus", type=click.IntRange(1), help="In place of the ini's request-cpus.")
@click.option("--accept-residuals", is_flag=True, help="Even if the best fit leaves a glitch.")
@FAST
@THEORIES
@LEVEL
@JSON
def run(ini: Path, level: float, as_json: bool, **options: Any) -> None:
    """Analyse the data of a bilby_pipe INI file under GR and under its theory."""
    from contextlib import redirect_stdout

    from ..pipeline.run import run

    with redirect_stdout(sys.stderr):  # bilby's samplers print their progress
        analysis = run(ini, **options)
    click.echo(
        json.dumps(analysis.summary(level), indent=2) if as_json else analysis.describe(level)
    )
