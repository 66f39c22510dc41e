"""What the user's answers to `build`'s questions mean, as a small model reads them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import cast, get_args

from lakewright.agents.build.roles import Brief, NewKind, Write
from lakewright.agents.conversation import question
from lakewright.agents.small.decisions import SURE, Choice, answer
from lakewright.agents.small.form import NONE, words_in
from lakewright.engine.entries import Turn
from lakewright.models.chat import Chat

_MODES = ("replace", "append", "merge")


@dataclass
class Replies:
    chat: Chat
    brief: Brief

    def to(self, code: str, subject: str | None = None) -> list[Turn]:
        return [
            turn
            for turn in self.brief.turns
            if turn.question
            and turn.question.code == code
            and subject in (None, turn.question.step)
        ]

    def words_to(self, code: str, subject: str | None = None) -> list[str]:
        """Those of the last reply to this kind of question."""
        return "".join(t.text for t in self.to(code, subject)[-1:]).replace(",", " ").split()

    def read(self, turn: Turn, asking: str, options: list[str]) -> Choice:
        asked = turn.question.message.partition("\n\n")[0] if turn.question else ""
        about = f"Question: {asked}\nReply: {turn.text}"
        return answer(self.chat, "read the reply", about, asking, options)

    def go_on_without(self) -> bool:
        asking = "Does the reply agree to go on without that part?"
        return any(self._agrees(turn, asking) for turn in self.to("not_honoured")[-1:])

    def want_deletions_marked(self) -> bool:
        """The user is asked, unless they have been."""
        for turn in self.to("unclear_transformation", "mark_deleted")[-1:]:
            return self._agrees(turn, "Does the reply say to mark them?")
        message = "Should rows that are deleted from the source be marked as deleted?"
        raise question("unclear_transformation", message, "mark_deleted")

    def chosen_query(self) -> str | None:
        """Of those that were last put to the user as numbered lines: by its number or, if there
        was just one, by agreeing."""
        for turn in self.to("which_reading")[-1:]:
            assert turn.question is not None
            lines = turn.question.message.partition("\n\n")[0].splitlines()[1:]
            queries = {number: sql for number, _, sql in (line.partition(". ") for line in lines)}
            number = turn.text.strip(" .)")
            if number in queries:
                return queries[number]
            if len(queries) == 1 and self._agrees(turn, "Does the reply agree to use it?"):
                return queries["1"]
        return None

    def leave_standing(self, place: str) -> bool:
        """Whether a place is still in play: not declined, nor replaced after it failed."""
        for turn in self.to("confirm_destination", place)[-1:]:
            return self._agrees(turn, "Does the reply say to write there?")
        failed = self.to("source_failed", place) + self.to("destination_failed", place)
        others = [other.spelling for other in self.brief.places if other.location != place]
        return not any(other in turn.text for turn in failed for other in others)

    def mode_for_existing(self) -> str | None:
        """What the user has clearly said is to happen to a table that exists."""
        for turn in self.to("existing_target")[-1:]:
            choice = self.read(turn, "What do they want?", [*_MODES, "use another name", "unclear"])
            if choice.answer in _MODES and choice.certainty >= SURE:
                return choice.answer
        return None

    def new_place(self) -> Write | None:
        """A destination given as a kind and a name, such as "parquet, call it people". Once the
        user has been asked for one, only the words since then count."""
        turns, replies = self.brief.turns, self.to("missing_destination")
        text = "\n".join(t.text for t in (turns[turns.index(replies[0]) :] if replies else turns))
        for place in self.brief.places:
            if replies and place.spelling in text:
                return None
            text = text.replace(place.spelling, " ")
        words = words_in(text)
        kinds = [kind for kind in get_args(NewKind) if kind in map(str.lower, words)]
        names = [word for word in words if word.lower() not in kinds]
        if not (kinds and names):
            return None
        about = "The user says where to save some data. A later line corrects an earlier one."
        asking = "What is the file, database or bucket to be called? Give just the name, or none."
        name = answer(self.chat, "name the destination", f"{about}\n{text}", asking, [NONE, *names])
        if name.answer == NONE:
            return None
        return Write(place=name.answer, kind=cast(NewKind, max(kinds, key=text.lower().rfind)))

    def _agrees(self, turn: Turn, asking: str) -> bool:
        choice = self.read(turn, asking, ["yes", "no"])
        return choice.answer == "yes" and choice.certainty >= SURE
