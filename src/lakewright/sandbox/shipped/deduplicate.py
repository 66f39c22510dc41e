import pandas as pd


def deduplicate(
    table: pd.DataFrame, by: list[str] | None = None, latest: str | None = None
) -> pd.DataFrame:
    """Remove duplicate rows: keep one for each value of the columns `by`, or of all columns.
    It is the first, or the one with the greatest value in the column `latest`."""
    ranked = table.sort_values(latest, ascending=False, kind="stable") if latest else table
    keys = ranked[by or list(table.columns)].astype(object).map(repr)  # lists and NULLs compare too
    return ranked[~keys.duplicated()].sort_index()
