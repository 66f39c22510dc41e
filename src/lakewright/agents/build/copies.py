"""Landing the source tables unchanged, as a specification's `load_sources` asks. It takes no model."""

from __future__ import annotations

from lakewright.agents.build.draft import Draft
from lakewright.core.names import identifier
from lakewright.operators.load import Load


def land_sources(draft: Draft) -> None:
    """A table whose name a specified table takes lands as raw_NAME."""
    spec, workspace = draft.brief.spec, draft.workspace
    writes = [w for w in draft.roles.writes if any("*" in name for name in w.tables)]
    if not (spec.load_sources and writes):
        return
    write, taken = writes[0], {target.name.lower() for target in spec.targets}
    pattern = next(name for name in write.tables if "*" in name)
    left_out = {name.rpartition(".")[2].lower() for name in write.except_tables}
    for entry in workspace.lake.entries.values():
        own = entry.own_name
        if own.lower() in left_out:
            continue
        own = identifier(own) if "." in own else own
        table = pattern.replace("*", own)
        if table.lower() in taken:
            table = f"raw_{own}"
            write.tables.append(table)
        load_id = workspace.new_id(f"load_{table}")
        draft.put(Load(id=load_id, inputs=[entry.id], destination=write.place, table=table))
