"""Options that several subcommands share."""

from pathlib import Path

import click


def _names(context: click.Context, option: click.Parameter, text: str | None) -> list[str] | None:
    return text.replace(",", " ").split() if text else None


LEVEL = click.option(
    "--level",
    type=click.FloatRange(0, 1, min_open=True, max_open=True),
    default=0.9,
    show_default=True,
    help="Credible level of the bound.",
)
JSON = click.option("--json", "as_json", is_flag=True, help="Print only JSON.")
THEORIES = click.option(
    "--theories",
    callback=_names,
    help="In place of the ini's theory, separated by commas. post_newtonian is every dchi.",
)
TESTS = click.option("--tests", callback=_names, help="Consistency tests, such as residuals.")
FAST = click.option(
    "--fast",
    is_flag=True,
    help="Set aside the ini's likelihood-type and sampler, and the lines that serve only them.",
)
FOLLOW_UP = click.option(
    "--no-follow-up",
    "follow_up",
    flag_value=False,
    default=True,
    help="Do not look for the cause of an alarm, as in a study of injections.",
)
DATA = click.option(
    "--data",
    type=click.Path(path_type=Path),
    help="A folder with strain files at any depth. Nothing is then downloaded.",
)
APPROXIMANT = click.option(
    "--approximant", help="The waveform.  [default: the ini's, or for black holes IMRPhenomXPHM]"
)
