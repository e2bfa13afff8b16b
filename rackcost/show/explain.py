"""Where each entry of the catalog comes from."""

from rackcost.engine.rows import Row
from rackcost.output.terminal import Block
from rackcost.show.columns import Entry, Kinds, Listed, Prices


def explain(result: Listed) -> list[Block]:
    return [_sources(result.rows.row(at)) for at in range(result.rows.size)]


def _sources(row: Row) -> str:
    title = " ".join(row[column] for column in (Prices.system, Entry.name) if row.has(column))
    known = (Kinds.layer_kinds, Kinds.stored_precision, Entry.aliases, Entry.note, Entry.source)
    facts = [column for column in known if row.has(column)]
    return "\n".join([title, *(f"- {column.name}: {row[column]}" for column in facts)])
