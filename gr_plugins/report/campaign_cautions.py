"""What a reader of a campaign's numbers should know first."""

import pandas as pd

_MOST_EXAMPLES = 3


def cautioned_events(table: pd.DataFrame) -> list[str]:
    return _cautioned(table)["event"].unique().tolist()


def _cautioned(table: pd.DataFrame) -> pd.DataFrame:
    rows = table.reindex(columns=["event", "cautions"]).dropna()
    return rows[rows["cautions"] != ""]


def cautions_of(table: pd.DataFrame, installed: str) -> list[str]:
    """For these rows: how many events have cautions, examples, and any versions not `installed`."""
    done, cautions = table[table["status"] == "finished"], []
    if count := len(cautioned_events(done)):
        total = done["event"].nunique()
        cautions.append(
            f"{count:,} of {total:,} finished events {'has' if count == 1 else 'have'} cautions, "
            "so the numbers that follow may be wrong. table.csv has them all."
        )
        rows = _cautioned(done)
        kinds = rows["cautions"].str.replace(r"-?\d[\d.,e+-]*", "", regex=True)
        for kind in kinds.value_counts().index[:_MOST_EXAMPLES]:
            alike = rows[kinds == kind]
            (event, text), more = alike.iloc[0], alike["event"].nunique() - 1
            cautions.append(f"in {event}{f' and {more:,} more like it' * bool(more)}, {text}")
    if older := {k: count for k, count in results_by_versions(done).items() if k != installed}:
        shares = "; ".join(f"{count:,} by {versions}" for versions, count in older.items())
        cautions.append(
            f"older code made results that are kept here: {shares}. They lack any later "
            "corrections and checks. To make them again, choose another outdir."
        )
    return cautions


def results_by_versions(table: pd.DataFrame) -> dict[str, int]:
    return table.reindex(columns=["versions"])["versions"].value_counts().to_dict()
