"""How the cost of a run grows with what it does not change, and with its files and tables.

    python -m benchmarks.growth [--history N,N] [--repeats N] [--only TEXT]

A night merges or appends 1,000 rows. Half of a merge's rows are new, and half are spread evenly over
the table. Each figure is the best of the repeats, of a fresh process and the server together.
"""

import argparse
import contextlib
import itertools
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psycopg
import pymysql

import lakewright
from benchmarks.measuring import (
    LAKEWRIGHT,
    generated,
    measure,
    postgres_database,
    psql_copy,
    server_seconds,
)
from lakewright.connectors import open_source
from lakewright.core.locations import locate
from lakewright.core.settings import load_settings
from lakewright.tables.duck import Deadline
from tests.support import servers

NIGHT = 1000


def report(title, sizes, costs, figure="cpu"):
    each = ", ".join(
        f"{size:,}: {c.cpu:.2f} s CPU, {c.wall:.2f} s wall"
        for size, c in zip(sizes, costs, strict=True)
    )
    ratios = (getattr(b, figure) / getattr(a, figure) for a, b in itertools.pairwise(costs))
    print(f"{title:26}{each}; {figure} times {', '.join(f'{r:.2f}' for r in ratios)}", flush=True)


@contextlib.contextmanager
def empty_folder():
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        yield


@contextlib.contextmanager
def destination(system):
    """An empty database, and its server's ports."""
    if system == "PostgreSQL":
        with servers.postgres() as port, postgres_database(port) as url:
            yield url, [port]
    elif system == "MySQL":
        with servers.mysql() as (port, _):
            with pymysql.connect(host="127.0.0.1", port=port, user="root") as connection:
                connection.query("create database bench")
            yield f"mysql://root@127.0.0.1:{port}/bench", [port]
    elif system == "MongoDB":
        with servers.mongodb() as port:
            yield f"mongodb://127.0.0.1:{port}/bench", [port]
    else:
        yield f"out.{system.lower()}", []


def settle(ports):
    """Wait until the server has finished with the first load, as it would have by the next night."""
    for _ in range(300 if ports else 0):
        before = server_seconds(ports)
        time.sleep(1)
        if server_seconds(ports) - before < 0.05:
            return


def nights(system, history, repeats):
    """The cost of a merge, and of an append."""
    with empty_folder(), destination(system) as (url, ports):
        merge = [LAKEWRIGHT, "copy", "t.parquet", url, "--mode", "merge", "--key", "id"]
        generated(history).write_parquet("t.parquet")
        measure(merge)
        if system == "PostgreSQL":
            with psycopg.connect(url, autocommit=True) as connection:
                connection.execute("vacuum analyze")
        settle(ports)
        merges, appends, rows, half = [], [], history, NIGHT // 2
        for night in range(repeats):
            changed = generated(half, night, history // half).project(
                "* replace (score + 1 as score)"
            )
            changed.union(generated(half, rows)).write_parquet("t.parquet")
            merges.append(measure(merge, ports))
            generated(NIGHT, rows + half).write_parquet("t.parquet")
            appends.append(
                measure([LAKEWRIGHT, "copy", "t.parquet", url, "--mode", "append"], ports)
            )
            rows += half + NIGHT
        database = open_source(locate(url, Path.cwd(), load_settings()))
        (counted,) = database.query("select count(*) from t", {}, Deadline(600))
        assert counted[0][0].as_py() == rows, system
        return min(merges), min(appends)


def many_files(count, repeats):
    with empty_folder():
        os.mkdir("t")
        for number in range(count):
            generated(20, 20 * number).write_csv(f"t/{number:05}.csv")
        cost = min(measure([LAKEWRIGHT, "copy", "t", "out.duckdb"]) for _ in range(repeats))
        assert lakewright.peek("out.duckdb").result.row_count == 20 * count
        return cost


def many_tables(system, count, repeats):
    """From PostgreSQL: a night that merges each table."""
    with (
        empty_folder(),
        destination("PostgreSQL") as (source, ports),
        destination(system) as (url, more),
    ):
        rows = "select n, md5(n::text), current_date from generate_series(1, 20) n"
        with psycopg.connect(source) as connection:
            for number in range(count):
                connection.execute(
                    f"create table t{number} (id int primary key, name text, day date)"
                )
                connection.execute(f"insert into t{number} {rows}")
        command = [LAKEWRIGHT, "copy", source, url, "--table", "*", "--mode", "merge"]
        measure(command)
        assert lakewright.peek(url).result.row_count == count
        return min(measure(command, ports + more) for _ in range(repeats))


def previews(count, repeats):
    """The cost of `peek`, and of `build` up to its preview, with a scripted model."""
    with empty_folder(), destination("PostgreSQL") as (url, ports):
        generated(count).write_csv("t.csv")
        subprocess.run(
            [*psql_copy("t.csv", url), "-c", "vacuum analyze t"], check=True, capture_output=True
        )
        settle(ports)
        costs = {"peek": [], "build": []}
        for number in range(repeats):
            fresh = {
                "LAKEWRIGHT_HOME": f"home{number}",
                "PYTHONPATH": str(Path(__file__).parents[1]),
            }
            costs["peek"].append(measure([LAKEWRIGHT, "peek", url, "--table", "t"], ports, **fresh))
            costs["build"].append(
                measure([sys.executable, "-m", "benchmarks.preview", url], ports, **fresh)
            )
        return min(costs["peek"]), min(costs["build"])


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--history", default="100000,1000000,10000000")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--only", default="", help="a system, or files, tables or previews")
    arguments = parser.parse_args()
    history, repeats = [int(size) for size in arguments.history.split(",")], arguments.repeats
    if arguments.only in "files":
        report("CSV files", (300, 3000), [many_files(count, repeats) for count in (300, 3000)])
    for system in ("PostgreSQL", "DuckDB") if arguments.only in "tables" else ():
        report(
            f"tables into {system}",
            (30, 300),
            [many_tables(system, count, repeats) for count in (30, 300)],
        )
    if arguments.only in "previews":
        sizes = (10_000, history[-1])
        peeks, builds = zip(*(previews(count, repeats) for count in sizes), strict=True)
        report("peek", sizes, peeks, "wall")
        report("build's preview", sizes, builds, "wall")
    for system in ("PostgreSQL", "MySQL", "SQLite", "DuckDB", "MongoDB"):
        if arguments.only in system:
            merges, appends = zip(*(nights(system, size, repeats) for size in history), strict=True)
            report(f"merge into {system}", history, merges)
            report(f"append to {system}", history, appends)


if __name__ == "__main__":
    main()
