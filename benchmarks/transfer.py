"""Move the same rows with Lakewright and with its peers, and compare their CPU time.

    python -m benchmarks.transfer [--rows N] [--repeats N] [--memory-rows N] [--only TEXT]

Each tool runs as a fresh process. CPU time is that process's, plus what the database servers spent
meanwhile; the best of the repeats counts. The rows that arrived are counted after every run.
"""

import argparse
import contextlib
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import uuid
from pathlib import Path

import duckdb
import psutil
import psycopg
import pymongo

import lakewright
from tests.support import servers

LAKEWRIGHT = str(Path(sys.executable).with_name("lakewright"))
PEERS = [sys.executable, str(Path(__file__).with_name("peers.py"))]
COLUMNS = {  # name: (type in PostgreSQL, value of row i, where h is its hash)
    "id": ("bigint", "i"),
    "customer": ("bigint", "h % 100000"),
    "quantity": ("bigint", "if(h % 17 = 0, null, h % 50)"),
    "price": ("numeric(12,2)", "((h % 1000000) / 100)::decimal(12,2)"),
    "score": ("float8", "(h % 1000000007) / 1000000007"),
    "active": ("bool", "h % 3 = 0"),
    "day": ("date", "date '2020-01-01' + (h % 2000)::int"),
    "created": ("timestamp", "timestamp '2020-01-01' + to_seconds(h % 100000000)"),
    "status": ("text", "['new', 'paid', 'sent', 'returned'][1 + (h % 4)::int]"),
    "email": ("text", "'user' || h % 1000000 || '@example.com'"),
    "code": ("text", "md5(i::text)"),
    "note": ("text", "if(h % 5 = 0, null, 'Parcel ' || h % 977 || ', left at the door')"),
}


def generated(count):
    listed = ", ".join(f"{value} as {name}" for name, (_, value) in COLUMNS.items())
    return duckdb.sql(
        f"select {listed} from (select range as i, (hash(range) >> 1)::bigint as h from range({count}))"
    )


def server_seconds():
    """Of every server that this process started, and of their finished children."""
    time.sleep(0.3)  # for the last connection's backend to be reaped
    total = 0.0
    for process in SERVERS:
        for member in (process, *process.children(recursive=True)):
            with contextlib.suppress(psutil.NoSuchProcess):
                total += sum(member.cpu_times()[:4])
    return total


SERVERS = []
# A child's peak memory starts at its parent's, so a small process starts each command.
MEASURE = """import os, subprocess, sys
_, status, used = os.wait4(subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL).pid, 0)
print(used.ru_utime + used.ru_stime, used.ru_maxrss / 1024)
sys.exit(bool(status))"""


def measure(command, **environment):
    before, started = server_seconds(), time.monotonic()
    done = subprocess.run(
        [sys.executable, "-S", "-c", MEASURE, *command],
        capture_output=True,
        text=True,
        env=os.environ | environment,
    )
    wall = time.monotonic() - started
    if done.returncode:
        sys.exit(f"{command} failed:\n{done.stderr[-2000:]}")
    own, megabytes = map(float, done.stdout.split())
    return {
        "cpu": own + server_seconds() - before,
        "own": own,
        "wall": wall,
        "megabytes": megabytes,
    }


class Bench:
    def __init__(self, postgres_port):
        self.server = f"postgresql://postgres@127.0.0.1:{postgres_port}"
        self.psql = servers.program("psql", "postgresql", "postgresql")

    @contextlib.contextmanager
    def database(self):
        name = f"d{uuid.uuid4().hex}"
        with psycopg.connect(self.server, autocommit=True) as connection:
            connection.execute(f"create database {name}")
            yield f"{self.server}/{name}"
            connection.execute(f"drop database {name}")

    def copy_command(self, csv, url):
        columns = ", ".join(f"{name} {kind}" for name, (kind, _) in COLUMNS.items())
        return [
            shutil.which("psql") or self.psql,
            url,
            "-c",
            f"create table t ({columns})",
            "-c",
            f"\\copy t from '{csv}' csv header",
        ]

    def run(self, tool, source, kind, count):
        with (
            tempfile.TemporaryDirectory() as folder,
            contextlib.chdir(folder),
            self.database() as url,
        ):
            target = url if kind == "PostgreSQL" else f"out.{kind.lower()}"
            if tool == "lakewright":
                found = measure([LAKEWRIGHT, "copy", source, target, "--table", "t", "--as", "t"])
            elif tool == "psql":
                found = measure(self.copy_command(source, url))
            else:
                found = measure(
                    [*PEERS, tool, source, target], DLT_FORMAT="csv" if "csv" in tool else "parquet"
                )
            assert arrived(target, "loaded.t" if "dlt" in tool else "t") == count, tool
            return found


