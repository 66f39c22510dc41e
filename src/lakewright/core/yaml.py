"""YAML 1.2, in which ``NO`` is text and a repeated key is an error."""

from __future__ import annotations

import io
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap, CommentedSeq
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.error import YAMLError
from ruamel.yaml.scalarstring import LiteralScalarString

from lakewright.core.errors import LakewrightError


class _Constructor(SafeConstructor):
    """YAML 1.2 has no date type: ``2025-01-31`` is text."""


_Constructor.add_constructor("tag:yaml.org,2002:timestamp", _Constructor.construct_yaml_str)


def read_yaml(path: Path) -> Any:
    try:
        return parse_yaml(path.read_bytes(), str(path))
    except OSError as error:
        message = f"{path} cannot be read: {error.strerror}. Check the path."
        raise LakewrightError("missing_file", message) from None


def parse_yaml(text: str | bytes, name: str) -> Any:
    parser = YAML(typ="safe", pure=True)
    parser.Constructor = _Constructor
    try:
        return parser.load(text)
    except (YAMLError, RecursionError) as error:
        # The parser's own message quotes the line, which might hold a password.
        mark = getattr(error, "problem_mark", None)
        where = f" at line {mark.line + 1}" if mark else ""
        problem = str(getattr(error, "problem", None) or "it is not text").split(" with value")[0]
        fix = "Correct it; inside { }, a value that holds a comma or ${NAME} needs quotes."
        raise LakewrightError(
            "bad_yaml", f"{name} is not valid YAML{where}: {problem}. {fix}"
        ) from None


def to_yaml(data: Any) -> str:
    writer, text = YAML(), io.StringIO()
    writer.width = 4096
    writer.indent(mapping=2, sequence=4, offset=2)
    writer.dump(_styled(data), text)
    return text.getvalue()


def _styled(value: Any) -> Any:
    if isinstance(value, dict):
        return CommentedMap((key, _styled(item)) for key, item in value.items())
    if isinstance(value, list):
        sequence = CommentedSeq(map(_styled, value))
        if all(isinstance(item, str) and item.isidentifier() for item in value):
            sequence.fa.set_flow_style()
        return sequence
    if isinstance(value, str) and "\n" in value and all(map(str.isprintable, value.split("\n"))):
        return LiteralScalarString(value)
    return value
