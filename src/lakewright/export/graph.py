"""A run's steps as an SVG graph, from the sources on the left."""

from __future__ import annotations

import graphlib
from collections import Counter
from collections.abc import Sequence
from html import escape

from lakewright.core.rows import step_of
from lakewright.core.values import counted
from lakewright.engine.entries import StepRecord

_WIDTH, _HEIGHT, _GAP_X, _GAP_Y, _CHARACTERS = 150, 48, 40, 16, 18
_COLOURS = {  # fill, edge
    "succeeded": ("#f0fdfa", "#0f766e"),
    "failed": ("#fef2f2", "#b91c1c"),
    "planned": ("#f8fafc", "#64748b"),
    "skipped": ("#ffffff", "#cbd5e1"),
}


def graph_svg(steps: Sequence[StepRecord], chosen: str | None = None) -> str:
    """Each node is a ``g`` whose ``data-step`` is its id."""
    ids = {step.id for step in steps}
    needs = {step.id: [n for n in map(step_of, step.inputs) if n in ids] for step in steps}
    depth: dict[str, int] = {}
    try:
        for name in graphlib.TopologicalSorter(needs).static_order():
            depth[name] = max((depth[need] + 1 for need in needs[name]), default=0)
    except graphlib.CycleError:  # a plan that was refused
        depth = {name: position for position, name in enumerate(needs)}
    taken: Counter[int] = Counter()
    at = {}
    for name in needs:
        at[name] = (
            3 + depth[name] * (_WIDTH + _GAP_X),
            3 + taken[depth[name]] * (_HEIGHT + _GAP_Y),
        )
        taken[depth[name]] += 1
    width = max(x for x, _ in at.values()) + _WIDTH + 3
    height = max(y for _, y in at.values()) + _HEIGHT + 3
    parts = [_edge(at[need], at[name]) for name in needs for need in needs[name]]
    parts += [_node(step, *at[step.id], step.id == chosen) for step in steps]
    return (
        f'<svg viewBox="0 0 {width} {height}" font-family="sans-serif" '
        f'style="width:100%;max-width:{width}px;min-width:{width * 0.6:.0f}px">{"".join(parts)}</svg>'
    )


def _edge(start: tuple[int, int], end: tuple[int, int]) -> str:
    x, y, to_x, to_y = start[0] + _WIDTH, start[1] + _HEIGHT // 2, end[0], end[1] + _HEIGHT // 2
    bend = to_x - _GAP_X // 2
    line = f"M{x},{y} C{bend},{y} {bend},{to_y} {to_x},{to_y} m-6,-4 l6,4 l-6,4"
    return f'<path d="{line}" fill="none" stroke="#94a3b8" stroke-width="1.5"/>'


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
