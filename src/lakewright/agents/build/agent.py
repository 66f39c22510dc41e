"""The loop: Reason about what was said, Question what it leaves open, then Act."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field

from lakewright.agents.briefing import Briefing, asked
from lakewright.agents.build.assemble import Assembly
from lakewright.agents.build.clarify import resolve
from lakewright.agents.build.distil import distil
from lakewright.agents.build.options import as_secret
from lakewright.agents.build.outline import split_outline
from lakewright.agents.build.reading import Reader
from lakewright.agents.build.review import Verdict, review, surprises
from lakewright.agents.build.spec import Spec
from lakewright.agents.build.workspace import Workspace
from lakewright.agents.charts.wording import for_the_table
from lakewright.core import secrets
from lakewright.core.errors import NeedsInput, Notice, PlanRefused
from lakewright.engine.entries import Conversation, Turn
from lakewright.models.chat import Chat
from lakewright.plan.checker import check_plan

Ask = Callable[[Notice], str | None]
_SENT_BACK = 2  # how often a review may have the plan written again


@dataclass
class Builder:
    conversation: Conversation
    workspace: Workspace
    chat: Chat
    briefing: Briefing
    overwrite: bool = False
    answers: list[str] = field(default_factory=list)  # the user's next turns, given in advance
    ask: Ask | None = None
    assembly: Assembly | None = None  # as far as the last attempt got

    def hear(self, text: str, question: Notice | None = None) -> None:
        """The only way in for the user's words, so that no password gets further than this."""
        if question and question.code == "missing_secret":
            text = as_secret(text)
        elif question and _wants_password(question, text):
            text = f"password: `{text.strip()}`"
        self.conversation.turns.append(Turn(text=secrets.lift(text), question=question))

    def build(self) -> Assembly:
        while True:
            try:
                spec = self._reason()
                if not self.answers:
                    return self._act(spec)
                self.hear(self.answers.pop(0))  # nothing was open, so it is a correction
            except NeedsInput as open_point:
                question = open_point.notice
                answer = self.answers.pop(0) if self.answers else self.ask and self.ask(question)
                if not answer:
                    raise
                self.hear(answer, question)

    def _reason(self) -> Spec:
        """From the first turn again, so that the specification is a function of the conversation."""
        spec = Spec.model_validate(self.conversation.given)
        turns, question = self.conversation.turns, None
        for position, turn in enumerate(turns):
            Reader(spec, self.workspace).read(turn, is_first=position == 0)
        if not self.chat.is_small:
            spec, question = distil(spec, turns, self.workspace, self.chat)
        self.conversation.spec = spec.model_dump(exclude_defaults=True)
        spec = resolve(spec, self.workspace, self.overwrite, question)
        self.conversation.spec = spec.model_dump(exclude_defaults=True)
        return spec

    def _act(self, spec: Spec) -> Assembly:
        lines = []
        for turn in self.conversation.turns:  # without the tables' descriptions: each gets its own
            lines += [f"Assistant: {asked(turn.question)}"] if turn.question else []
            lines.append(f"User: {for_the_table(split_outline(turn.text)[0].strip())}")
        said = "\n".join(lines)
        for _ in range(1 + _SENT_BACK):
            self.workspace.reset()
            self.assembly = assembly = Assembly(
                spec, self.workspace, said, self.chat, self.briefing
            )
            assembly.add_all()
            verdict = self._validate(assembly)
            if verdict.verdict != "repair":
                break
            spec = spec.model_copy(
                update={"objection": f"A review of the last attempt found: {verdict.reason}"}
            )
        if verdict.verdict == "approve":
            return assembly
        if self.chat.is_small:  # whose objections are too often unfounded to stop a run
            message = "The model's review did not approve this plan. Read it with care."
            assembly.warnings.append(Notice("review_doubt", None, message))
            return assembly
        self.assembly = None
        message = (
            f"The review turned the plan down: {verdict.reason} Say more exactly what you want."
        )
        raise PlanRefused([Notice("review_rejected", None, message)])

    def _validate(self, assembly: Assembly) -> Verdict:
        plan = assembly.plan("plan")
        check_plan(plan, self.workspace.settings)
        found = list(surprises(assembly.table_by_table(), assembly.conversation, self.workspace))
        assembly.warnings += found
        for name in self.workspace.new_tools if self.chat.is_small else ():
            message = (
                f"A small model wrote the tool {name}. It runs, but may be wrong: read it "
                "and its results."
            )
            assembly.warnings.append(Notice("doubtful_tool", None, message))
        if not self.chat.exchanges:  # code wrote all of it
            return Verdict(verdict="approve", reason="")
        whole = "\n".join(f"User: {turn.text}" for turn in self.conversation.turns)
        described = [
            t.model_dump_json(include={"name", "instruction", "columns"}, exclude_defaults=True)
            for t in Spec.model_validate(self.conversation.given).targets
        ]
        said = "\n".join(filter(None, [whole, *described, assembly.spec.file_notes]))
        return review(plan, said, found, self.workspace, self.chat)


def _wants_password(question: Notice, answer: str) -> bool:
    """Whether a one-word answer to a refused login is the password itself."""
    one_word = len(answer.split()) == 1 and "://" not in answer and not answer.startswith("conn:")
    return one_word and "password" in question.message.lower()
