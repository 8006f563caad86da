"""gr-plugins combine."""

import json
from pathlib import Path
from shlex import quote
from typing import Any

import click
from click.core import ParameterSource

from ..errors import InputError
from .options import JSON, LEVEL


def _once_or_each(values: tuple[str, ...]) -> Any:
    return list(values) if len(values) > 1 else next(iter(values), None)


def _without(options: dict[str, Any], names: tuple[str, ...], fit: str) -> dict[str, Any]:
    """Refuses those of the options that were given, since this fit has no use for them."""
    context = click.get_current_context()
    for option in (option for option in context.command.params if option.name in names):
        if context.get_parameter_source(str(option.name)) != ParameterSource.DEFAULT:
            raise InputError(f"{option.opts[0]} has no effect {fit}. Remove it.")
    return {name: value for name, value in options.items() if name not in names}


def _combined(files: tuple[Path, ...], parameter: str | None, **options: Any) -> Any:
    from ..combine import combine, combine_jointly

    if parameter and "," in parameter:
        unused = "graviton_sign", "full_band", "level", "cosmology"
        options = _without(options, unused, "on several parameters")
        return combine_jointly(files, parameter, **options)
    return combine(files, parameter, **options)


@click.command()
@click.argument("files", nargs=-1, required=True, type=click.Path(path_type=Path))
@click.option(
    "--parameter",
    help="The deviation, or several, as in dchi_2,dchi_4. For lambda_g, other samples are "
    "converted.",
)
@click.option(
    "--sampling-prior",
    multiple=True,
    help="The prior that the samples were drawn under: once for the files that record none, or "
    "once for each file.",
)
@click.option("--prior", help="The combined prior.  [default: the sampling prior]")
@click.option("--mu-prior", help="On the population's mean.  [default: the combined prior]")
@click.option("--sigma-prior", help="On its width.  [default: flat to half the prior's range]")
@click.option(
    "--method",
    "methods",
    multiple=True,
    help="dirichlet, common, independent, hierarchical or reinterpretation.  [default: all]",
)
@click.option("--table", multiple=True, help="Which table of a file: once, or once for each file.")
@click.option(
    "--graviton-sign",
    type=click.Choice(["positive", "negative"]),
    help="For bilby_tgr's and LAL's dispersion runs: the sign of A that delays low frequencies.",
)
@click.option("--full-band", is_flag=True, help="The files' dchi_2 acts over the whole band.")
@click.option("--cosmology", default="Planck15", show_default=True, help="For conversions.")
@click.option("--outdir", type=click.Path(path_type=Path), default="combined", show_default=True)
@click.option("--no-plots", is_flag=True, help="Write no figures and no page.")
@LEVEL
@JSON
def combine(
    files: tuple[Path, ...],
    sampling_prior: tuple[str, ...],
    table: tuple[str, ...],
    cosmology: str,
    outdir: Path,
    no_plots: bool,
    as_json: bool,
    **options: Any,
) -> None:
    """Combine the samples of many events, by every method that applies.

    Priors are in bilby's syntax, such as "Uniform(minimum=-1, maximum=1)". For several
    parameters, give one prior for all, or one for each with semicolons between.
    """
    from bilby.gw.cosmology import set_cosmology
    from threadpoolctl import threadpool_limits

    from ..combine import JointCombination
    from ..report.combination_page import write_combination

    if cosmology != "Planck15":  # astropy is slow to import, and most files do not need it
        try:
            set_cosmology(cosmology)
        except AttributeError:
            raise InputError(f"astropy has no cosmology {cosmology}. Try Planck18.") from None
    with threadpool_limits(1):
        combination = _combined(
            files,
            sampling_prior=_once_or_each(sampling_prior),
            table=_once_or_each(table),
            **options,
        )
    command = ["gr-plugins combine", *map(quote, click.get_current_context().meta["arguments"])]
    written = write_combination(combination, outdir, None if no_plots else " ".join(command))
    if as_json:
        click.echo(json.dumps(combination.as_json(), indent=1))
        return
    from rich.console import Console

    from ..report import combination_joint, combination_text

    console = Console(highlight=False)
    console.width = console.width if console.is_terminal else 120
    joint = isinstance(combination, JointCombination)
    console.print((combination_joint if joint else combination_text).tables(combination))
    click.echo("\n".join(f"Wrote {path}" for path in written))