def arrived(target, table):
    query = f"select count(*) from {table}"
    if target.startswith("postgresql"):
        with psycopg.connect(target) as connection:
            return connection.execute(query).fetchone()[0]
    if target.endswith(".parquet"):
        query = f"select count(*) from '{target}{'/loaded/t/*.parquet' * Path(target).is_dir()}'"
    with duckdb.connect(target if target.endswith(".duckdb") else "") as connection:
        return connection.execute(query).fetchall()[0][0]


@contextlib.contextmanager
def sources(bench, count):
    with tempfile.TemporaryDirectory() as folder, bench.database() as url:
        generated(count).write_csv(csv := f"{folder}/t.csv")
        subprocess.run(
            [*bench.copy_command(csv, url), "-c", "vacuum analyze t"],
            check=True,
            capture_output=True,
        )
        yield {"CSV": csv, "PostgreSQL": url}


ROUTES = [
    ("CSV", "DuckDB"),
    ("CSV", "PostgreSQL"),
    ("PostgreSQL", "Parquet"),
    ("PostgreSQL", "DuckDB"),
]


def compare(bench, mongo_port, arguments):
    ratios, own_ratios = [], []
    with (
        sources(bench, arguments.rows) as places,
        pymongo.MongoClient("127.0.0.1", mongo_port) as client,
    ):
        documents = generated(arguments.rows // 5).project(
            "* replace (price::double as price, day::timestamp as day)"
        )
        client.bench.t.insert_many(documents.to_arrow_table().to_pylist())
        places["MongoDB"] = f"mongodb://127.0.0.1:{mongo_port}/bench"
        print(f"{'':24}{'tool':12}{'CPU s':>7}{'own':>7}{'wall s':>8}{'MB':>7}  ours / theirs")
        for origin, kind in [*ROUTES, ("MongoDB", "DuckDB")]:
            if arguments.only not in (route := f"{origin} to {kind}"):
                continue
            count, best = arguments.rows // (5 if origin == "MongoDB" else 1), {}
            for tool in [
                "lakewright",
                "dlt",
                "pandas",
                *["dlt-csv", "psql"] * (kind == "PostgreSQL"),
            ]:
                runs = (
                    bench.run(tool, places[origin], kind, count) for _ in range(arguments.repeats)
                )
                best[tool] = found = min(runs, key=lambda run: run["cpu"])
                figures = "{cpu:7.2f}{own:7.2f}{wall:8.2f}{megabytes:7.0f}".format(**found)
                print(
                    f"{route:24}{tool:12}{figures}  {best['lakewright']['cpu'] / found['cpu']:.2f}",
                    flush=True,
                )
            for kept, figure in ((ratios, "cpu"), (own_ratios, "own")):
                kept.append(
                    best["lakewright"][figure]
                    / min(run[figure] for tool, run in best.items() if "dlt" in tool)
                )
    means = map(statistics.geometric_mean, (ratios, own_ratios))
    print(
        "CPU time against dlt, geometric mean: {:.2f} ({:.2f} without the servers)".format(*means)
    )


def start_up():
    ours, theirs = (
        min(measure(command)["wall"] for _ in range(10))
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
    with servers.postgres() as port, servers.mongodb() as mongo_port:
        listening = (
            c
            for c in psutil.net_connections()
            if c.status == "LISTEN" and c.laddr.port in (port, mongo_port)
        )
        SERVERS.extend(psutil.Process(connection.pid) for connection in listening)
        start_up()
        python_step()
        bench = Bench(port)
        if arguments.repeats:
            compare(bench, mongo_port, arguments)
        if count := arguments.memory_rows:
            with sources(bench, count) as places:
                for origin, kind in ROUTES:
                    peak = bench.run("lakewright", places[origin], kind, count)["megabytes"]
                    print(f"{origin} to {kind}, {count:,} rows: at most {peak:.0f} MB", flush=True)


if __name__ == "__main__":
    main()
