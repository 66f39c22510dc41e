"""Time the same plan with and without pushdown, and in two partitions and in one.

    python -m benchmarks.scaling [--rows N] [--repeats N]

Each run is a fresh `lakewright run`; the best wall time counts, and the two results must be equal.
"""

import argparse
import contextlib
import tempfile
from pathlib import Path

import psycopg

from benchmarks.measuring import LAKEWRIGHT, measure
from tests.support import servers

ORDERS = """create table orders as select n as id, n % 100000 as customer, (n % 99991 / 100.0)::numeric(12,2) as price,
    date '2020-01-01' + n % 2000 as day, (array['new', 'paid', 'sent', 'returned'])[1 + n % 4] as status,
    md5(n::text) as code from generate_series(1, {}) n"""
MART = """version: 1
steps:
  - {{id: new, op: extract, source: {url}, table: tonight}}
  - {{id: orders, op: load, inputs: [new], destination: {url}, table: orders, mode: merge, key: [id]}}
  - id: monthly
    op: sql
    inputs: [orders]
    query: select date_trunc('month', day) as month, status, sum(price) as revenue, count(*) as n
      from orders group by all
  - {{id: save, op: load, inputs: [monthly], destination: {url}, table: result}}
"""
HASHES = """version: 1
steps:
  - {{id: t, op: extract, source: {url}, table: tonight, partitions: {parts}, partition_by: id}}
  - id: hashed
    op: python
    inputs: [t]
    rowwise: true
    code: |
      def churn(n):
          for _ in range(20000):
              n = (n * 1103515245 + 12345) % 2147483648
          return n
      result = t[["id"]].assign(h=[churn(int(n)) for n in t["id"]])
  - {{id: save, op: load, inputs: [hashed], destination: {url}, table: result}}
"""


def compare(title, database, repeats, **ways):
    seconds, results = {name: [] for name in ways}, []
    for _ in range(repeats):
        for name, (text, *flags) in ways.items():
            Path("plan.yaml").write_text(text)
            seconds[name].append(
                measure([LAKEWRIGHT, "run", "plan.yaml", "--overwrite", *flags]).wall
            )
            results.append(database.execute("select * from result order by 1, 2").fetchall())
    if any(result != results[0] for result in results):
        raise SystemExit(f"{title}: the results differ")
    slow, fast = (min(times) for times in seconds.values())
    times = ", ".join(f"{name} {min(found):.1f} s" for name, found in seconds.items())
    print(f"{title}: {times}; {slow / fast:.2f} times as fast")


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--rows", type=int, default=5_000_000)
    parser.add_argument("--repeats", type=int, default=2)
    arguments = parser.parse_args()
    with (
        servers.postgres() as port,
        tempfile.TemporaryDirectory() as folder,
        contextlib.chdir(folder),
    ):
        url = f"postgresql://postgres@127.0.0.1:{port}/postgres"
        with psycopg.connect(url, autocommit=True) as database:
            database.execute(ORDERS.format(arguments.rows))
            database.execute("alter table orders add primary key (id)")
            database.execute("create table tonight as select * from orders where id <= 10000")
            database.execute("vacuum analyze")
            mart = MART.format(url=url)
            title = f"a merge and a mart on {arguments.rows:,} rows"
            compare(
                title, database, arguments.repeats, local=[mart, "--no-pushdown"], pushdown=[mart]
            )
            one, two = ([HASHES.format(url=url, parts=parts)] for parts in (1, 2))
            compare(
                "a CPU-bound Python step",
                database,
                arguments.repeats,
                one_partition=one,
                two_partitions=two,
            )


if __name__ == "__main__":
    main()
