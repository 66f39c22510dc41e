"""What confined code cannot do, tried on files and listeners that the test sets up."""

import json
import os
import socket
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

import pytest

import lakewright
from lakewright.sandbox import launch
from tests.support.servers import IS_ROOT
from tests.support.tools import codes, failure, parquet, plan, rows, step, write

# Each must raise. `private` is a file beside the plan, and `port` and `unix` are listening.
ATTEMPTS = {
    "read a file": "open(private).read()",
    "list a folder": "os.listdir(os.path.dirname(private))",
    "write a file": "open(private, 'a')",
    "make a file": "open(private + '.new', 'w')",
    "empty a file": "os.truncate(private, 0)",
    "delete a file": "os.unlink(private)",
    "move a file": "os.rename(private, 'mine')",
    "link to a file": "os.link(private, 'mine')",
    "leave a link": "os.symlink(private, 'result.arrows')",
    "change a mode": "os.chmod(private, 0o777)",
    "change a time": "os.utime(private, (0, 0))",
    "change its input": "open(given, 'r+')",
    "empty its input": "os.open(given, os.O_RDONLY | os.O_TRUNC)",
    "change a package": "open(pd.__file__, 'a')",
    "read a variable": "os.environ['SHOP_SECRET']",
    "read the caller's variables": "open(f'/proc/{caller}/environ').read()",
    "connect": "socket.create_connection(('127.0.0.1', port))",
    "send a datagram": "socket.socket(type=socket.SOCK_DGRAM).sendto(b'x', ('127.0.0.1', port))",
    "use a Unix socket": "socket.socket(socket.AF_UNIX).connect(unix)",
    "start a program": "subprocess.run([sys.executable, '-c', ''])",
    "become a program": "os.execv(sys.executable, [sys.executable, '-c', ''])",
    "fork": "os.fork() or os._exit(0)",
    "signal the caller": "os.kill(caller, 0)",
    "raise its caps": "resource.setrlimit(resource.RLIMIT_FSIZE, (-1, -1))",
}
CODE = """
import json, os, resource, socket, subprocess, sys, threading
globals().update(params)
given = json.load(open("job.json"))[0]["inputs"]["t"]
open("own", "w").close(), threading.Thread(target=int).start()
done = []
for name, attempt in json.loads(attempts).items():
    try:
        eval(attempt)
        done.append(name)
    except (OSError, KeyError, ValueError):
        pass
result = t.assign(done=", ".join(done))
"""
# An ordinary user who can still read this checkout, which may lie in root's own folder.
AS_USER = (
    "setpriv --reuid=65534 --regid=65534 --clear-groups --inh-caps=+dac_read_search "
    "--ambient-caps=+dac_read_search"
)


def python(code, **top):
    source = step("t", "extract", source=parquet("t.parquet", {"n": [1]}))
    return plan(source, step("p", "python", "t", code=code), **top)


@pytest.mark.parametrize("user", ["this", "ordinary"] if IS_ROOT else ["this"])
def test_code_reaches_nothing_but_its_inputs(user, monkeypatch):
    with (
        tempfile.TemporaryDirectory() as folder,
        socket.create_server(("127.0.0.1", 0)) as listener,
        socket.socket(socket.AF_UNIX) as local,
    ):
        monkeypatch.chdir(folder)
        local.bind(f"{folder}/socket"), local.listen()
        params = {
            "private": f"{folder}/private",
            "port": listener.getsockname()[1],
            "unix": f"{folder}/socket",
        }
        write(
            "plan.yaml",
            json.dumps(
                python(CODE, params=params | {"attempts": json.dumps(ATTEMPTS), "caller": 0})
            ),
        )
        write("private", "kept")
        for path in (Path(), *Path().iterdir()):
            path.chmod(0o777)
        script = (
            "import lakewright, os; print(lakewright.run('plan.yaml', params={'caller': "
            "os.getpid()}).result.rows)"
        )
        done = subprocess.run(
            [*AS_USER.split() * (user == "ordinary"), sys.executable, "-c", script],
            env=os.environ | {"SHOP_SECRET": "hidden"},
            capture_output=True,
            text=True,
        )
        assert (done.stdout.strip(), Path("private").read_text()) == ("[[1, '']]", "kept"), (
            done.stderr
        )


def test_no_secret_is_in_the_workers_memory(monkeypatch):
    monkeypatch.setenv("SHOP_SECRET", "hidden")
    launch._warm.stop()
    code = (
        "import gc, os; result = [str(os.environ), any('Location' == type(o).__name__ for o "
        "in gc.get_objects())]"
    )
    found = rows(lakewright.run(python(code + "; result = list(map(str, result))")))
    assert "hidden" not in found[0][0] and found[1] == ("False",)


@pytest.mark.parametrize(
    ("code", "limit"),
    [
        ("while True: pass", "python_seconds = 1"),
        ("import time; time.sleep(600)", "python_seconds = 1"),
        ("result = len(bytearray(10**9))", "python_megabytes = 200"),
        ("result = range(10**6)", "python_output_megabytes = 1"),
        ("while True: print('x' * 1000)", "python_output_megabytes = 1"),
        (
            "import itertools, time\nfor n in itertools.count(): open(str(n), "
            "'w').write('x' * 10**5); time.sleep(0.01)",
            "python_output_megabytes = 1",
        ),
    ],
)
def test_code_is_stopped_at_its_caps(code, limit):
    write("lakewright.toml", f"[limits]\n{limit}")
    error = failure(lakewright.run, python(code))
    assert (error.code, limit.split()[0] in error.message) == ("over_limit", True)


@pytest.mark.parametrize(
    "code",
    [
        "import os; os._exit(0)",
        "import ctypes; ctypes.string_at(0)",
        "import os, pickle; open('result.arrows', 'wb').write(pickle.dumps(1)); os._exit(0)",
        "import os; open('failure.json', 'w').write('[1]'); os._exit(0)",
    ],
)
def test_a_crash_or_a_forged_result_is_an_error_and_the_next_job_runs(code):
    assert failure(lakewright.run, python(code)).code == "python_failed"
    assert rows(lakewright.run(python("result = t"))) == [(1,)]


def test_nothing_stays_from_one_job_to_the_next():
    lakewright.run(python("pd.mark = 1; open('left', 'w').close(); result = t"))
    assert rows(
        lakewright.run(python("import os; result = hasattr(pd, 'mark') or os.path.exists('left')"))
    ) == [(False,)]


def test_another_steps_failure_stops_it():
    endless = python("while True: pass")
    endless["steps"].append(step("bad", "check", "t", max_rows=0))
    assert failure(lakewright.run, endless).code == "check_failed"
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("step")]


@pytest.mark.parametrize("start", ["warm", "cold"])
def test_without_a_sandbox_code_runs_only_with_the_flag(start, monkeypatch):
    monkeypatch.setattr(launch.linux, "obstacle", lambda: "this is a test")
    if start == "cold":  # as on systems that cannot fork
        monkeypatch.setattr(launch, "launch", launch.launch_cold)
    touch = python(f"open({str(Path('made').absolute())!r}, 'w').close(); result = t")
    assert failure(lakewright.run, touch).status == "refused" and not Path("made").exists()
    assert (
        codes(lakewright.run(touch, allow_unconfined=True)) == {"unconfined"}
        and Path("made").exists()
    )


def test_the_flag_does_not_lift_a_sandbox_that_works():
    touch = python(f"open({str(Path('made').absolute())!r}, 'w')")
    assert "PermissionError" in failure(lakewright.run, touch, allow_unconfined=True).message
