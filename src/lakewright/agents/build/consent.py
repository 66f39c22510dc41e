"""What must be settled before a plan changes a table or a file that exists already.

A trial stages as if all were allowed, so this is where the preview refuses what the run would.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence

from lakewright.agents.build.guard import Target
from lakewright.agents.build.roles import Brief
from lakewright.agents.conversation import question
from lakewright.connectors import open_destination, target_table
from lakewright.core.errors import LakewrightError
from lakewright.core.locations import locate


def require_consent(
    targets: Sequence[Target], brief: Brief, written_before: Collection[str]
) -> bool:
    """Ask about each target that exists, unless the user has said what is to happen to it.

    ``written_before`` has the places that the saved plan writes. Returns whether the user has
    agreed to replace, or to merge into, something that the plan did not make.
    """
    has_agreed, open_points = False, []
    for target in targets:
        load, write, place = target.load, target.write, str(target.load.place)
        location = locate(load.destination, brief.folder, brief.settings, load.options)
        destination, table = open_destination(location), target_table(location, load.place.table)
        if not destination.exists(table):
            continue
        state = destination.state(table)
        if brief.saved and state and state.owner == brief.saved.name:
            continue
        wish = write.if_it_exists if write else "ask"
        if load.mode == "append" and (wish != "ask" or place in written_before):
            continue
        if wish == "overwrite" and brief.was_asked("existing_target", place):
            has_agreed = True
        elif write:
            open_points.append(place)
        else:
            fix = f"Pass --overwrite to {load.mode} it anyway, or choose another name."
            message = f"{place} exists, and this plan did not make it. {fix}"
            raise LakewrightError("not_owner", message, step=load.id)
    if open_points:
        listed = "; ".join(open_points)
        message = (
            "Something is there already. What should I do: replace, append, merge by a column, "
            f"or use another name?\n\nThis exists: {listed}."
        )
        raise question("existing_target", message, listed)
    return has_agreed
