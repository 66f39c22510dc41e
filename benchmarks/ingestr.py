"""Installing and calling ingestr, with nothing sent beyond this machine."""

import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

from benchmarks.measuring import COLUMNS

HOME = Path(__file__).parents[1] / ".tools/ingestr"
VERSION = "1.0.27"  # later ones download their program when they first run
_TYPES = {
    "numeric(12,2)": "decimal(12,2)",
    "float8": "double",
    "bool": "boolean",
    "timestamp": "timestamp_ntz",
}


@cache
def environment():
    """Installs it if need be. It reaches DuckDB through conda-forge's library."""
    if not (HOME / "drivers/duckdb.toml").exists():
        if not shutil.which("micromamba"):
            sys.exit("ingestr needs libduckdb from conda-forge. Install micromamba.")
        for command in (
            [sys.executable, "-m", "venv", HOME / "venv"],
            [HOME / "venv/bin/pip", "install", "-q", f"ingestr=={VERSION}"],
            [
                "micromamba",
                "create",
                "-qy",
                "-p",
                HOME / "duckdb",
                "-c",
                "conda-forge",
                "libduckdb=1.5.1",
            ],
        ):
            subprocess.run(command, check=True, capture_output=True)
        (HOME / "drivers").mkdir(exist_ok=True)
        library = HOME / "duckdb/lib/libduckdb.so"
        (HOME / "drivers/duckdb.toml").write_text(
            f'manifest_version = 1\nname = "duckdb"\nversion = "1.5.1"\n'
            f'[Driver]\nentrypoint = "duckdb_adbc_init"\nshared = "{library}"\n'
        )
    closed = "http://127.0.0.1:9"  # for its update check
    return {
        "ADBC_DRIVER_PATH": str(HOME / "drivers"),
        "LD_LIBRARY_PATH": str(HOME / "duckdb/lib"),
        "INGESTR_DISABLE_TELEMETRY": "true",
        "HTTPS_PROXY": closed,
        "https_proxy": closed,
    }


def command(source, target):
    """Copy the table t to loaded.t."""
    table, more = "public.t", []
    if source.endswith(".csv"):
        columns = ",".join(
            f"{name}:{_TYPES.get(kind, kind)}" for name, (kind, _) in COLUMNS.items()
        )
        source, table, more = f"csv://{source}", "t", ["--no-inference", "--columns", columns]
    elif source.startswith("mongodb"):
        source, _, database = source.rpartition("/")
        table = f"{database}.t"
    if "://" not in target:
        target = f"{Path(target).suffix[1:]}://{Path(target).resolve()}"
    places = [
        "--source-uri",
        source,
        "--source-table",
        table,
        "--dest-uri",
        target,
        "--dest-table",
        "loaded.t",
    ]
    return [HOME / "venv/bin/ingestr", "ingest", *places, *more, "--yes", "--progress", "log"]
