"""The other tools' side of the transfer benchmark: python peers.py TOOL SOURCE DESTINATION."""

import os
import sys


def dlt_copy(source, destination):
    """Arrow or connectorx in, and the quickest loader that each destination has."""
    os.environ["RUNTIME__DLTHUB_TELEMETRY"] = "false"
    import dlt

    if source.endswith(".csv"):
        import pyarrow.csv

        rows = iter(pyarrow.csv.open_csv(source, pyarrow.csv.ReadOptions(block_size=16 << 20)))
    elif source.startswith("postgresql"):
        from dlt.sources.sql_database import sql_table

        rows = sql_table(source, "t", backend="connectorx", backend_kwargs={"conn": source})
    else:
        rows = mongo_as_arrow(source)
    if destination.endswith(".duckdb"):
        target = dlt.destinations.duckdb(destination)
    elif destination.endswith(".parquet"):
        target = dlt.destinations.filesystem(os.path.abspath(destination))
    else:
        target = dlt.destinations.postgres(destination.replace("@", ":unused@"))
    form = os.environ.get("DLT_FORMAT", "parquet")
    pipeline = dlt.pipeline("bench", pipelines_dir="dlt", destination=target, dataset_name="loaded")
    pipeline.run(rows, table_name="t", write_disposition="replace", loader_file_format=form)


def documents(source):
    import pymongo

    for document in pymongo.MongoClient(source).get_database().t.find():
        document["_id"] = str(document["_id"])
        yield document


def mongo_as_arrow(source):
    from itertools import islice

    import pyarrow as pa

    found = documents(source)
    while part := list(islice(found, 20_000)):
        yield pa.Table.from_pylist(part)


def pandas_copy(source, destination):
    import pandas as pd

    if source.endswith(".csv"):
        frame = pd.read_csv(source, engine="pyarrow")
    elif source.startswith("postgresql"):
        frame = pd.read_sql("select * from t", source)
    else:
        frame = pd.DataFrame(documents(source))
    if destination.endswith(".duckdb"):
        import duckdb

        with duckdb.connect(destination) as database:
            database.from_df(frame).create("t")
    elif destination.endswith(".parquet"):
        frame.to_parquet(destination)
    else:
        import adbc_driver_postgresql.dbapi

        with adbc_driver_postgresql.dbapi.connect(destination) as connection:
            frame.to_sql("t", connection, index=False)


if __name__ == "__main__":
    tool, *places = sys.argv[1:]
    (pandas_copy if tool == "pandas" else dlt_copy)(*places)
