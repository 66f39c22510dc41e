import pandas as pd
import pyarrow as pa


def flatten(table: pd.DataFrame, explode: str | None = None, separator: str = "_") -> pd.DataFrame:
    """Flatten nested JSON records: the fields of nested objects become columns. With `explode`, that
    list column first gives one row for each of its items."""
    if explode:
        table = table.explode(explode, ignore_index=True)
    pending, flat = list(table.items()), {}
    while pending:
        name, column = pending.pop(0)
        if isinstance(column.dtype, pd.ArrowDtype) and pa.types.is_struct(
            column.dtype.pyarrow_dtype
        ):
            fields = column.struct.explode().items()
            pending[:0] = [(f"{name}{separator}{field}", values) for field, values in fields]
        elif name in flat:
            raise ValueError(f"two columns would be named {name}; choose another separator")
        else:
            flat[name] = column
    return pd.DataFrame(flat)
