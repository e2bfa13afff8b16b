"""Which rows the page of ``serve`` shows, and what it sets beside them."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from rackcost.engine.rows import Rows, join
from rackcost.formulas.arrays import Floats, Ints, distinct_rows, lowest_in_group
from rackcost.inputs.labels import Labels
from rackcost.network.placements import IN_ORDER, PACKED, PLACEMENT, SCATTERED
from rackcost.output.pages import LABEL, varying
from rackcost.serving.advice import ask_again
from rackcost.serving.columns import OPTIONS
from rackcost.serving.peak import Peak, peak_of
from rackcost.serving.replica import DISAGGREGATED
from rackcost.serving.search import BEST_BUY, CHOSEN

SPEED = "min_tokens_per_s_per_user"
RATE = "output_tokens_per_s_per_gpu"
ALL_IN = "all_in_usd_per_million_output_tokens"
_ROUND_STEPS = np.array([1, 2, 2.5, 5, 10])
_MOST_STEPS = 7
_OF_SCATTERED = ("throughput_loss", "placement_tax_usd_per_day", "tokens_per_s_per_user")
_NOTICEABLE_SAVING = 0.005


class Page(NamedTuple):
    """The rows of the main table, and what the sentences under it rest on."""

    lines: Rows
    better_buys: Rows  # for some lines, the replica that is cheaper all-in
    peak: Peak | None  # of a frontier with several systems


def folds_placements(rows: Rows) -> bool:
    """The default placements share a layout, so a line shows packed and what scattering loses."""
    asked = "placement" in rows.context.supplied or rows.context.from_sheet
    packed_ran = rows.labels("placement").isin(PACKED) & ~rows.blank("tpot_s")
    return bool(not asked and not (rows["retune"] == 1).any() and packed_ran.any())


def page_of(rows: Rows) -> Page:
    """Systems side by side, and a frontier cut down to a few round speeds and that of its peak."""
    in_order = (np.diff(rows.origin) >= 0).all() and not rows.context.from_sheet
    against = str(rows.labels("system").at(int(rows.origin.argmax())))
    folded, peak = folds_placements(rows), None
    rows = rows.take(~(rows.labels("placement").isin(IN_ORDER) & folded))
    if is_frontier(rows):
        peak = _peak(rows.take(rows.labels("placement").isin(PACKED)) if folded else rows, against)
        rows = _at_round_speeds(rows, [peak.speed] if peak else [])
    lines = (_folded(rows) if folded else rows).set(against=against)
    scenario = scenario_of(lines.set(**{SPEED: lines[SPEED]}), "system")
    lines.set(scenario=scenario, replica=replica_words(lines), ratio=_ratios(lines, scenario))
    if in_order:
        lines = lines.take(np.argsort(scenario, kind="stable"))
    return Page(*_with_better_buys(lines), peak)


def is_frontier(rows: Rows) -> bool:
    ran = rows.ok()
    return bool(ran.size and (ran["frontier"] == 1).all())


def scenario_of(rows: Rows, *apart_from: str) -> Ints:
    """A number for each set of rows whose given inputs differ only in ``apart_from``."""
    names = {option.name for option in varying(rows, OPTIONS)} | {SPEED}
    keys = [_given(rows, name) for name in sorted(names - set(apart_from))]
    first, place = distinct_rows(np.zeros(rows.size), *keys)
    return np.argsort(np.argsort(first))[place]


def replica_words(rows: Rows) -> Labels:
    """Such as "dp32 ep32 +P". Degrees of 1 are left out."""

    def words(tp: float, dp: float, ep: float, mode: object) -> str:
        degrees = [f"{name}{n:.0f}" for name, n in (("tp", tp), ("dp", dp), ("ep", ep)) if n > 1]
        return " ".join([*(degrees or ["1 GPU"]), *(["+P"] if mode == DISAGGREGATED else [])])

    layouts = (rows[name].tolist() for name in ("tp", "attention_dp", "ep"))
    written = Labels.of(map(words, *layouts, rows.labels("mode").tolist()))
    return written.where(rows.blank("tpot_s"), "")


def _given(rows: Rows, name: str) -> Floats:
    values = rows.columns[name] if name in rows.columns else rows[name]
    numbers = values.compact().codes if isinstance(values, Labels) else values
    return np.where(rows.given(name) | (name in ("placement", SPEED)), numbers, np.nan)


def _folded(rows: Rows) -> Rows:
    point = [rows[name] for name in ("tp", "attention_dp", "ep", "batch")]
    scenario = rows.origin // len(PLACEMENT.flag_default)  # placement varies fastest
    first, place = distinct_rows(scenario, rows.labels("mode").compact().codes, *point)
    scattered = rows.labels("placement").isin(SCATTERED)
    beside = {}
    for name in _OF_SCATTERED:
        values = np.full(len(first), np.nan)
        values[place[scattered]] = rows[name][scattered]
        beside[f"scattered_{name}"] = values[place]
    return rows.copy().set(**beside).take(rows.labels("placement").isin(PACKED))


def _frontiers(rows: Rows) -> Rows:
    """One row for each frontier."""
    ran = rows.ok()
    return ran.take(lowest_in_group(ran.origin, ran["tpot_s"])).set(**{SPEED: np.nan})


def _peak(rows: Rows, against: str) -> Peak | None:
    frontiers = _frontiers(rows)
    return peak_of(frontiers, scenario_of(frontiers, "system"), against)


def _at_round_speeds(rows: Rows, more_speeds: list[float]) -> Rows:
    """Each frontier's answer to the target speeds that it reaches. A refused row stays as it is."""
    frontiers = _frontiers(rows)
    speeds = np.union1d(_round_speeds(frontiers["tokens_per_s_per_user"].max()), more_speeds)
    row, step = np.divmod(np.arange(frontiers.size * len(speeds)), len(speeds))
    asked = frontiers.take(row)
    answers = _in_place_of(asked, ask_again(asked, **{SPEED: speeds[step]}))
    return join([answers, rows.take(rows.blank("tpot_s"))])


