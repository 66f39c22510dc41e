"""Git repositories: the files of one commit. Nothing is checked out, so nothing in them can run."""

from __future__ import annotations

import io
import os
import subprocess
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property, partial
from typing import IO

from pydantic import Field

from lakewright.connectors.filesets.file import File
from lakewright.connectors.filesets.fileset import FileSet, matches
from lakewright.connectors.protocol import Since, Warn
from lakewright.core.errors import LakewrightError, over_limit
from lakewright.core.locations import Location
from lakewright.core.settings import Strict
from lakewright.tables.rows import Batches

_ENVIRONMENT = {
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_ALLOW_PROTOCOL": "file:git:http:https:ssh",
    "GIT_HTTP_LOW_SPEED_LIMIT": "1",
    "GIT_HTTP_LOW_SPEED_TIME": "60",
}
_LFS = b"version https://git-lfs"


class Options(Strict):
    ref: str = Field("HEAD", pattern=r"^\w[^\s:]*$")  # a branch, a tag or a commit
    path: str | None = None  # a folder, a file or a glob inside it
    lfs_pointers: bool = False


class Git(FileSet):
    def __init__(self, location: Location, warn: Warn) -> None:
        self.options, rest = location.split_options(Options)
        super().__init__(location, warn, rest)
        self.files_by_default = not self.options.path

    def list_files(self) -> list[File]:
        self._fetch_commit("--filter=blob:none")  # a preview then fetches only the files it reads
        files, skipped = [], []
        for line in filter(None, self._git("ls-tree", "-rz", "FETCH_HEAD").split(b"\0")):
            about, _, path = line.decode(errors="replace").partition("\t")
            mode, _, blob = about.split()
            if not self.options.path or matches(self.options.path, path):
                if mode.startswith("100"):
                    files.append(File(path, None, blob, partial(self._blob, blob, path)))
                else:
                    skipped.append(path)
        if skipped:
            message = f"Skipped in {self.location}: {len(skipped)} links and submodules, such as {skipped[0]}."
            self.warn("files_skipped", message)
        return files

    def read(self, table: str, since: Since | None = None) -> Batches:
        wanted = {str(file.version).encode() for file in self._chosen(table) or self._files}
        objects = self._git("rev-list", "--objects", "--missing=print", "FETCH_HEAD").split(b"\n")
        wanted &= {line[1:] for line in objects if line.startswith(b"?")}
        if wanted:  # in one request, where git would make one for each file
            self._git(
                *(
                    "-c",
                    "fetch.negotiationAlgorithm=noop",
                    "fetch",
                    "--no-tags",
                    "--no-write-fetch-head",
                ),
                *("--filter=blob:none", "--stdin", "origin"),
                given=b"\n".join(wanted),
            )
        return super().read(table)

    @cached_property
    def _clone(self) -> tempfile.TemporaryDirectory[str]:
        return tempfile.TemporaryDirectory(prefix="lakewright-")

    def _fetch_commit(self, *flags: str) -> None:
        self._git("init", "--bare", "--quiet", "--template=")
        self._git("remote", "add", "--", "origin", self.location.url)
        try:
            self._git("fetch", "--no-tags", "--depth=1", *flags, "origin", self.options.ref)
        except LakewrightError as error:
            if "dumb http" not in error.message:
                raise
            self._git("fetch", "--no-tags", "origin", self.options.ref)

    @contextmanager
    def _blob(self, blob: str, path: str) -> Iterator[IO[bytes]]:
        process = self._reader
        assert process.stdin and process.stdout
        process.stdin.write(f"{blob}\n".encode())
        process.stdin.flush()
        header = process.stdout.readline().split()
        if len(header) != 3:
            raise LakewrightError(
                "connection_failed", f"Could not fetch {path} from {self.location}. Run again."
            )
        if int(header[2]) > (most := self.location.limits.file_megabytes) * 1e6:
            raise over_limit(f"{path} is larger than {most:g} MB", "file_megabytes")
        content = process.stdout.read(int(header[2]))
        process.stdout.read(1)
        if content.startswith(_LFS) and not self.options.lfs_pointers:
            raise LakewrightError(
                "lfs_pointers",
                f"{self.location} keeps {path} in Git LFS, and holds only a pointer to it. Clone it "
                "and read the folder, or set the option `lfs_pointers: true` to take the pointers.",
            )
        yield io.BytesIO(content)

    @cached_property
    def _reader(self) -> subprocess.Popen[bytes]:
        pipe = subprocess.PIPE
        process = subprocess.Popen(
            self._command("cat-file", "--batch"),
            stdin=pipe,
            stdout=pipe,
            stderr=subprocess.DEVNULL,
            env=_environment(),
        )
        weakref.finalize(self, _stop, process)
        return process

    def _command(self, *arguments: str) -> list[str]:
        return ["git", f"--git-dir={self._clone.name}", *arguments]

    def _git(self, *arguments: str, given: bytes = b"") -> bytes:
        try:
            done = subprocess.run(
                self._command(*arguments), input=given, capture_output=True, env=_environment()
            )
        except FileNotFoundError:
            raise LakewrightError(
                "missing_program", "Reading a repository needs git. Install it."
            ) from None
        if done.returncode:
            said = done.stderr.decode(errors="replace").strip().splitlines() or ["git failed"]
            cause = next((line for line in said if line.startswith("fatal")), said[-1]).rstrip(".")
            message = f"Could not read {self.location}: {cause}. Check the address, the `ref` and your access."
            raise LakewrightError("connection_failed", message)
        return done.stdout


def _environment() -> dict[str, str]:
    return {**os.environ, **_ENVIRONMENT}


def _stop(process: subprocess.Popen[bytes]) -> None:
    with process:
        process.kill()
