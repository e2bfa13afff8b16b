"""Advice on segments in words, for the pages of every command that gives it."""

from __future__ import annotations

from collections.abc import Iterator

from rackcost.engine.models import Recipe
from rackcost.engine.rows import Row, Rows
from rackcost.output.pages import Field
from rackcost.output.terminal import count, counted, number, percent, usd
from rackcost.reliability.spares.columns import Capacity
from rackcost.training.columns import (
    BATCH,
    NEGLIGIBLE_LOSS,
    RETUNE,
    Advised,
    Condition,
    StepTime,
    Training,
)


def request(slice_nodes: float) -> str:
    """
    >>> request(1), request(16)
    ('no segment', '--segment 16')
    """
    return f"--segment {slice_nodes:.0f}" if slice_nodes > 1 else "no segment"


def that_matters(conditions: Rows | None, name: str) -> Row | None:
    if conditions is None or not conditions.size:
        return None
    found = conditions.take(
        conditions[Condition.condition].isin(name) & (conditions[Condition.matters] == 1)
    )
    return found.row() if found.size else None


def segment_advice(row: Row, conditions: Rows | None = None) -> str:
    """What to ask for and what it saves. A better layout, if the search chose this one, leads."""
    held = _with_this_layout(row)
    if not (tuned := that_matters(conditions, RETUNE)):
        return held[0].upper() + held[1:]
    saves = _amount(tuned[Condition.advice_saves_usd_per_day], -tuned[Condition.price_change])
    size = tuned[Condition.advised_slice]
    how = f"a layout tuned to it ({tuned[Condition.layout]}; --retune): that saves {saves}."
    if size != row[Advised.advised_slice]:
        return f"Ask for {request(size)}, with {how} If the layout must stay, {held}"
    if not row[Advised.advice_saves_fraction]:
        return f"Keep asking for {request(size)}, but with {how}"
    alone = _net_saving(row)
    return f"Ask for {request(size)}, with {how} With the layout as it is, it saves {alone}."


def _with_this_layout(row: Row) -> str:
    if not row[Advised.advice_saves_fraction]:
        return "change nothing: no other segment makes a useful token cheaper."
    return f"ask for {request(row[Advised.advised_slice])}: that saves {_net_saving(row)}."


def _net_saving(row: Row) -> str:
    saves = _amount(row[Advised.advice_saves_usd_per_day], row[Advised.advice_saves_fraction])
    idle, left = row[Advised.advised_idle_usd_per_day], row[Advised.advised_slice_loss]
    now = Capacity.idle_usd_per_day
    is_as_now = row.has(now) and usd(row[now]) == usd(idle)
    after = [f"{usd(idle)} of idle spares"] * (idle > 0 and not is_as_now)
    after += [f"a loss of {percent(left)} in speed"] * (left >= NEGLIGIBLE_LOSS)
    net = f" on the same work, after allowing for {' and '.join(after)}" * bool(after)
    return saves + net


def _amount(usd_per_day: float, share: float) -> str:
    return f"{usd(usd_per_day)} a day ({percent(share)})" if usd_per_day > 0 else percent(share)


def advice_fields(rows: Rows) -> list[Field]:
    """For a table of several rows, if any has something to gain."""
    if not (rows.get(Advised.advice_saves_fraction) > 0).any():
        return []
    return [
        Field(Advised.advised_slice, "ask for\nsegment", lambda n: count(n) if n > 1 else "none"),
        Field(Advised.advice_saves_usd_per_day, "saves\na day", usd),
    ]


def default_batch_words(row: Row) -> str:
    batch, recipe = row[Training.global_batch], row[Recipe.global_batch]
    tokens = f"{number(batch * row[Training.seq_len] / 1e6)}M tokens a step"
    above = f", {number(batch / recipe, 2)} times the model's recipe" if batch > 2 * recipe else ""
    return f"the default batch of {counted(batch, 'sequence')} ({tokens}{above})"


def batch_dependence(row: Row, conditions: Rows) -> Iterator[str]:
    if not (other := that_matters(conditions, BATCH)):
        return
    tax, change = other[Condition.placement_tax_usd_per_day], other[Condition.price_change]
    loss = percent(other[Condition.throughput_loss]) + f" ({usd(tax)} a day)" * (tax > 0)
    advice = f"ask for {request(other[Condition.advised_slice])}"
    if other[Condition.advice_saves_usd_per_day] == 0:
        advice = "change nothing"
    yield (
        f"This depends on {default_batch_words(row)}. At --global-batch "
        f"{other[Condition.global_batch]:.0f} it loses {loss}, not "
        f"{percent(row[StepTime.throughput_loss])}; a token costs {percent(abs(change), 0)} "
        f"{'more' if change > 0 else 'less'}, and the advice is to {advice}. Give your own batch."
    )
