"""The one place where a model's size decides anything.

A model with room drives tools in the loop. A small one gets the same jobs from `small/`, as single
constrained decisions. Imports are late, so that each command loads only its own.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from lakewright.models.chat import Chat

if TYPE_CHECKING:
    from lakewright.agents.ask.planning import Planning
    from lakewright.agents.build.builder import Author
    from lakewright.agents.notebook.drafter import Drafter


def author_for(chat: Chat) -> Author:
    from lakewright.agents.build.author import ToolAuthor
    from lakewright.agents.small.author import SmallAuthor

    return SmallAuthor(chat) if chat.is_small else ToolAuthor(chat)


def planning_for(chat: Chat) -> Planning:
    from lakewright.agents.ask.planning import ToolPlanning
    from lakewright.agents.small.planning import SmallPlanning

    return SmallPlanning(chat) if chat.is_small else ToolPlanning(chat)


def drafter_for(chat: Chat) -> Drafter:
    from lakewright.agents.notebook.drafter import ToolDrafter
    from lakewright.agents.small.drafter import SmallDrafter

    return SmallDrafter(chat) if chat.is_small else ToolDrafter(chat)
