"""ORC and Arrow files."""

from __future__ import annotations

from pathlib import Path

import pyarrow as pa

from lakewright.connectors.files.source_file import SourceFile
from lakewright.connectors.protocol import Warn
from lakewright.core.locations import Location
from lakewright.core.settings import Strict
from lakewright.tables.rows import Batches, with_schema


class _WithoutOptions(SourceFile):
    def __init__(self, location: Location, warn: Warn) -> None:
        super().__init__(location, warn)
        location.parse_options(Strict)


class Orc(_WithoutOptions):
    def parse(self, path: Path, schema: pa.Schema | None) -> Batches:
        from pyarrow import orc

        file = orc.ORCFile(path)
        return with_schema(map(file.read_stripe, range(file.nstripes)), file.schema)


class Arrow(_WithoutOptions):
    """The file form, which is also Feather, and the stream form."""

    def parse(self, path: Path, schema: pa.Schema | None) -> Batches:
        with pa.OSFile(str(path)) as file:
            is_stream = file.read(6) != b"ARROW1"
            file.seek(0)
            if is_stream:
                batches = reader = pa.ipc.open_stream(file)
            else:
                reader = pa.ipc.open_file(file)
                batches = map(reader.get_batch, range(reader.num_record_batches))
            for batch in with_schema(batches, reader.schema):
                batch.validate(full=True)  # Arrow trusts a file's offsets
                yield batch
