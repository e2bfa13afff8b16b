"""Which rows the page of ``serve`` shows, and what it sets beside them."""

from __future__ import annotations

import numpy as np

from rackcost.estimates.placements import PACKED, PLACEMENT, SCATTERED
from rackcost.estimates.rows import Rows
from rackcost.estimates.serve_options import OPTIONS
from rackcost.estimates.serve_replica import DISAGGREGATED
from rackcost.formulas.arrays import Floats, Ints, distinct_rows, lowest_in_group
from rackcost.reports.common import varying
from rackcost.scenarios.labels import Labels

SPEED = "min_tokens_per_s_per_user"
RATE = "output_tokens_per_s_per_gpu"
_ROUND_STEPS = np.array([1, 2, 2.5, 5, 10])
_MOST_STEPS = 7
_OF_SCATTERED = ("throughput_loss", "placement_tax_usd_per_day", "tokens_per_s_per_user")


def folds_placements(rows: Rows) -> bool:
    """The default placements share a layout, so a line shows packed and what scattering loses."""
    asked = "placement" in rows.context.supplied or rows.context.from_sheet
    packed_ran = rows.labels("placement").isin(PACKED) & ~rows.blank("tpot_s")
    return bool(not asked and not (rows["retune"] == 1).any() and packed_ran.any())


def lines_of(rows: Rows) -> Rows:
    """The page's rows: systems side by side, and a frontier cut down to a few round speeds."""
    in_order = (np.diff(rows.origin) >= 0).all() and not rows.context.from_sheet
    rows = _folded(rows) if folds_placements(rows) else rows.take(np.arange(rows.size))
    rows = _at_round_speeds(rows) if is_frontier(rows) else rows.set(**{SPEED: rows[SPEED]})
    scenario = scenario_of(rows, "system")
    lines = rows.set(scenario=scenario, replica=replica_words(rows), ratio=_ratios(rows, scenario))
    return lines.take(np.argsort(scenario, kind="stable")) if in_order else lines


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
    return rows.take(np.arange(rows.size)).set(**beside).take(rows.labels("placement").isin(PACKED))


def _at_round_speeds(rows: Rows) -> Rows:
    """Each curve's best point at each speed that it reaches. A refused row stays as it is."""
    speed = rows["tokens_per_s_per_user"]
    speeds = _round_speeds(float(np.nanmax(speed)))
    row, step = np.nonzero(speed[:, None] >= speeds)
    best = lowest_in_group(rows.origin[row] * len(speeds) + step, -rows[RATE][row])
    refused = np.flatnonzero(np.isnan(speed))
    at = np.concatenate([speeds[step[best]], np.full(len(refused), np.nan)])
    return rows.take(np.concatenate([row[best], refused])).set(**{SPEED: at})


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
    """Tokens a GPU against the system that was named last, which is set in ``against``."""
    systems = rows.labels("system")
    last = systems.at(int(rows.origin.argmax()))
    is_last, base = systems.isin(last), np.full(rows.size, np.nan)
    rate = np.where(rows["fits"] == 1, rows[RATE], np.nan)
    base[scenario[is_last]] = rate[is_last]
    rows.set(against=str(last))
    return np.where(is_last, np.nan, rate / base[scenario])
