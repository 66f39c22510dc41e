"""Writing a changed plan into its own file's text, so that all the rest stays as it was."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.nodes import CollectionNode, MappingNode, Node

from lakewright.core.errors import LakewrightError
from lakewright.core.yaml import parse_yaml, to_yaml
from lakewright.plan.plan import Plan, dump_step

Splice = tuple[int, int, str]


def edited(text: str, old: Plan, new: Plan, is_renamed: bool = False) -> str:
    """``text`` is ``old`` as its file has it. Only the keys and steps that differ are written."""
    is_windows = "\r\n" in text
    text = text.replace("\r\n", "\n")
    text += "\n" * (not text.endswith("\n"))
    root = YAML(typ="safe", pure=True).compose(text)
    before, after = ({**plan.to_dict(), "steps": None} for plan in (old, new))
    if is_renamed and "name" not in _keys(root):  # the old file's name owns the tables and cursors
        del before["name"]
    splices = [
        *_mapping(text, root, before, after),
        *_steps(text, _keys(root)["steps"][1], old, new),
    ]
    splices.sort(key=lambda splice: splice[:2])
    for start, end, replacement in reversed(splices):
        text = text[:start] + replacement + text[end:]
    try:
        if (
            Plan.from_dict(parse_yaml(text, "The plan"), new.folder, new.name).to_dict()
            == new.to_dict()
        ):
            return text.replace("\n", "\r\n") if is_windows else text
    except LakewrightError:
        pass
    message = "The change cannot be written into the plan's layout. Spell out any YAML anchors in that step."
    raise LakewrightError("not_editable", message)


def _keys(node: MappingNode) -> dict[str, tuple[Node, Node]]:
    return {key.value: (key, value) for key, value in node.value}


def _steps(text: str, listing: Node, old: Plan, new: Plan) -> Iterator[Splice]:
    nodes = dict(zip((step.id for step in old.steps), listing.value, strict=True))
    kept = {step.id: step for step in new.steps}
    for step in old.steps:
        if step.id in kept:
            yield from _mapping(text, nodes[step.id], dump_step(step), dump_step(kept[step.id]))
        else:
            yield _line_start(text, _dash(text, nodes[step.id])), _after(text, nodes[step.id]), ""
    dash = _dash(text, listing.value[0])
    position, indent = _line_start(text, dash), dash - _line_start(text, dash)
    for step in new.steps:
        if step.id in nodes:
            position = _after(text, nodes[step.id])
        else:
            yield position, position, " " * indent + f"- {_block(dump_step(step), indent + 2)}\n"


def _mapping(
    text: str, node: MappingNode, old: Mapping[str, Any], new: Mapping[str, Any]
) -> Iterator[Splice]:
    changed = [name for name in {**old, **new} if old.get(name) != new.get(name)]
    pairs, start = _keys(node), node.start_mark
    if changed and node.flow_style and not all(name in pairs and name in new for name in changed):
        yield start.index, _end(text, node), _flow(new)
        return
    for name in changed:
        key, value = pairs.get(name, (None, None))
        if key is None or value is None:
            last = pairs["version"][1] if name == "name" else node
            at = _after(text, last)
            yield at, at, " " * start.column + _block({name: new[name]}, start.column) + "\n"
        elif name not in new:
            yield _line_start(text, key.start_mark.index), _after(text, value), ""
        elif node.flow_style:
            yield value.start_mark.index, _end(text, value), _flow(new[name])
        else:
            yield _entry(text, key, value, new[name])


def _entry(text: str, key: Node, value: Node, new: Any) -> Splice:
    """A comment beside the old value stays on the first line, where a block cannot swallow it."""
    end = text.index("\n", _end(text, value))
    header = text[value.start_mark.index : text.index("\n", value.start_mark.index)]
    comment = (
        header.lstrip("|>+-0123456789") if header[:1] in "|>" else text[_end(text, value) : end]
    )
    first, line, rest = _block({key.value: new}, key.start_mark.column).partition("\n")
    return key.start_mark.index, end, first + comment + line + rest


def _block(data: Mapping[str, Any], indent: int) -> str:
    return re.sub(r"\n(?=.)", "\n" + " " * indent, to_yaml(dict(data)).rstrip("\n"))


def _flow(value: Any) -> str:
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{_flow(k)}: {_flow(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(_flow, value))}]"
    is_plain = isinstance(value, str) and re.fullmatch(r"[A-Za-z_][\w./]*", value)
    return (
        value
        if is_plain and parse_yaml(value, "") == value
        else json.dumps(value, ensure_ascii=False)
    )


def _end(text: str, node: Node) -> int:
    """Where its last character is. The parser's mark for a block takes in the comments after it."""
    if not isinstance(node, CollectionNode) or node.flow_style:
        return len(text[: node.end_mark.index].rstrip())
    last = node.value[-1]
    return _end(text, last[1] if isinstance(node, MappingNode) else last)


def _after(text: str, node: Node) -> int:
    return text.index("\n", _end(text, node)) + 1


def _dash(text: str, node: Node) -> int:
    return text.rfind("-", 0, node.start_mark.index)


def _line_start(text: str, position: int) -> int:
    return text.rfind("\n", 0, position) + 1
