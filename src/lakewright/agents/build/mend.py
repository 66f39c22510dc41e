"""Rules that mend a small model's routine slips, so that no further call is spent on them."""

from __future__ import annotations

import difflib

import sqlglot
from sqlglot import exp
from sqlglot.errors import SqlglotError

from lakewright.agents.build.briefing import plain_name, sql_name
from lakewright.agents.build.evidence import Evidence
from lakewright.catalog.words import squashed, words
from lakewright.core.errors import LakewrightError
from lakewright.core.readonly import parse_query

_DATE_FUNCTIONS = (exp.Year, exp.Month, exp.Day, exp.Extract, exp.TimestampTrunc, exp.DateTrunc)
_DATE_FUNCTIONS += (exp.TimeToStr, exp.DateDiff)  # type: ignore[assignment]
_ARITHMETIC = (exp.Sum, exp.Avg, exp.Add, exp.Sub, exp.Mul, exp.Div, exp.Round)
_COMPARISONS = (exp.GT, exp.GTE, exp.LT, exp.LTE, exp.Between)


def mend(sql: str, evidence: Evidence) -> str:
    tree = _parse(sql)
    for rule in RULES:
        rule(tree, evidence)
    return tree.sql("duckdb", pretty=len(tree.sql()) > 90)


def _parse(sql: str) -> exp.Expression:
    try:
        return parse_query(sql)
    except LakewrightError as error:
        for dialect in ("mysql", "tsql") if error.code == "bad_sql" else ():  # `name`, [name], TOP
            try:
                return parse_query(sqlglot.transpile(sql, read=dialect, write="duckdb")[0])
            except SqlglotError:
                continue
        raise


def _identifier(name: str) -> exp.Identifier:
    return exp.to_identifier(name, quoted=sql_name(name) != name)


def use_the_one_table(tree: exp.Expression, evidence: Evidence) -> None:
    """Shown one table that is already joined or stacked, a model may still join or stack."""
    if len(evidence.tables) > 1 or tree.find(exp.CTE):
        return
    for select in tree.find_all(exp.Select):
        if select.args.get("joins") and not select.find(exp.Subquery):
            select.set("joins", None)
    for table in tree.find_all(exp.Table):
        table.replace(exp.table_(evidence.tables[0].id))
    if not tree.find(exp.Subquery):
        for column in list(tree.find_all(exp.Column)):
            if (
                column.table.lower() not in map(str.lower, evidence.columns)
                or len(column.parts) == 2
            ):
                column.set("table", None)


def spell_columns_as_they_are(tree: exp.Expression, evidence: Evidence) -> None:
    columns = evidence.columns
    aliases = {alias.alias.lower() for alias in tree.find_all(exp.Alias)}
    spellings = {squashed(plain_name(name)): name for name in columns} | {
        squashed(n): n for n in columns
    }
    spellings |= {name.lower(): name for name in columns}
    for column in list(tree.find_all(exp.Column)):
        name = column.name
        if column.is_star or (
            name.lower() in aliases
            and name.lower() not in spellings
            and not column.find_ancestor(exp.Alias)
        ):
            continue
        close = difflib.get_close_matches(squashed(name), spellings, n=1, cutoff=0.85)
        by_words = [
            c
            for c in columns
            if c in evidence.hinted
            and (words(name)[-len(words(c)) :] == words(c) or set(words(name)) < set(words(c)))
        ]
        real = spellings.get(name.lower()) or (spellings[close[0]] if close else None)
        if real := real or (by_words[0] if len(by_words) == 1 else None):
            column.set("this", _identifier(real))
        elif column.this.args.get("quoted") and isinstance(column.parent, exp.Predicate):
            column.replace(exp.Literal.string(name))  # "text" for 'text'


def spell_values_as_they_are(tree: exp.Expression, evidence: Evidence) -> None:
    """Compare a value in its own spelling, with the column that holds it."""
    for comparison in tree.find_all(exp.EQ, exp.NEQ, exp.NullSafeNEQ, exp.In):
        column = comparison.this
        for text in [node for node in comparison.iter_expressions() if node.is_string]:
            if not isinstance(column, exp.Column):
                continue
            known = {value: [column.name] for value in _frequent(column.name, evidence)}
            for value, holders in (known | evidence.values).items():
                if isinstance(value, str) and words(value) == words(text.name) != []:
                    text.set("this", value)
                    if column.name not in holders and value not in known:
                        column.set("this", _identifier(holders[0]))
                    break


