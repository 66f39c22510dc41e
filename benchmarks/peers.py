"""The other tools' side of the transfer benchmark: python peers.py TOOL SOURCE DESTINATION."""

import os
import sys


def dlt_copy(source, destination, form):
    """Arrow or connectorx in, and the quickest loader that each destination has."""
    os.environ["RUNTIME__DLTHUB_TELEMETRY"] = "false"
    import dlt

    if source.endswith(".csv"):
        import pyarrow.csv

        typed = pyarrow.csv.ConvertOptions(
            column_types={"price": pyarrow.decimal128(12, 2)}, strings_can_be_null=True
        )
        rows = iter(
            pyarrow.csv.open_csv(
                source, pyarrow.csv.ReadOptions(block_size=16 << 20), convert_options=typed
            )
        )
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


def duckdb_copy(source, destination):
    """DuckDB's own reader, which checks nothing afterwards."""
    import duckdb

    with duckdb.connect(destination) as database:
        database.execute(
            f"create table t as from read_csv('{source}', types = {{'price': 'decimal(12,2)'}})"
        )


if __name__ == "__main__":
    tool, *places = sys.argv[1:]
    if tool == "duckdb":
        duckdb_copy(*places)
    else:
        dlt_copy(*places, form="csv" if tool == "dlt-csv" else "parquet")
