"""``fleet``'s page: the recommendation, then the figures and what they rest on."""

from __future__ import annotations

import numpy as np

from rackcost.catalog.ownership import Own
from rackcost.engine.calculator import Result
from rackcost.engine.hardware import Hardware, Priced
from rackcost.engine.rows import Rows
from rackcost.formulas.arrays import distinct_rows
from rackcost.inputs.options import Option
from rackcost.output.pages import Field, table
from rackcost.output.terminal import BLANK, Block, Grid, count, number, percent, usd
from rackcost.planning.fleet import sentences
from rackcost.planning.fleet.columns import (
    TOO_CLOSE,
    Bought,
    Owned,
    Rented,
    Sensitivity,
    Size,
    Tokens,
    Verdict,
    telling_options,
)
from rackcost.planning.fleet.sentences import large, money

_MOST_REVERSALS = 6
_MOST_LAYOUTS = 8
_SIZE = (
    Field(Bought.fleet_racks, "racks or\nnodes", count),
    Field(Bought.fleet_gpus, "GPUs", count),
    Field(Bought.facility_mw, "MW", number),
    Field(Bought.capex_usd, "capital", money),
)
_TOKENS = (
    Field(Tokens.usd_per_billion_tokens, "a billion\ntokens,\nowned", usd),
    Field(Tokens.rented_usd_per_billion_tokens, "rented", usd),
    Field(Tokens.useful_tokens_per_day, "tokens\na day", large),
    Field(Tokens.useful_tokens_per_day_per_mw, "tokens\na day\nper MW", large),
    Field(
        Verdict.premium_vs_best,
        "extra\ncost",
        lambda value: percent(value, 0, True) if value else BLANK,
    ),
    Field(Verdict.system_verdict, "", lambda text: text.replace(TOO_CLOSE, "too close")),
)
_BUY_OR_RENT = (
    Field(Verdict.verdict, "verdict", lambda text: text.partition(" to ")[0]),
    Field(Verdict.margin, "margin", lambda value: percent(value, 0)),
    Field(Owned.owned_usd_per_gpu_hour, "owned,\na GPU-\nhour", usd),
    Field(Priced.usd_per_gpu_hour, "rent", usd),
    Field(Owned.owned_usd_per_useful_gpu_hour, "owned,\na useful\nGPU-hour", usd),
    Field(Rented.break_even_utilization, "break-\neven\nutil.", lambda value: percent(value, 0)),
    Field(
        Rented.payback_months, "payback,\nmonths", lambda m: "never" if m == np.inf else count(m)
    ),
)


def report(result: Result[None]) -> list[Block]:
    every, rows = result.rows, result.rows.ok()
    lines, rivals = result.table(Sensitivity), sentences.closest_call(rows)
    keys = telling_options(rows)
    has_tokens, has_rivals = (~rows.blank(c) for c in (Verdict.rank, Verdict.system_verdict))
    return [
        *sentences.headline(rows, lines),
        *_sizes(rows, keys),
        *(
            table(rows, keys, _TOKENS[: None if has_rivals.any() else -2])
            if has_tokens.any()
            else []
        ),
        sentences.more_tokens(rivals),
        *table(every, keys, _BUY_OR_RENT),
        sentences.renting_words(rivals.row()),
        _reversals(sentences.lines_of(rivals, lines)),
        sentences.owning_words(rivals.row()),
        "\n".join([sentences.work_words(rows), *_layouts(rivals)]),
        sentences.sources_words(rows),
    ]


def _sizes(rows: Rows, keys: list[Option]) -> list[Block]:
    """A line for each distinct fleet: most inputs do not change it."""
    first, _ = distinct_rows(rows[Hardware.system].codes, *(rows[f.column] for f in _SIZE))
    sizing = (Hardware.system, *Size, Own.capex_usd_per_gpu, Own.kw_per_gpu, Own.pue)
    fleets = rows.take(np.sort(first))
    return table(fleets, (key for key in keys if key in sizing), _SIZE) if fleets.size > 1 else []


def _reversals(lines: Rows) -> Block:
    cells = [
        [
            sentences.input_words(line),
            sentences.likely_range(line),
            "\n".join(f"{where}: {winner}" for where, winner in sentences.break_evens(line)),
        ]
        for line in map(lines.row, range(min(lines.size, _MOST_REVERSALS)))
    ]
    return Grid(["input", "likely range", "the advice changes"], cells, (0, 1, 2)) if cells else ""


def _layouts(rivals: Rows) -> list[str]:
    shown = map(rivals.row, range(min(rivals.size, _MOST_LAYOUTS)))
    return [row.format("- {rival}: {layout}") for row in shown if row.has(Tokens.layout)]
