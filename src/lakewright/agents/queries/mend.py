"""Rules that mend a small model's routine slips, so that no further call is spent on them."""

from __future__ import annotations

import difflib

import sqlglot
from sqlglot import exp
from sqlglot.errors import SqlglotError

from lakewright.agents.briefing import plain_name, sql_name
from lakewright.agents.queries.evidence import Evidence
from lakewright.catalog.words import squashed, words
from lakewright.core.errors import LakewrightError
from lakewright.core.readonly import parse_query

_DATE_FUNCTIONS = (exp.Year, exp.Month, exp.Day, exp.Extract, exp.TimestampTrunc, exp.DateTrunc)
_DATE_FUNCTIONS += (exp.TimeToStr, exp.DateDiff)  # type: ignore[assignment]
_ARITHMETIC = (exp.Sum, exp.Avg, exp.Add, exp.Sub, exp.Mul, exp.Div, exp.Round)
_COMPARISONS = (exp.GT, exp.GTE, exp.LT, exp.LTE, exp.Between)


def mend(sql: str, evidence: Evidence) -> str:
    tree = parse(sql)
    if len(evidence.tables) == 1:
        tree = _without_restacking(tree, evidence)
    for rule in RULES:
        rule(tree, evidence)
    return tree.sql("duckdb", pretty=len(tree.sql()) > 90)


def parse(sql: str) -> exp.Expression:
    try:
        return parse_query(sql)
    except LakewrightError as error:
        for dialect in ("mysql", "tsql") if error.code == "bad_sql" else ():  # `name`, [name], TOP
            try:
                return parse_query(sqlglot.transpile(sql, read=dialect, write="duckdb")[0])
            except SqlglotError:
                continue
        raise


def _without_restacking(tree: exp.Expression, evidence: Evidence) -> exp.Expression:
    """A union of the same columns of tables that code has already stacked is one of its halves."""
    holder = exp.Paren(this=tree)
    for union in reversed(list(holder.find_all(exp.Union))):
        left, right = union.this.unnest(), union.expression.unnest()
        halves = (
            (left, right) if isinstance(left, exp.Select) and isinstance(right, exp.Select) else ()
        )
        if len({(str(h.named_selects), str(h.args.get("where"))) for h in halves}) == 1:
            union.replace(left.distinct() if evidence.says(DEDUPLICATES) else left)
    inner: exp.Expression = holder.this
    return inner.pop()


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


def drop_conditions_on_join_keys(tree: exp.Expression, evidence: Evidence) -> None:
    """The request's "on a = b" has been carried out, and is no filter."""
    for where in list(tree.find_all(exp.Where)):
        parts = list(where.this.flatten()) if isinstance(where.this, exp.And) else [where.this]
        given = {str(number) for forms in evidence.numbers for number in forms} | set(
            evidence.values
        )
        kept = [
            part
            for part in parts
            if not isinstance(part, exp.EQ)
            or not {column.name for column in part.find_all(exp.Column)} <= evidence.structural
            or any(node.name in given for node in part.find_all(exp.Literal))
        ]
        where.replace(exp.Where(this=exp.and_(*kept)) if kept else None)


def rename_instead_of_adding(tree: exp.Expression, evidence: Evidence) -> None:
    if isinstance(tree, exp.Select) and (star := tree.find(exp.Star)) and star.parent is tree:
        copies = [item for item in tree.selects if item.alias and isinstance(item.this, exp.Column)]
        if copies and evidence.says(RENAMES):
            star.set("except_", None)
            star.set("rename", [item.pop() for item in copies])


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
    """A request that filters, sorts, adds or renames, and lists no columns, keeps them all."""
    if not isinstance(tree, exp.Select) or len(evidence.tables) > 1 or tree.is_star:
        return
    if tree.find(exp.AggFunc, exp.Distinct, exp.Group, exp.Subquery):
        return
    worked_on = {column.name for column in tree.find_all(exp.Column) if column.parent is not tree}
    plain = {item.name for item in tree.selects if isinstance(item, exp.Column)}
    chosen = plain & evidence.hinted - worked_on
    only_listed = chosen & evidence.named.keys() - evidence.structural  # why else name them?
    if evidence.says(ALL_COLUMNS):
        if evidence.structural or (evidence.says(DROPS) and not worked_on):
            return
    elif not worked_on or len(chosen) > 1 or only_listed or evidence.says(CHOOSES):
        return
    others = [item for item in tree.selects if not isinstance(item, exp.Column)]
    renames = [item for item in others if isinstance(item.unalias(), exp.Column)]
    replaces = [item for item in others if item not in renames and item.alias in evidence.columns]
    added = [item for item in others if item not in (*renames, *replaces)]
    renames = [
        item for item in renames if item.alias in evidence.new_names or evidence.says(RENAMES)
    ]
    tree.set("expressions", [exp.Star(rename=renames or None, replace=replaces or None), *added])


def _frequent(column: str, evidence: Evidence) -> list[str]:
    profiles = (table.profile.column(column) for table in evidence.tables)
    return [value for profile in profiles if profile for value, _ in profile.frequent]


ALL_COLUMNS = (
    r"(?:all|every|other|existing|remaining|same|original)"
    r"(?: (?:of|the|their|its|other|existing|original))* (?:columns?|fields?)"
    r"|(?:full|whole|entire|complete) (?:rows?|records?)|everything else|the rest"
)
DROPS = r"drop\w*|remov\w+|without|except|exclud\w+|leave out|get rid|strip\w*|minus|omit\w*"
RENAMES = r"renam\w+|be called|change the (?:column )?names?"
DEDUPLICATES = r"distinct|unique|de-?dup\w*|(?:no|without|remov\w+|drop\w*) (?:\w+ )?duplicates"
CHOOSES = (
    r"(?:only|just)(?: \w+){0,4} (?:columns?|fields?)|(?:columns?|fields?) only|(?:names?|ids?) of"
)
RULES = (
    use_the_one_table,
    spell_columns_as_they_are,
    spell_values_as_they_are,
    drop_conditions_on_join_keys,
    rename_instead_of_adding,
    cast_text_that_is_computed_with,
    group_by_what_is_selected,
    keep_all_columns_unless_some_are_chosen,
)
