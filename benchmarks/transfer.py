"""Move the same rows with Lakewright and with its peers, and compare their CPU and wall time.

    python -m benchmarks.transfer [--rows N] [--repeats N] [--memory-rows N] [--only TEXT]

Each tool runs as a fresh process. CPU time is that process's, plus what the database servers spent
meanwhile; the best of the repeats counts. After every run, the rows that arrived are counted, their
prices added up, and their types checked.
"""

import argparse
import contextlib
import datetime
import decimal
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import duckdb
import psycopg
import pymongo

import lakewright
from benchmarks import ingestr
from benchmarks.measuring import LAKEWRIGHT, generated, measure, postgres_database, psql_copy
from tests.support import servers

PEERS = [sys.executable, str(Path(__file__).with_name("peers.py"))]
ROUTES = {  # beside dlt and ingestr: other ways to run those, and the limit
    ("CSV", "DuckDB"): ["duckdb"],
    ("CSV", "PostgreSQL"): ["dlt-csv", "psql"],
    ("PostgreSQL", "Parquet"): [],
    ("PostgreSQL", "DuckDB"): [],
    ("MongoDB", "DuckDB"): [],
}
LIMITS = ("duckdb", "psql")


def run(tool, source, kind, count, ports):
    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.chdir(folder),
        postgres_database(ports[0]) as url,
    ):
        target = url if kind == "PostgreSQL" else f"out.{kind.lower()}"
        used = [port for port in ports if any(f":{port}/" in place for place in (source, target))]
        if tool == "lakewright":
            cost = measure([LAKEWRIGHT, "copy", source, target, "--table", "t", "--as", "t"], used)
        elif tool == "psql":
            cost = measure(psql_copy(source, url), used)
        elif tool == "ingestr":
            cost = measure(ingestr.command(source, target), used, **ingestr.environment())
        else:
            cost = measure([*PEERS, tool, source, target], used)
        table = "t" if tool in ("lakewright", *LIMITS) else "loaded.t"
        rows, prices, created, active = arrived(target, table)
        ((expected,),) = generated(count).sum("price").fetchall()
        is_exact = isinstance(prices, decimal.Decimal) or source.startswith("mongodb")
        assert rows == count and is_exact and abs(float(prices) - float(expected)) < 1, tool
        assert isinstance(created, datetime.date) and active is True, tool
        return cost


def arrived(target, table):
    query = "select count(*), sum(price), max((created + interval '1 day')::date), bool_or(active) from {}"
    if target.startswith("postgresql"):
        with psycopg.connect(target) as connection:
            return connection.execute(query.format(table)).fetchone()
    if target.endswith(".parquet"):
        table = f"'{target}/loaded/t/*.parquet'" if Path(target).is_dir() else f"'{target}'"
    with duckdb.connect(target if target.endswith(".duckdb") else "") as connection:
        return connection.execute(query.format(table)).fetchall()[0]


@contextlib.contextmanager
def sources(count, ports):
    """MongoDB has a fifth as many documents, with floats for prices."""
    with (
        tempfile.TemporaryDirectory() as folder,
        postgres_database(ports[0]) as url,
        pymongo.MongoClient("127.0.0.1", ports[1]) as client,
    ):
        generated(count).write_csv(csv := f"{folder}/t.csv")
        subprocess.run(
            [*psql_copy(csv, url), "-c", "vacuum analyze t"], check=True, capture_output=True
        )
        client.drop_database("bench")
        documents = generated(count // 5).project(
            "* replace (price::double as price, day::timestamp as day)"
        )
        for batch in documents.to_arrow_reader(50_000):
            client.bench.t.insert_many(batch.to_pylist())
        yield {
            "CSV": (csv, count),
            "PostgreSQL": (url, count),
            "MongoDB": (f"mongodb://127.0.0.1:{ports[1]}/bench", count // 5),
        }


def compare(routes, ports, arguments):
    ratios = []
    with sources(arguments.rows, ports) as places:
        print(
            f"{'':24}{'tool':12}{'CPU s':>7}{'own':>7}{'wall s':>8}{'MB':>7}  ours / theirs: CPU, wall"
        )
        for origin, kind in routes:
            (source, count), best = places[origin], {}
            for tool in ["lakewright", "dlt", "ingestr", *ROUTES[origin, kind]]:
                best[tool] = cost = min(
                    run(tool, source, kind, count, ports) for _ in range(arguments.repeats)
                )
                ours, figures = best["lakewright"], "{:7.2f}{:7.2f}{:8.2f}{:7.0f}".format(*cost)
                shares = f"{ours.cpu / cost.cpu:.2f}, {ours.wall / cost.wall:.2f}"
                print(f"{f'{origin} to {kind}':24}{tool:12}{figures}  {shares}", flush=True)
            peers = (cost.cpu for tool, cost in best.items() if tool not in ("lakewright", *LIMITS))
            ratios.append(ours.cpu / min(peers))
    print(
        f"CPU time against each route's fastest peer, geometric mean: {statistics.geometric_mean(ratios):.2f}"
    )


def memory(routes, ports, count):
    with sources(count, ports) as places:
        for origin, kind in routes:
            source, rows = places[origin]
            peak = run("lakewright", source, kind, rows, ports).megabytes
            print(f"{origin} to {kind}, {rows:,} rows: at most {peak:.0f} MB", flush=True)


def start_up():
    ours, theirs = (
        min(measure(command).wall for _ in range(10))
        for command in ([LAKEWRIGHT, "--help"], [sys.executable, "-c", "import typer"])
    )
    print(f"lakewright --help: {ours:.3f} s, {ours / theirs:.1f} times python -c 'import typer'")


def python_step():
    """What a small sandboxed step costs once the worker is warm."""
    steps = [
        {"id": f"p{n}", "op": "python", "inputs": [f"p{n - 1}"], "code": f"result = p{n - 1} + 1"}
        for n in range(1, 21)
    ]
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        record = lakewright.run(
            {"version": 1, "steps": [{"id": "p0", "op": "sql", "query": "select 1 as n"}, *steps]}
        )
    cold, *warm = (step.seconds for step in record.steps[1:])
    print(
        f"a small python step: {statistics.median(warm):.3f} s warm, "
        f"{statistics.median(warm) / cold:.2f} of the first"
    )


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--memory-rows", type=int, default=10_000_000)
    parser.add_argument("--only", default="")
    arguments = parser.parse_args()
    routes = [route for route in ROUTES if arguments.only in " to ".join(route)]
    with servers.postgres() as postgres, servers.mongodb() as mongodb:
        start_up()
        python_step()
        if arguments.repeats:
            compare(routes, (postgres, mongodb), arguments)
        if arguments.memory_rows:
            memory(routes, (postgres, mongodb), arguments.memory_rows)


if __name__ == "__main__":
    main()
