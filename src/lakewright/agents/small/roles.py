"""Roles from a small model's form. It is asked a second time wherever a write could be a slip."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Any, cast, get_args

from lakewright.agents.build.roles import Brief, NewKind, Read, Roles, Write, location_of
from lakewright.agents.places import PICTURES
from lakewright.agents.small.decisions import answer
from lakewright.agents.small.form import (
    CHART,
    IMPOSSIBLE,
    NONE,
    NOTHING,
    Form,
    FormFiller,
    clauses_in,
    words_in,
)
from lakewright.core.locations import format_of, is_remote
from lakewright.engine.entries import Turn
from lakewright.models.chat import Chat

SURE = 0.75  # the certainty from which a decision is acted on without asking
_LIKELY = 0.5
_SPELLINGS = {
    "day first": {"date_order": "dmy"},
    "month first": {"date_order": "mdy"},
    "decimal point": {"decimal": "."},
    "decimal comma": {"decimal": ","},
}
_WEB_FORMATS = {
    "download its data": None,
    "crawl the site": "crawl",
    "clone the repository": "git",
    "take the page's text": "text",
}
_IF_IT_EXISTS = ("replace", "append", "merge", "use another name", "unclear")


@dataclass
class RoleReader:
    chat: Chat
    brief: Brief

    def read(self) -> tuple[Roles, Form]:
        brief = self.brief
        new = self._new_place()
        given = [*brief.spec.destinations, *([location_of(new)] if new else [])]
        named = [place.location for place in brief.places if self._stands(place.location)]
        pictures = [place for place in (*named, *given) if format_of(place) in PICTURES]
        places = [place for place in dict.fromkeys([*named, *given]) if place not in pictures]
        form = FormFiller(self.chat, brief, places, [p for p in given if p in places]).fill()
        if not form.writes and not pictures and form.also not in IMPOSSIBLE and not new:
            new = self._new_place(unasked=True)
            if new:
                place = location_of(new)
                form = FormFiller(self.chat, brief, [*places, place], [place]).fill()
        roles = Roles(reads=[Read(place=p, options=self._options(p)) for p in form.reads])
        has_rivals = len(form.writes) > 1 or bool({*places} - {*form.reads, *form.writes})
        for place in form.writes:
            write = new if new and location_of(new) == place else Write(place=place)
            write.because = self.clause_with(self._spelling(write.place))
            write.sure = (
                place in given or write.kind is not None or self._is_sure(place, form, has_rivals)
            )
            write.tables = self._tables(place, form)
            write.if_it_exists = self._consent(form)
            roles.writes.append(write)
        form.also = CHART if brief.spec.picture else form.also
        for picture in pictures if form.also == CHART else ():
            roles.writes.append(Write(place=picture, because=self.clause_with(picture)))
        if form.also in IMPOSSIBLE and not self.goes_on_without():
            roles.impossible = [self._clause_for(form.also)]
        form.also = NOTHING if form.also in IMPOSSIBLE else form.also
        return roles, form

    def clause_with(self, word: str) -> str:
        return next((clause for clause in clauses_in(self.brief.text) if word in clause), "")

    def replies_to(self, code: str, subject: str | None = None) -> list[Turn]:
        turns = [turn for turn in self.brief.turns if turn.question and turn.question.code == code]
        return [t for t in turns if t.question and subject in (None, t.question.step)]

    def goes_on_without(self) -> bool:
        question = "Does the reply agree to go on without that part?"
        return any(self._agrees(turn, question) for turn in self.replies_to("not_honoured")[-1:])

    def _agrees(self, turn: Turn, question: str) -> bool:
        asked = turn.question.message.partition("\n\n")[0] if turn.question else ""
        about = f"Question: {asked}\nReply: {turn.text}"
        choice = answer(self.chat, "read the reply", about, question, ["yes", "no"])
        return choice.answer == "yes" and choice.certainty >= SURE

    def _stands(self, place: str) -> bool:
        """Whether a place is still in play: not declined, nor replaced after it failed."""
        for turn in self.replies_to("confirm_destination", place)[-1:]:
            return self._agrees(turn, "Does the reply say to write there?")
        failed = self.replies_to("source_failed", place) + self.replies_to(
            "destination_failed", place
        )
        others = [other.spelling for other in self.brief.places if other.location != place]
        return not any(other in turn.text for turn in failed for other in others)

    def _is_sure(self, place: str, form: Form, has_rivals: bool) -> bool:
        if self.replies_to("confirm_destination", place):
            return True
        if form.writes[place] < _LIKELY:
            return False
        if form.writes[place] >= SURE and not has_rivals:
            return True
        question = f"Should the result be written to {self._spelling(place)}?"
        about = f"Request: {self.brief.text}"
        return answer(self.chat, "check a write", about, question, ["yes", "no"]).answer == "yes"

    def _spelling(self, place: str) -> str:
        return next((p.spelling for p in self.brief.places if p.location == place), place)

    def _tables(self, place: str, form: Form) -> list[str]:
        if self.brief.holds(place) != "tables" or self.brief.spec.targets:
            return (
                ["*"]
                if self.brief.holds(place) == "tables" and self.brief.spec.load_sources
                else []
            )
        names = []
        for output in (output for output in form.outputs if output.into == place):
            names.append(".".join(filter(None, [output.schema, output.name or "*"])))
        return list(dict.fromkeys(names))

    def _consent(self, form: Form) -> Any:
        for turn in self.replies_to("existing_target")[-1:]:
            about = (
                f"A table exists already, and the user was asked what to do.\nReply: {turn.text}"
            )
            choice = answer(self.chat, "read the reply", about, "What do they want?", _IF_IT_EXISTS)
            if choice.answer not in _IF_IT_EXISTS[:3] or choice.certainty < SURE:
                return "ask"
            form.mode = choice.answer
            return "append" if form.mode == "append" else "overwrite"
        return "append" if form.mode == "append" else "ask"

    def _new_place(self, unasked: bool = False) -> Write | None:
        """A destination given as a kind and a name, such as "parquet, call it people"."""
        replies = self.replies_to("missing_destination")
        turns = (
            self.brief.turns[self.brief.turns.index(replies[0]) :] if replies else self.brief.turns
        )
        text = "\n".join(turn.text for turn in turns)
        if bool(replies) == unasked or (
            replies and any(p.spelling in text for p in self.brief.places)
        ):
            return None
        for place in self.brief.places:
            text = text.replace(place.spelling, " ")
        words = words_in(text)
        kinds = [kind for kind in get_args(NewKind) if kind in map(str.lower, words)]
        names = [word for word in words if word.lower() not in kinds and "*" not in word]
        if not (kinds and names):
            return None
        about = (
            f"The user says where to save some data. A later line corrects an earlier one.\n{text}"
        )
        question = "What is the file, database or bucket to be called? Give just the name, or none."
        name = answer(self.chat, "name the destination", about, question, [NONE, *names])
        if name.answer == NONE:
            return None
        kind = max(kinds, key=text.lower().rfind)
        return Write(place=name.answer, kind=cast(NewKind, kind))

    def _clause_for(self, deed: str) -> str:
        clauses = clauses_in(self.brief.turns[0].text)
        if not 1 < len(clauses) < 10:
            return clauses[0] if len(clauses) == 1 else self.brief.turns[0].text
        about = "\n".join(f"{number}. {clause}" for number, clause in enumerate(clauses, 1))
        numbers = [str(number) for number in range(1, len(clauses) + 1)]
        choice = answer(self.chat, "find the words", about, f"Which line asks to {deed}?", numbers)
        return clauses[int(choice.answer) - 1]

    def _options(self, place: str) -> dict[str, Any]:
        options: dict[str, Any] = {}
        if any(named.is_cloned for named in self.brief.places if named.location == place):
            options["format"] = "git"
        elif place.startswith("http") and not format_of(place):
            options |= self._web_options(place)
        for turn in self.replies_to("ambiguous_value", place):
            about, question = f"Reply: {turn.text}", "How are the values written?"
            options |= _SPELLINGS[
                answer(self.chat, "read the reply", about, question, [*_SPELLINGS]).answer
            ]
        for code, option in (("missing_database", "database"), ("ambiguous_records", "records")):
            for turn in self.replies_to(code, place):
                options[option] = (
                    self._word(turn.text, f"What is the name of the {option}?") or turn.text
                )
        return options | (self._login(place) if is_remote(place) else {})

    def _web_options(self, place: str) -> dict[str, Any]:
        about, question = f"Request: {self.brief.text}", f"What is to be done with {place}?"
        form = _WEB_FORMATS[
            answer(self.chat, "read an address", about, question, [*_WEB_FORMATS]).answer
        ]
        options: dict[str, Any] = {"format": form} if form else {}
        numbers = [w for w in words_in(self.brief.text.replace(place, " ")) if w.isdecimal()]
        if form == "crawl" and numbers:
            depth = answer(self.chat, "read an address", about, "To what depth?", [NONE, *numbers])
            options |= {} if depth.answer == NONE else {"depth": int(depth.answer)}
        return options

    def _login(self, place: str) -> dict[str, str]:
        """A token goes to one address: the one that was asked about, or the only one there is."""
        addresses = [
            p.location for p in self.brief.places if p.location.startswith(("http", "hf:"))
        ]
        replies = [turn.text for turn in self.replies_to("missing_secret", place)]
        text = "\n".join(replies) or (self.brief.text if addresses == [place] else "")
        for named in self.brief.places:
            text = text.replace(named.spelling, " ")
        variables = re.findall(r"\$\{?(\w+)|\b([A-Z][A-Z0-9]*_[A-Z0-9_]+)\b", text)
        names = [dollar or bare for dollar, bare in variables if dollar or replies]
        if not names:
            return {}
        login = {"token": f"${{{names[-1]}}}"}
        headers = [word for word in words_in(text) if "-" in word]
        if headers:
            question = "Which HTTP header carries the token?"
            header = answer(self.chat, "read the login", text, question, [NONE, *headers]).answer
            login |= {} if header == NONE else {"token_header": header}
        return login

    def _word(self, text: str, question: str) -> str:
        words = [word.strip("\"'`,.") for word in text.split()]
        if len(words) == 1:
            return words[0]
        return answer(self.chat, "read the reply", f"Reply: {text}", question, words).answer