def cast_text_that_is_computed_with(tree: exp.Expression, evidence: Evidence) -> None:
    for column in list(tree.find_all(exp.Column)):
        profiles = (table.profile.column(column.name) for table in evidence.tables)
        if not any(profile and profile.family == "text" for profile in profiles):
            continue
        parent = column.parent
        numeric = isinstance(parent, _COMPARISONS) and any(
            n.is_number for n in parent.iter_expressions()
        )
        if isinstance(parent, _DATE_FUNCTIONS):
            column.replace(exp.cast(column.copy(), "timestamp"))
        elif numeric or isinstance(parent, _ARITHMETIC):
            column.replace(exp.cast(column.copy(), "double"))


def group_by_what_is_selected(tree: exp.Expression, evidence: Evidence) -> None:
    if not isinstance(tree, exp.Select) or tree.is_star or tree.find(exp.Window):
        return
    if not any(item.find(exp.AggFunc) for item in tree.selects):
        return
    group = tree.args.get("group")
    grouped = list(group.expressions) if group else []
    plain = [item.unalias() for item in tree.selects if isinstance(item.unalias(), exp.Column)]
    shown = {item.alias_or_name for item in tree.selects} | {column.name for column in plain}
    hidden = [g.copy() for g in grouped if isinstance(g, exp.Column) and g.name not in shown]
    if not plain:
        tree.set("expressions", [*hidden, *tree.selects])
    elif not group:
        tree.group_by(*(column.copy() for column in plain), copy=False)


def keep_all_columns_unless_some_are_chosen(tree: exp.Expression, evidence: Evidence) -> None:
    """A request that filters, sorts or adds a column, and lists none, keeps them all."""
    if not isinstance(tree, exp.Select) or len(evidence.tables) > 1 or tree.is_star:
        return
    if tree.find(exp.AggFunc, exp.Distinct, exp.Group):
        return
    plain = [item.name for item in tree.selects if isinstance(item, exp.Column)]
    others = [item for item in tree.selects if not isinstance(item, exp.Column)]
    elsewhere = {c.name for c in tree.find_all(exp.Column) if c.parent is not tree}
    chosen = [name for name in plain if name in evidence.hinted - elsewhere]
    keeps_all = evidence.says(ALL_COLUMNS) and not evidence.structural
    if (
        evidence.says(DROPS)
        and not elsewhere
        or (not keeps_all and (len(chosen) > 1 or evidence.says(CHOOSES)))
    ):
        return
    renames = [item for item in others if isinstance(item.unalias(), exp.Column)]
    replaces = [item for item in others if item not in renames and item.alias in evidence.columns]
    added = [item for item in others if item not in renames and item not in replaces]
    if chosen and not (elsewhere or keeps_all):
        return
    tree.set("expressions", [exp.Star(rename=renames or None, replace=replaces or None), *added])


def _frequent(column: str, evidence: Evidence) -> list[str]:
    profiles = (table.profile.column(column) for table in evidence.tables)
    return [value for profile in profiles if profile for value, _ in profile.frequent]


ALL_COLUMNS = (
    r"(?:all|every|other|existing|remaining|same|original)(?: (?:of|the|their|its|other|existing|original))* (?:columns?|fields?)"
    r"|(?:full|whole|entire|complete) (?:rows?|records?)|everything else|the rest"
)
DROPS = r"drop\w*|remov\w+|without|except|exclud\w+|leave out|get rid|strip\w*|minus|omit\w*"
CHOOSES = (
    r"(?:only|just)(?: \w+){0,4} (?:columns?|fields?)|(?:columns?|fields?) only|(?:names?|ids?) of"
)
RULES = (
    use_the_one_table,
    spell_columns_as_they_are,
    spell_values_as_they_are,
    cast_text_that_is_computed_with,
    group_by_what_is_selected,
    keep_all_columns_unless_some_are_chosen,
)
