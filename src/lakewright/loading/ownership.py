"""Which plan may change a table, and what the table is to remember of tonight's load."""

from __future__ import annotations

from dataclasses import dataclass

from lakewright.connectors import open_destination, target_table
from lakewright.connectors.conflicts import conflict
from lakewright.connectors.protocol import Destination, KnowsIfEmpty, Mode
from lakewright.connectors.state import Cursor, TableState
from lakewright.context import Context, Place
from lakewright.core.errors import LakewrightError
from lakewright.loading.cursor_ties import folded

_GUESTS_REMEMBERED = 20


def known_state(destination: Destination, table: str, context: Context) -> TableState | None:
    """The table's state as it stands for this plan tonight."""
    state = destination.state(table)
    if state is None:
        return None
    if (state.cursors or state.guests) and _is_empty(destination, table):
        state = state.model_copy(update={"cursors": {}, "guests": []})  # it was truncated
    if context.origin and context.origin.is_copy and context.plan_name not in state.origins:
        for name, origin in state.origins.items():
            if origin.is_copy and context.origin.is_same(origin):
                return state.renamed(name, context.plan_name)
    return state


def saved_cursor(context: Context) -> Cursor | None:
    """That of the extract whose context this is."""
    if context.afresh or not context.keeper:
        return None
    place = context.keeper.place
    location = context.locate(place)
    state = known_state(open_destination(location), target_table(location, place.table), context)
    if not state or _is_namesake(state, context):
        return None
    return state.cursors.get(f"{context.plan_name}/{context.step_id}")


def _is_empty(destination: Destination, table: str) -> bool:
    return isinstance(destination, KnowsIfEmpty) and destination.is_empty(table)


def _is_namesake(state: TableState, context: Context) -> bool:
    """Whether the plan that the table knows by this name is another project's."""
    ours, theirs = context.origin, state.origins.get(context.plan_name)
    if not (ours and theirs) or ours.is_copy or context.overwrite:
        return False
    return not ours.is_same(theirs)


@dataclass(frozen=True)
class Claim:
    """One load's claim on its table."""

    place: Place
    mode: Mode
    existed: bool
    state: TableState | None
    context: Context

    def require_right(self, touches_all_rows: bool) -> None:
        context, state = self.context, self.state
        if not self.existed or context.overwrite:
            return
        if state and _is_namesake(state, context) and (self.mode != "append" or context.cursors):
            folder = state.origins[context.plan_name].folder
            where = f"the plan in {folder}" if folder else "a plan of another project"
            raise self._not_owner(
                f"was loaded by {where}, which is also named '{context.plan_name}'"
            )
        if self.mode == "append":
            return
        if not state or not state.owner:
            raise self._not_owner("was made or changed outside Lakewright")
        if state.owner != context.plan_name:
            raise self._not_owner(f"was made by the plan '{state.owner}'")
        others = {*state.guests, *(name.rpartition("/")[0] for name in state.cursors)}
        if touches_all_rows and (others := others - {context.plan_name}):
            raise self._not_owner(
                f"holds rows that the plan '{min(others)}' added, which would be lost"
            )

    def next_state(self, given: str, usual_mode: Mode) -> TableState:
        """``given`` names the load's input, and ``usual_mode`` is its mode outside a full refresh."""
        context, name = self.context, self.context.plan_name
        state = self.state or TableState(owner=None, created=not self.existed)
        is_whole = self.mode == "replace"
        cursors = {} if is_whole else dict(state.cursors)
        for step, move in context.cursors.items():
            if cursors.get(f"{name}/{step}") != move.before:
                raise conflict(str(self.place))
            if move.after:
                # Rows that were changed on the way cannot give an append their digests back.
                may_fold = usual_mode == "merge" or step == given
                cursors[f"{name}/{step}"] = folded(move.after) if may_fold else move.after
        owner = state.owner if self.existed and self.mode == "append" else name
        guests, origins = ([], {}) if is_whole else (state.guests, dict(state.origins))
        if _is_namesake(state, context):
            guests = [*guests, f"{name} (of another project)"]
        else:
            guests = guests if owner == name else [*guests, name]
            origin = context.origin or state.origins.get(name)
            if origin and (owner == name or context.cursors):
                origins[name] = origin
        guests = list(dict.fromkeys(guests))[-_GUESTS_REMEMBERED:]
        changes = {"owner": owner, "cursors": cursors, "origins": origins, "guests": guests}
        return state.model_copy(update=changes).after(context.run_id)

    def _not_owner(self, why: str) -> LakewrightError:
        fix = f"Pass --overwrite to {self.mode} it anyway, or choose another name."
        return LakewrightError("not_owner", f"{self.place} exists, and {why}. {fix}")
