"""Compressed files, and the limit that stops one from filling the disk."""

from __future__ import annotations

import bz2
import gzip
import lzma
import shutil
import tempfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import pyarrow as pa

from lakewright.core.errors import LakewrightError, over_limit
from lakewright.core.locations import Location, compression_of

CHUNK_BYTES = 1 << 20
_ALWAYS_ALLOWED = 256 << 20
_CODECS: dict[str, Callable[..., Any]] = {"gz": gzip.open, "bz2": bz2.open, "xz": lzma.open}


def require_sane_size(unpacked: int, packed: int, location: Location) -> None:
    ratio = location.limits.unpack_ratio
    if unpacked > max(_ALWAYS_ALLOWED, packed * ratio):
        raise over_limit(
            f"{location} unpacks to more than {ratio:g} times its size", "unpack_ratio"
        )


def decompressing(stream: IO[bytes], compression: str) -> IO[bytes]:
    if compression == "zst":
        stream = pa.CompressedInputStream(stream, "zstd")
    elif compression:
        stream = _CODECS[compression](stream, "rb")
    return stream


@contextmanager
def unpacked(path: Path, compression: str, location: Location) -> Iterator[Path]:
    """The file without its compression. Formats read a file twice, and some from its end."""
    if not compression:
        yield path
        return
    size = path.stat().st_size
    with tempfile.TemporaryDirectory(prefix="lakewright-") as scratch, path.open("rb") as packed:
        plain = Path(scratch) / path.stem
        try:
            with decompressing(packed, compression) as source, plain.open("wb") as copy:
                while chunk := source.read(CHUNK_BYTES):
                    copy.write(chunk)
                    require_sane_size(copy.tell(), size, location)
        except (EOFError, OSError, zlib.error, lzma.LZMAError) as error:
            message = f"{location} cannot be unpacked: {error}. Check that it is a whole .{compression} file."
            raise LakewrightError("unreadable_file", message) from None
        yield plain


def pack(path: Path, name: str) -> None:
    """Compress a file in place, if ``name`` calls for that."""
    if compression := compression_of(name):
        packed = path.with_name(f"{path.name}.packed")
        with (
            path.open("rb") as source,
            pa.CompressedOutputStream(str(packed), "zstd")
            if compression == "zst"
            else _CODECS[compression](packed, "wb") as copy,
        ):
            shutil.copyfileobj(source, copy, CHUNK_BYTES)
        packed.replace(path)
