"""Real servers for the tests, on loopback, from programs that are here or can be installed."""

import contextlib
import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest

IS_ROOT = os.geteuid() == 0
# As root, servers run as nobody, who may not be able to read the checkout.
TOOLS = Path("/opt/lakewright-test-servers") if IS_ROOT else Path(__file__).parents[2] / ".tools"
AS_NOBODY = {"user": "nobody"} if IS_ROOT else {}


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def program(name, conda, debian=None):
    """Find a program or install it. If neither works, skip; in CI, fail."""
    debian_folders = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)

    def find():
        folders = [os.environ["PATH"], TOOLS / conda / "bin", "/usr/sbin", *debian_folders]
        return shutil.which(name, path=os.pathsep.join(map(str, folders)))

    problem = "there is no micromamba, and apt needs root"
    installers = []
    if shutil.which("micromamba"):
        installers.append(f"micromamba create -qy -p '{TOOLS / conda}' -c conda-forge {conda}")
    if debian and IS_ROOT and shutil.which("apt-get"):
        # A runlevel that is not a real one keeps the package from starting its own server.
        installers.append(f"apt-get update -q && RUNLEVEL=1 apt-get install -qy {debian}")
    while not find() and installers:
        problem = subprocess.run(installers.pop(0), shell=True, capture_output=True).stderr[-500:]
        debian_folders = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
    if found := find():
        return Path(found).resolve()
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed: {problem}")


@contextlib.contextmanager
def data_folder():
    with tempfile.TemporaryDirectory(prefix="lakewright-") as folder:
        if IS_ROOT:
            shutil.chown(folder, "nobody")
        yield Path(folder)


@contextlib.contextmanager
def postgres():
    """Yields the port. `postgres` is trusted, and every other role needs its password."""
    programs, port = program("initdb", "postgresql", "postgresql").parent, free_port()
    with data_folder() as folder:

        def call(name, *arguments):
            command = [programs / name, "-D", folder / "data", *arguments]
            subprocess.run(command, check=True, capture_output=True, cwd=folder, **AS_NOBODY)

        call("initdb", "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-sync")
        rules = "host all postgres 127.0.0.1/32 trust\nhost all all 127.0.0.1/32 scram-sha-256\n"
        (folder / "data/pg_hba.conf").write_text(rules)
        options = f"-h 127.0.0.1 -p {port} -k {folder} -c fsync=off -c timezone=Asia/Tokyo"
        call("pg_ctl", "-w", "-l", folder / "log", "-o", options, "start")
        try:
            yield port
        finally:
            call("pg_ctl", "-m", "immediate", "stop")
