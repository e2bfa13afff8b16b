"""The page of ``serve``."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from rackcost.engine.calculator import Result
from rackcost.engine.hardware import Hardware
from rackcost.engine.models import MODEL
from rackcost.engine.rows import Rows, join
from rackcost.errors import listing
from rackcost.inputs.options import Option
from rackcost.inputs.quantities import plain
from rackcost.output.pages import Field, input_field, price_line, table, varying, yes_no
from rackcost.output.terminal import Block, Grid, count, duration, number, percent, share, span, usd
from rackcost.reliability.columns import Rates
from rackcost.serving import cautions
from rackcost.serving.columns import (
    ALL_IN,
    DISAGGREGATED,
    MIN_SPEED,
    MODE_AND_CHOSEN,
    OPTIONS,
    RATE,
    SPEED,
    Choice,
    Cost,
    Demand,
    Deployment,
    FirstToken,
    Fleet,
    Latency,
    Memory,
    Prices,
    Serving,
    Target,
    Tax,
    Traffic,
)
from rackcost.serving.groups import (
    folds_placements,
    has_several_systems,
    is_frontier,
)
from rackcost.serving.lines import PLACEMENTS, Line, Scattered, lines_of
from rackcost.serving.tables import BetterBuy, Comparison, Verdict
from rackcost.serving.verdicts import decision, leading_line, throughput_lead

_HAVE_OWN_FIELD = (*MODE_AND_CHOSEN, Hardware.system, MIN_SPEED)
_MOST_KEYS = 3
_ALL_IN = Field(ALL_IN, "all-in", usd)
_GENERATED = Field(Prices.usd_per_million_generated_tokens, "generated", usd)
_EXTRA = Field(Verdict.extra_cost, "extra", lambda extra: percent(extra, 0, signed=True))
_BARE = Field(Cost.usd_per_million_output_tokens, "$ per\n1M\noutput", usd)
_RATE = Field(RATE, "output\ntok/s\na GPU", number)
_SEPARATE_PREFILL = Field(Choice.mode, "prefill\nGPUs", lambda mode: yes_no(mode == DISAGGREGATED))
_SETTINGS: dict[Option, str] = {
    MODEL: "{}",
    Hardware.system: "on {}",
    Serving.engine: "with {}",
    Serving.precision: "{} weights",
    Serving.kv_precision: "{} KV cache",
    Serving.input_len: "{} tokens in",
    Traffic.prefix_hit: "{} of them cached",
    Serving.output_len: "{} out",
    Serving.mtp: "{} drafts a step",
}
_TARGETS: dict[Option, str] = {
    MIN_SPEED: "{} tokens/s a user",
    Target.max_ttft_s: "a first token within {} s",
    Target.max_ttft_p99_s: "99% of first tokens within {} s",
}


def report(result: Result[None]) -> list[Block]:
    rows = result.rows
    lines, better_buys = lines_of(result.table(Comparison), result.table(BetterBuy), rows)
    better_buys = better_buys.take(better_buys.get(Verdict.recommended) == 1)
    keys = _keys(lines, better_buys)
    ran = lines.ok()
    if ran.blank(Demand.requests_per_s).any():
        tables = [*table(lines, keys, _fields(lines)), *_purchase(ran, keys), *_prices(ran, keys)]
    else:
        tables = [*_purchase(lines, keys), *_prices(ran, keys), *_deployment(ran, keys)]
    best = leading_line(ran)
    scope = "" if ran.size == 1 else " on the cheapest line"
    if best[Verdict.systems_compared] == ran.size > 1:
        scope = f" on {best[Hardware.system]}"
    is_asked = best.has(Demand.requests_per_s) or best.has(Target.max_ttft_s)
    return [
        " ".join(filter(None, [decision(ran, better_buys), cautions.misfits(ran)])),
        f"{_heading(ran)} {cautions.precision(rows.ok())}".strip(),
        *tables,
        _legend(ran, has_all_in=bool(better_buys.size) or _has_all_in(tables)),
        " ".join(filter(None, [_reach(rows), throughput_lead(result, ran)])),
        *_better_buys(better_buys, lines, keys),
        cautions.margin(best),
        cautions.first_token(best, scope) * (not is_frontier(rows) or is_asked),
        cautions.working_set(best, scope),
        cautions.placement(ran),
        " ".join(filter(None, [cautions.trust(rows.ok()), price_line(ran)])),
    ]


def _keys(lines: Rows, better_buys: Rows) -> list[Option]:
    """The inputs that tell the lines apart. Where they would crowd out the answers, as in a
    sheet of unrelated runs, the model stands for them and ``row`` numbers the scenarios."""
    keys = [option for option in varying(lines, OPTIONS) if option not in _HAVE_OWN_FIELD]
    if len(keys) <= _MOST_KEYS:
        return keys
    rows_a_scenario = PLACEMENTS if folds_placements(lines) else 1
    for shown in (lines, better_buys):
        shown[Line.row] = shown.origin // rows_a_scenario + 1
    return [option for option in keys if option == MODEL]


def _heading(rows: Rows) -> str:
    """The settings that all lines share, and the defaults that differ between them."""
    shown = varying(rows, OPTIONS) + [MIN_SPEED] * (len(np.unique(rows[MIN_SPEED])) > 1)

    def shared(settings: dict[Option, str]) -> Iterator[str]:
        for option, words in settings.items():
            show: Callable[[Any], str] = {"share": share, "count": count}.get(option.kind, plain)
            values = list(dict.fromkeys(rows[option].tolist()))
            if option not in shown and values[0] and not rows.blank(option).any():
                text = words.format(listing(map(show, values), "or"))
                yield text + " by default" * (len(values) > 1)

    text = ", ".join(shared(_SETTINGS)).replace(", on ", " on ").replace(", with ", " with ")
    targets = list(shared(_TARGETS))
    return f"Serving {text}." * bool(text) + f" Targets: {listing(targets)}." * bool(targets)


def _leading_fields(lines: Rows) -> list[Field]:
    speeds = lines[MIN_SPEED]
    wanted = [
        (Field(Line.row, "row", count), Line.row in lines),
        (Field(MIN_SPEED, "min\ntok/s\na user"), len(np.unique(speeds)) > 1),
        (Field(Hardware.system, "system"), has_several_systems(lines)),
    ]
    return [field for field, is_wanted in wanted if is_wanted]


def _fields(lines: Rows) -> list[Field]:
    has_target = not lines.blank(MIN_SPEED).all()
    has_ratio = not lines.blank(Verdict.throughput_ratio).all()
    folded, one_system = folds_placements(lines), not has_ratio
    has_loss = (lines[Tax.throughput_loss] > 0).any()
    is_crowded = has_target and has_ratio and has_loss and not lines.given(Choice.batch).any()
    wanted = [
        (Field(Line.replica, "replica"), True),
        (_SEPARATE_PREFILL, _has_both_modes(lines)),
        (Field(Choice.batch, "batch", count), not is_crowded),
        (Field(Memory.fits, "fits", yes_no), (lines[Memory.fits] == 0).any()),
        (Field(SPEED, "tok/s\na user", number), not has_target or one_system),
        (_RATE, True),
        (Field(Verdict.throughput_ratio, "ratio", lambda ratio: f"{ratio:.2f}x"), has_ratio),
        (Field(Tax.throughput_loss, "loss", _whole_percent), has_loss),
        (_BARE, True),
        (_ALL_IN, True),
        (Field(Scattered.loss, "loss if\nscattered", _whole_percent), folded),
        (Field(FirstToken.ttft_mean_s, "first\ntoken", duration), one_system),
        (Field(Memory.memory_gib, "GiB a\nGPU", count), one_system),
    ]
    return [*_leading_fields(lines), *(field for field, is_wanted in wanted if is_wanted)]


def _has_both_modes(lines: Rows) -> bool:
    return len(lines.ok()[Choice.mode].compact().values) > 1


def _whole_percent(share: float) -> str:
    return percent(share, 0)


def _has_all_in(blocks: list[Block]) -> bool:
    """A table that would be too wide drops columns, and a table of prices is all-in."""
    headers = {header for block in blocks if isinstance(block, Grid) for header in block.headers}
    return bool(headers & {_ALL_IN.header, _GENERATED.header})


def _legend(rows: Rows, *, has_all_in: bool) -> str:
    shares = span(rows[Rates.unavailability], percent)
    all_in = f"All-in prices include left-over GPUs and broken nodes ({shares})."
    prefill = "Separate prefill GPUs read the prompts, and the figures count them."
    if _has_both_modes(rows):
        prefill = "Where separate prefill GPUs read the prompts, the figures count them."
    has_prefill = rows[Choice.mode].isin(DISAGGREGATED).any()
    return " ".join([all_in] * has_all_in + [prefill] * bool(has_prefill))


def _better_buys(buys: Rows, lines: Rows, keys: list[Option]) -> list[Block]:
    if not buys.size:
        return []
    fields = [
        *map(input_field, keys),  # named here, since they may not vary among so few rows
        *_leading_fields(lines),
        Field(Line.replica, "replica"),
        *[_SEPARATE_PREFILL] * _has_both_modes(join([lines, buys], by_origin=False)),
        _ALL_IN,
        _BARE,
        _RATE,
        Field(Choice.batch, "batch", count),
    ]
    these = "These replicas leave" if buys.size > 1 else "This replica leaves"
    return [
        f"The table above has the most tokens a GPU. {these} fewer GPUs idle, for the lowest "
        "all-in price:",
        *table(buys, [], fields),
    ]


def _purchase(lines: Rows, keys: list[Option]) -> list[Block]:
    buying = lines.take(~lines.blank(Demand.requests_per_s))
    if not buying.size:
        return []
    in_racks = set((buying.ok()[Hardware.nodes_per_domain] > 1).tolist())
    unit = "racks or\nnodes" if len(in_racks) > 1 else "racks" if True in in_racks else "nodes"
    wanted = [
        (Field(Fleet.racks_needed, unit, count), True),
        (Field(Fleet.gpus_needed, "GPUs", count), True),
        (Field(Fleet.total_usd_per_day, "$ a day", usd), True),
        (_EXTRA, not buying.blank(Verdict.extra_cost).all()),
        (Field(Memory.fits, "fits", yes_no), (buying[Memory.fits] == 0).any()),
        (
            Field(Latency.meets_targets, "meets\ntargets", yes_no),
            (buying[Latency.meets_targets] == 0).any(),
        ),
        (Field(Fleet.power_kw, "kW", count), True),
        (Field(FirstToken.ttft_mean_s, "first\ntoken", duration), True),
        (Field(FirstToken.ttft_p99_s, "at p99", duration), True),
    ]
    fields = [*_leading_fields(lines), *(field for field, is_wanted in wanted if is_wanted)]
    demands = np.unique(buying[Demand.requests_per_s])
    demand = f"{plain(float(demands[0]))} requests/s" if len(demands) == 1 else "the demand"
    return [f"To serve {demand}:", *table(buying, keys, fields)]


def _prices(rows: Rows, keys: list[Option]) -> list[Block]:
    """A long table of speeds or batches has its all-in price, and is not repeated for these."""
    has_hits = bool((rows[Traffic.prefix_hit] > 0).any())
    is_one_case = rows[Verdict.systems_compared][0] == rows.size
    wanted = has_hits or is_one_case or not rows.blank(Demand.requests_per_s).all()
    if not wanted or rows.blank(ALL_IN).all():
        return []
    fields = [
        *_leading_fields(rows),
        *[Field(Choice.batch, "batch", count)] * (Choice.batch in varying(rows, OPTIONS)),
        Field(Prices.usd_per_million_uncached_tokens, "uncached\ninput", usd),
        *[Field(Prices.usd_per_million_cached_tokens, "cached\ninput", usd)] * has_hits,
        _GENERATED,
        _ALL_IN._replace(header="generated, if\ninput is free"),
    ]
    return ["The all-in bill as prices for a million tokens:", *table(rows, keys, fields)]


def _deployment(rows: Rows, keys: list[Option]) -> list[Block]:
    has_pool = rows[Choice.mode].isin(DISAGGREGATED).any()
    wanted = [
        (Field(Line.replica, "decode\nreplica"), True),
        (Field(Deployment.replica_gpus, "GPUs\neach", count), True),
        (Field(Fleet.replicas_needed, "how\nmany", count), True),
        (Field(Choice.batch, "batch", count), True),
        (Field(Line.prefill, "prefill\nreplica"), has_pool),
        (Field(Fleet.prefill_replicas, "how\nmany", count), has_pool),
        (Field(SPEED, "tok/s\na user", number), True),
        (_RATE, True),
        (Field(Tax.throughput_loss, "loss", _whole_percent), (rows[Tax.throughput_loss] > 0).any()),
    ]
    fields = [*_leading_fields(rows), *(field for field, is_wanted in wanted if is_wanted)]
    return ["How to run it, with the rates of a full batch:", *table(rows, keys, fields)]


def _reach(rows: Rows) -> str:
    """For a frontier: how fast it gets."""
    if not is_frontier(rows):
        return ""
    ran = rows.ok()
    systems, speed = ran[Hardware.system], ran[SPEED]
    fastest = [
        f"{number(speed[systems.isin(name)].max())} on {name}" for name in systems.compact().values
    ]
    return (
        f"The top speed is {listing(fastest).replace(' on ', ' tokens/s a user on ', 1)}. "
        "--csv lists the whole frontier of speed against throughput, and --plot draws it."
    )
