"""The method: rounds over the notebook, and iterations over each intent, from real outputs."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

from lakewright.agents.briefing import Briefing
from lakewright.agents.charts.wording import for_the_table
from lakewright.agents.notebook import doubts, mending, prompting
from lakewright.agents.notebook.cells import Attempt, Cell
from lakewright.agents.notebook.kernel import Kernel, State
from lakewright.agents.notebook.prompting import Task
from lakewright.agents.notebook.replies import Candidate, candidates, showing
from lakewright.agents.notebook.showing import Showing
from lakewright.agents.queries.doubts import fingerprint
from lakewright.core.errors import LakewrightError
from lakewright.core.progress import Event
from lakewright.models.chat import Chat
from lakewright.sandbox.reports import Variable

ITERATIONS = 3  # at most, if no number is given: they end with the first sound result
_DRAWS, _SMALL_REPLY, _VOTE = 3, 160, 0.4
_STOPS_EVERYTHING = ("cancelled", "no_sandbox")
# Shown an intent and its readings, it gives the one to keep and whether that is only assumed.
Choose = Callable[[str, Sequence[Attempt]], tuple[Attempt, bool]]


@dataclass
class Writer:
    kernel: Kernel
    start: State
    setup: str
    briefing: Briefing
    source_columns: str
    iterations: int | None = None
    is_plain: bool = False  # the paper's own setting: ten sample rows, and no aids
    cells: list[Cell] = field(default_factory=list)

    def add(self, intent: str, chat: Chat, choose: Choose, meaning: str = "") -> None:
        """``meaning`` is the user's own word on an intent that had several readings."""
        cell = self._write(
            f"{intent} ({meaning})" if meaning else intent, self.cells, [], chat, choose
        )
        self._keep([*self.cells, replace(cell, intent=intent, reading=cell.reading or meaning)])

    def variables(self, intent: str) -> list[Variable]:
        return self.kernel.variables(self._state(self.cells), intent)

    def add_code(self, intent: str, code: str, reading: str = "") -> None:
        ran = self.kernel.run(code, self._state(self.cells))
        self._keep([*self.cells, Cell(intent, ran, reading)])

    def another_round(self, chat: Chat) -> bool:
        """Rewrite every cell in the light of the last round. One that cannot be finished is dropped."""
        fresh: list[Cell] = []
        for position, old in enumerate(self.cells):
            try:
                cell = self._write(
                    old.asked, fresh, self.cells[position:], chat, lambda _, r: (r[0], False)
                )
            except LakewrightError as error:
                if error.code != "intent_failed":
                    raise
                return False
            fresh.append(replace(old, ran=cell.ran, doubts=cell.doubts, chart=None))
        self._keep(fresh)
        return True

    def _write(
        self, intent: str, before: list[Cell], last_round: list[Cell], chat: Chat, choose: Choose
    ) -> Cell:
        state, label = self._state(before), f"cell {len(before) + 1}"
        variables = prompting.by_relevance(self.kernel.variables(state, intent), intent, before)
        task = Task(
            intent if self.is_plain else for_the_table(intent),
            variables,
            self.setup,
            before,
            last_round,
        )
        is_aided = chat.is_small and not self.is_plain
        # Last round's code competes too, so that a worse rewrite never replaces it.
        attempts = [self._try(Candidate(c.ran.code), task, state, is_aided) for c in last_round[:1]]
        for iteration in range(self.iterations or ITERATIONS):
            tried = [
                self._try(c, task, state, is_aided)
                for c in self._draw(label, task, attempts, iteration, chat)
            ]
            if len(differing := _differing(tried)) > 1:
                chosen, is_assumed = choose(intent, differing)
                assert chosen.ran is not None
                return Cell(intent, chosen.ran, chosen.reading, is_assumed)
            stands_by_it = any(
                new.ran and new.code == old.code for new in tried for old in attempts[-1:]
            )
            attempts += tried if is_aided else sorted(tried, key=lambda a: a.ran is None)[:1]
            is_sound = any(attempt.ran and not attempt.doubts for attempt in tried)
            if (stands_by_it and not is_aided) or (is_sound and not self.iterations):
                break
        best = _best(attempts, is_aided)
        if best.ran is None:
            raise _gave_up(label, best)
        chat.progress(Event(label, f"{best.ran.rows.count:,} rows", finished=True))
        return Cell(intent, best.ran, doubts=tuple(best.doubts))

    def _draw(
        self, label: str, task: Task, attempts: list[Attempt], iteration: int, chat: Chat
    ) -> list[Candidate]:
        shown = Showing(
            self.briefing, " ".join([self.source_columns, *(c.ran.code for c in task.before)])
        )
        if (
            chat.is_small and not self.is_plain
        ):  # shown its error, it repeats itself: so draw afresh
            samples = _DRAWS if iteration or task.last_round else 0
            prompt = prompting.brief(task, shown)
            replies = chat.drawn(
                label, prompt, _SMALL_REPLY, samples=samples, opening="```python\n", stop=["\n```"]
            )
            earlier = [cell.ran.code for cell in task.before]
            found = [
                Candidate(mending.mend(candidates(r)[0].code, task.intent, task.variables, earlier))
                for r in replies
            ]
        else:
            prompt = prompting.full(task, attempts, shown, chat.prompt_characters, self.is_plain)
            replies = chat.drawn(
                label, prompt, 2 * _SMALL_REPLY if chat.is_small else None, stop=["\n```\n"]
            )
            found = [candidate for reply in replies for candidate in candidates(reply)]
        return found or [Candidate("")]

    def _try(self, candidate: Candidate, task: Task, state: State, is_aided: bool) -> Attempt:
        attempt = Attempt(showing(candidate.code), candidate.reading)
        try:
            if not attempt.code.strip():
                raise LakewrightError("bad_reply", "The reply was cut off, or held no code.")
            attempt.ran = self.kernel.run(attempt.code, state)
        except LakewrightError as error:
            if error.code in _STOPS_EVERYTHING:
                raise
            attempt.error = error
            if is_aided and "TypeError" in error.message:
                with suppress(LakewrightError, SyntaxError):
                    attempt.ran = self.kernel.run(mending.with_numbers_only(attempt.code), state)
                    attempt.code, attempt.error = attempt.ran.code, None
        shows_rows = attempt.ran and attempt.ran.report.html and attempt.ran.rows.count != 1
        if is_aided and shows_rows and mending.asks_how_many(task.intent):
            with suppress(LakewrightError):
                attempt.ran = self.kernel.run(mending.counted(attempt.code), state)
                attempt.code = attempt.ran.code
        if attempt.ran and not self.is_plain:
            attempt.doubts = doubts.of_the_result(attempt.ran)
            attempt.doubts += (
                doubts.of_the_code(attempt.code, task.intent, task.variables) * is_aided
            )
        return attempt

    def _state(self, cells: Sequence[Cell]) -> State:
        return cells[-1].ran.after if cells else self.start

    def _keep(self, cells: list[Cell]) -> None:
        self.cells = cells
        self.kernel.keep_only(self.start, self._state(cells))


def _differing(tried: Sequence[Attempt]) -> list[Attempt]:
    """The readings that ran, one for each result."""
    results = {fingerprint(a.ran.rows): a for a in reversed(tried) if a.ran and a.reading}
    return [attempt for attempt in tried if any(attempt is kept for kept in results.values())]


def _best(attempts: Sequence[Attempt], by_vote: bool) -> Attempt:
    """Code that runs, with the fewest doubts. Among equals, a small model's likeliest reply, and a
    larger one's latest refinement."""
    working = [
        (a, fingerprint(a.ran.rows)) for a in (attempts if by_vote else attempts[::-1]) if a.ran
    ]
    votes = Counter(result for _, result in working)
    ranked = sorted(
        working, key=lambda entry: len(entry[0].doubts) - by_vote * _VOTE * votes[entry[1]]
    )
    return ranked[0][0] if ranked else attempts[0 if by_vote else -1]


def _gave_up(label: str, last: Attempt) -> LakewrightError:
    cause = last.error.message if last.error else ""
    fix = "Reword the intent, or try a stronger model with --model."
    message = f"The model wrote no code that runs. It tried:\n{last.code}\n{cause}\n{fix}"
    return LakewrightError("intent_failed", message, step=label)
