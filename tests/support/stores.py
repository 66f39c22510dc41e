"""One place to keep a table in each kind of system, with a way in that is not Lakewright's."""

import contextlib
import sqlite3
from dataclasses import dataclass
from pathlib import Path

import duckdb
import psycopg

import lakewright
from tests.support.tools import parquet, plan, rows, step

FILES = ["csv", "tsv", "parquet", "jsonl", "json"]
SQL = ["sqlite", "duckdb", "postgresql"]
ALL = FILES + SQL


@dataclass
class Store:
    kind: str
    location: str

    def place(self, table="t"):
        return {} if self.kind in FILES else {"table": table}

    def plan(self, source, extract=None, name="test", **load):
        return plan(
            step("new", "extract", source=source, **extract or {}),
            step("save", "load", "new", destination=self.location, **self.place() | load),
            name=name,
        )

    def load(self, columns, overwrite=False, **options):
        return lakewright.run(
            self.plan(parquet("in.parquet", columns), **options), overwrite=overwrite
        )

    def read(self, table="t"):
        extract = step("t", "extract", source=self.location, **self.place(table))
        return lakewright.run(plan(extract)).to_arrow()

    def rows(self, table="t"):
        return sorted(rows(self.read(table)), key=repr)

    def drop(self):
        if self.kind in FILES:
            Path(self.location).unlink()
        else:
            self.sql("drop table t")

    def sql(self, *statements):
        """Run statements through the system's own driver, and return the last one's rows."""
        connect = {
            "sqlite": lambda: sqlite3.connect(self.location, isolation_level=None),
            "duckdb": lambda: duckdb.connect(self.location),
            "postgresql": lambda: psycopg.connect(self.location, autocommit=True),
        }
        with contextlib.closing(connect[self.kind]()) as connection:
            for statement in statements:
                cursor = connection.execute(statement)
                found = list(cursor.fetchall()) if cursor.description else None
            return found
