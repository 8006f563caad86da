"""Options that several subcommands share."""

import click

LEVEL = click.option(
    "--level",
    type=click.FloatRange(0, 1, min_open=True, max_open=True),
    default=0.9,
    show_default=True,
    help="Credible level of the bound.",
)
JSON = click.option("--json", "as_json", is_flag=True, help="Print only JSON.")
