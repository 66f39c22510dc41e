"""The planners, one module each. `auto` chooses among them."""

from __future__ import annotations

from functools import partial

from lakewright.agents.ask.asking import Planner
from lakewright.agents.ask.planners import cascade, iterative, tree

PLANNERS: dict[str, Planner] = {
    "iterative": iterative.iterative,
    "tree": tree.tree,
    "tree-outer-first": partial(tree.tree, root_first=True),
    "tree-reasoning": partial(tree.tree, checklist=False),
    "cascade": cascade.cascade,
}