def _with_better_buys(lines: Rows) -> tuple[Rows, Rows]:
    """Without a demand a line has the most tokens a GPU, and another replica may cost less once
    the GPUs left over are paid for. The lines get ``lowest_all_in``, and those replicas follow."""
    lowest = lines[ALL_IN].copy()
    differs = np.any([lines[BEST_BUY + name] != lines[name] for name in CHOSEN], axis=0)
    differs |= lines.labels(BEST_BUY + "mode").isin(DISAGGREGATED) != (lines["prefill_gpus"] > 0)
    was_searched = (lines["frontier"] == 0) & (lines["fits"] == 1) & ~lines.blank(ALL_IN)
    line = np.flatnonzero(was_searched & differs)
    buys = asked = lines.take(line)
    if asked.size:
        buys = ask_again(asked, **{n: asked.columns[BEST_BUY + n] for n in (*CHOSEN, "mode")})
    saves = buys[ALL_IN] < asked[ALL_IN][buys.origin] * (1 - _NOTICEABLE_SAVING)
    buys = buys.take(saves & (buys["meets_targets"] == 1))
    lowest[line[buys.origin]] = buys[ALL_IN]
    buys = _in_place_of(asked, buys)
    return lines.set(lowest_all_in=lowest), buys.set(replica=replica_words(buys))


def _in_place_of(asked: Rows, answers: Rows) -> Rows:
    """The answers of ``ask_again``, under the origins and labels of the rows that were asked."""
    label = {LABEL: asked.labels(LABEL)[answers.origin]} if LABEL in asked.columns else {}
    return Rows(asked.context, asked.origin[answers.origin], answers.columns | label)


def _round_speeds(fastest: float) -> Floats:
    """Even steps up to ``fastest``, after one speed that is nearly no limit.

    >>> _round_speeds(318).tolist()
    [10.0, 50.0, 100.0, 150.0, 200.0, 250.0, 300.0]
    """
    least = fastest / _MOST_STEPS
    steps = _ROUND_STEPS * 10 ** np.floor(np.log10(least))
    step = steps[steps >= least][0]
    return np.asarray(np.round(step * np.r_[0.2, 1 : fastest // step + 1], 12))


def _ratios(rows: Rows, scenario: Ints) -> Floats:
    """Tokens a GPU over those of ``against``, the system that was named last."""
    is_last = rows.labels("system").isin(rows.labels("against").at(0))
    base = np.full(rows.size, np.nan)
    rate = np.where(rows["fits"] == 1, rows[RATE], np.nan)
    base[scenario[is_last]] = rate[is_last]
    return np.where(is_last, np.nan, rate / base[scenario])
