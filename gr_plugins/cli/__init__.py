"""The gr-plugins command. Heavy imports wait until a subcommand needs them."""

import atexit
import gc
import json
import re
import sys
from pathlib import Path
from shlex import quote
from typing import Any

import click

from ..errors import InputError, blaming, explain
from .campaign import campaign
from .combine import combine
from .options import JSON, LEVEL, THEORIES
from .run import run


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        ctx.meta["arguments"] = list(ctx.args)  # the subcommand's, for its report
        sys.argv[1:] = []  # bilby reads the command line as its own when it is imported
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # click ends quietly
        except (InputError, OSError, MemoryError) as error:
            raise click.ClickException(explain(error)) from None


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="gr-plugins")
def main() -> None:
    """Test general relativity with gravitational waves."""
    # Python would sweep the libraries' million objects often, and twice more on the way out.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)


for command in (run, campaign, combine):
    main.add_command(command)


@main.command()
@click.argument("result", type=click.Path(path_type=Path))
@click.option(
    "--prior",
    "priors",
    multiple=True,
    help="Another prior on the deviation, in bilby's syntax. For several, repeat it as NAME=PRIOR.",
)
@LEVEL
@JSON
def reweight(result: Path, priors: tuple[str, ...], level: float, as_json: bool) -> None:
    """The Bayes factor and bound of a finished RESULT under another prior or level."""
    from bilby.core.prior import PriorDict

    from ..priors import parse_prior, parse_priors
    from ..report import text, verdicts
    from ..results.stored import read_result

    hypothesis = read_result(result)
    with blaming(result):
        named = [re.fullmatch(r"\s*(\w+)\s*=(.*)", prior) for prior in priors]
        if len(priors) > 1 and not all(named):
            raise InputError("give each of several priors as NAME=PRIOR.")
        chosen = None
        if priors:
            lines = {found[1]: found[2].strip() for found in named if found}
            chosen = parse_priors(lines, PriorDict) if lines else parse_prior(priors[0])
        doubts = text.cautions([hypothesis], chosen)
        if as_json:
            head = {"format_version": 1, "cautions": doubts}
            click.echo(json.dumps(head | text.summary(hypothesis, level, chosen), indent=2))
            return
        paragraphs = (
            [f"Caution: {doubt}" for doubt in doubts],
            verdicts.lines([hypothesis], chosen),
            text.evidence_lines([hypothesis], chosen),
            text.bound_lines(hypothesis, level, chosen),
        )
        click.echo(text.joined(paragraphs))


@main.command()
@click.argument("ini", type=click.Path(path_type=Path))
@click.option("--outdir", type=click.Path(path_type=Path), default="pipe", show_default=True)
@THEORIES
def export(ini: Path, outdir: Path, theories: list[str] | None) -> None:
    """Turn an INI file for run into ini files for bilby_pipe, one a hypothesis."""
    from ..pipeline.export import export

    paths = export(ini, outdir, theories)
    click.echo(f"cd {quote(str(outdir))}")
    click.echo("\n".join(f"bilby_pipe {path.name} --submit" for path in paths))


@main.command()
@click.argument("folder", type=click.Path(path_type=Path), default="examples")
def examples(folder: Path) -> None:
    """Copy the examples and the shipped priors into a new FOLDER."""
    from shutil import copyfile, copytree, ignore_patterns

    from ..files import shipped

    if folder.exists():
        raise InputError(f"{folder} exists already. Name a new folder.")
    for name, target in (("examples", folder), ("priors", folder / "priors")):
        copytree(shipped(name), target, copy_function=copyfile, ignore=ignore_patterns("__*__"))
        for copied in (target, *target.rglob("*/")):  # the install may be read-only
            copied.chmod(copied.stat().st_mode | 0o200)
    click.echo(f"gr-plugins run {quote(str(folder / 'massive_graviton/analysis.ini'))}")


@main.command()
@click.argument("names", nargs=-1)
def theories(names: tuple[str, ...]) -> None:
    """List the installed theories, or those NAMES, and check each against the contract.

    A theory must be GR at its null value, and have a measurable effect away from it.
    """
    from ..priors import describe
    from ..theories import get_theory, theory_names
    from ..theories.contract import check_contract

    faults = []
    for name in names or theory_names():
        try:
            theory = get_theory(name)
            check_contract(theory)
        except InputError as error:
            faults.append(str(error))
            continue
        click.echo(f"{name}: {(theory.__doc__ or '').strip().partition(chr(10))[0]}")
        for parameter in theory.parameters:
            unit = f" [{parameter.unit}]" if parameter.unit else ""
            click.echo(f"    {parameter.name}{unit} ~ {describe(parameter.default_prior)}")
        if theory.reference:
            click.echo(f"    Reference: {theory.reference}")
    if faults:
        raise InputError("\n".join(faults))
    click.echo("\nEach of these keeps the contract.")
