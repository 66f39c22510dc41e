"""A small model's refiner, for a value that the data holds only at a finer grain: a region, say,
where a column has cities. It is asked about each of the column's values in turn."""

from __future__ import annotations

from sqlglot import exp

from lakewright.agents.ask import nl2sql
from lakewright.agents.ask.asking import Asking
from lakewright.agents.ask.performing import Outcome
from lakewright.catalog.words import words
from lakewright.core.names import literal
from lakewright.operators.judging import Judge

MOST_VALUES = 40


def widened(asking: Asking, outcome: Outcome) -> Outcome:
    for (table, column), wanted in outcome.absent[:1]:
        values = asking.grounding.briefing.choices(table, column, MOST_VALUES + 1)
        is_the_users = set(words(wanted)) <= set(words(asking.question))
        if not (is_the_users and table.is_complete and 1 < len(values) <= MOST_VALUES):
            break
        label = " ".join(words(column))
        question = f'Is this {label} in, or a kind of, "{wanted}"?'
        judge = Judge(
            outcome.call.id, question, {"fits": "boolean"}, asking.chat, asking.grounding.retriever
        )
        texts = {f'{label}: "{value}"': value for value in values}
        judged = judge.all(list(texts), asking.graph.shared.cancelled, lambda code, message: None)
        fitting = sorted(texts[text] for batch in judged for text, (fits,) in batch.items() if fits)
        if not 0 < len(fitting) < len(values):
            break
        query, _ = nl2sql.understand(outcome.call.args["query"], asking.graph)
        for node, (_, name), written in query.comparisons():
            if name == column and written[0].name == wanted and not isinstance(node, exp.NEQ):
                node.replace(node.this.isin(*fitting))
        wider = asking.perform(
            outcome.call.model_copy(update={"args": {"query": query.tree.sql(query.dialect)}})
        )
        if wider.step:
            listed = ", ".join(map(literal, fitting))
            asking.assumptions.append(
                f"No {column} is '{wanted}'. The model took that to mean {listed}."
            )
            return wider
    return outcome
