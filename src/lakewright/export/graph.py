"""A run's steps as an SVG graph, from the sources on the left."""

from __future__ import annotations

import graphlib
from collections.abc import Mapping, Sequence
from html import escape
from itertools import pairwise
from math import inf
from statistics import fmean

from lakewright.engine.entries import StepRecord
from lakewright.tables.rows import step_of
from lakewright.tables.values import counted

_WIDTH, _HEIGHT, _GAP_X, _GAP_Y, _CHARACTERS = 150, 48, 40, 16, 18
_COLOURS = {  # fill, edge
    "succeeded": ("#f0fdfa", "#0f766e"),
    "failed": ("#fef2f2", "#b91c1c"),
    "planned": ("#f8fafc", "#64748b"),
    "skipped": ("#ffffff", "#cbd5e1"),
}


Point = tuple[int, int]


def graph_svg(steps: Sequence[StepRecord], chosen: str | None = None) -> str:
    """Each node is a ``g`` whose ``data-step`` is its id."""
    ids = {step.id for step in steps}
    needs = {
        step.id: [*dict.fromkeys(n for n in map(step_of, step.inputs) if n in ids)]
        for step in steps
    }
    depth = _depths(needs)
    # An edge that skips a column has a place of its own there, so that it passes behind no step.
    routes = [
        [
            (need, depth[need]),
            *((f"{need} >", d) for d in range(depth[need] + 1, depth[name])),
            (name, depth[name]),
        ]
        for name in needs
        for need in needs[name]
        if depth[need] < depth[name]
    ]
    places = dict.fromkeys([*depth.items(), *(place for route in routes for place in route)])
    at: dict[tuple[str, int], Point] = {}
    for column in range(max(depth.values()) + 1):
        heights = {
            place: [at[a][1] for route in routes for a, b in pairwise(route) if b == place]
            for place in places
            if place[1] == column
        }
        for row, place in enumerate(sorted(heights, key=lambda p: fmean(heights[p] or [inf]))):
            at[place] = (3 + column * (_WIDTH + _GAP_X), 3 + row * (_HEIGHT + _GAP_Y))
    width = max(x for x, _ in at.values()) + _WIDTH + 3
    height = max(y for _, y in at.values()) + _HEIGHT + 3
    parts = [_edge([at[place] for place in route]) for route in routes]
    parts += [_node(step, *at[step.id, depth[step.id]], step.id == chosen) for step in steps]
    return (
        f'<svg viewBox="0 0 {width} {height}" font-family="sans-serif" '
        f'style="width:100%;max-width:{width}px;min-width:{width * 0.6:.0f}px">{"".join(parts)}</svg>'
    )


def _depths(needs: Mapping[str, list[str]]) -> dict[str, int]:
    """A source stands just before its first reader."""
    depth = dict.fromkeys(needs, 0)
    try:
        for name in graphlib.TopologicalSorter(needs).static_order():
            depth[name] = max((depth[need] + 1 for need in needs[name]), default=0)
    except graphlib.CycleError:  # a plan that was refused
        return {name: position for position, name in enumerate(needs)}
    for source in (name for name in needs if not needs[name]):
        depth[source] = min((depth[name] - 1 for name in needs if source in needs[name]), default=0)
    return depth


def _edge(route: Sequence[Point]) -> str:
    line = f"M{route[0][0] + _WIDTH},{route[0][1] + _HEIGHT // 2}"
    for (_, top), (x, to_top) in pairwise(route):
        y, to_y, bend = top + _HEIGHT // 2, to_top + _HEIGHT // 2, x - _GAP_X // 2
        line += f" H{x - _GAP_X} C{bend},{y} {bend},{to_y} {x},{to_y}"
    return f'<path d="{line} m-6,-4 l6,4 l-6,4" fill="none" stroke="#94a3b8" stroke-width="1.5"/>'


def _node(step: StepRecord, x: int, y: int, is_chosen: bool) -> str:
    fill, edge = _COLOURS[step.status]
    name = step.id if len(step.id) <= _CHARACTERS else f"{step.id[: _CHARACTERS - 1]}…"
    state = step.status if step.row_count is None else counted(step.row_count)
    return (
        f'<g data-step="{escape(step.id)}" transform="translate({x},{y})"><title>{escape(step.id)}</title>'
        f'<rect width="{_WIDTH}" height="{_HEIGHT}" rx="8" fill="{fill}" stroke="{edge}" '
        f'stroke-width="{3 if is_chosen else 1}"/>'
        f'<text x="10" y="20" font-size="13" font-weight="600" fill="#0f172a">{escape(name)}</text>'
        f'<text x="10" y="37" font-size="11" fill="#475569">{escape(step.op)} · {state}</text></g>'
    )
