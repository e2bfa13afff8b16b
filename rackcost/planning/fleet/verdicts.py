"""Buy or rent, which system, and whether either margin is more than its error."""

import numpy as np

from rackcost.engine.filled import FILLED_IN
from rackcost.engine.hardware import Hardware
from rackcost.engine.models import MODEL_OPTIONS
from rackcost.engine.rows import Rows
from rackcost.formulas.arrays import Bools, Floats, Ints, distinct_rows
from rackcost.inputs.labels import Labels
from rackcost.inputs.options import Option
from rackcost.output.cases import case_names
from rackcost.planning.fleet.columns import (
    BUY,
    CHEAPEST,
    DEARER,
    NO_RENT,
    OPTIONS,
    RENT,
    SPEED,
    TOO_CLOSE,
    Owned,
    Rented,
    Size,
    Terms,
    Tokens,
    Verdict,
    Work,
    telling_options,
)
from rackcost.serving.columns import Serving, Target, Traffic
from rackcost.training.columns import Training

# What the derived capital costs allow. That shipped rents, and anyone's running costs over years,
# are as far off is a judgement.
PRICE_ERROR = 0.15
_METHOD_ERROR = 0.06  # the method gives $1.97 for GB200 NVL72, where its authors have $1.86
# Tokens are alike only if these are.
_THE_WORK = (
    *MODEL_OPTIONS,
    *(Work.workload, Work.utilization, Training.seq_len, SPEED, Target.max_ttft_s),
    *(Serving.input_len, Serving.output_len, Traffic.prefix_hit),
)


def with_verdicts(rows: Rows) -> Rows:
    owned, rented = rows[Owned.owned_usd_per_gpu_hour], rows[Rented.rented_usd_per_gpu_hour]
    rents, has_rent = rented < owned, ~np.isnan(rented)
    own_error, rent_error = _price_errors(rows)
    margin = 1 - np.minimum(owned, rented) / np.maximum(owned, rented)
    error = np.where(has_rent, -np.expm1(-np.hypot(own_error, rent_error)), np.nan)
    rows[Verdict.choice] = choice = Labels(rents, (BUY, RENT))
    rows[Verdict.margin], rows[Verdict.margin_error] = margin, error
    rows[Verdict.verdict] = choice.where(margin < error, TOO_CLOSE).where(~has_rent, NO_RENT)
    rows[Terms.case] = Labels.of(case_names(rows, telling_options(rows)))
    has_rivals, leads = _rank(rows, np.where(rents, rent_error, own_error))
    return rows.set({Verdict.recommended: np.where(has_rent | has_rivals, leads & ~rents, np.nan)})


def _price_errors(rows: Rows) -> tuple[Floats, Floats]:
    """Of owning and of renting, as logarithms, which add in quadrature. A quote has none."""
    capital = rows[Owned.capital_usd_per_gpu_hour] / rows[Owned.owned_usd_per_gpu_hour]
    inputs = PRICE_ERROR * np.hypot(capital * rows[Terms.capex_is_shipped], 1 - capital)
    own = np.hypot(inputs, _METHOD_ERROR)
    return np.log1p(own), np.log1p(PRICE_ERROR * rows[Terms.rent_is_shipped])


def _rank(rows: Rows, price_error: Floats) -> tuple[Bools, Bools]:
    """Set the columns that compare systems. Returns which rows have rivals, and which lead."""
    usd = np.fmin(rows[Tokens.usd_per_billion_tokens], rows[Tokens.rented_usd_per_billion_tokens])
    group = _comparisons(rows, ~np.isnan(usd))
    order = np.lexsort((usd, group))
    start = np.searchsorted(group[order], group)
    best, rank = order[start], np.argsort(order) - start + 1
    has_rivals, leads = np.bincount(group)[group] > 1, rank == 1
    # A bias that all systems share cancels, so each brings half the width of its band.
    speed_error = np.log(rows[Tokens.tokens_high_per_day] / rows[Tokens.tokens_low_per_day]) / 2
    systems = rows[Hardware.system].compact().codes
    speeds = np.where(systems == systems[best], 0, np.hypot(speed_error, speed_error[best]))
    error = np.expm1(np.hypot(speeds, np.hypot(price_error, price_error[best])))
    premium = np.where(usd == usd[best], 0, usd / usd[best] - 1)
    is_close = ~leads & (premium < error)
    is_close |= leads & np.isin(group, group[is_close])
    rows[Verdict.comparison] = group + 1
    pair = distinct_rows(group, systems)[1]
    numbered = rows.sentences("{system} (row {number})", number=rows.origin + 1)
    rows[Terms.rival] = rows[Hardware.system].where(np.bincount(pair)[pair] > 1, numbered)
    rows[Verdict.rank] = np.where(np.isnan(usd), np.nan, rank)
    rows[Verdict.premium_vs_best] = premium
    rows[Verdict.premium_error] = np.where(leads, np.nan, error)
    verdict = Labels(leads, (DEARER, CHEAPEST)).where(is_close, TOO_CLOSE)
    rows[Verdict.system_verdict] = verdict.where(~has_rivals, "")
    tokens = rows[Tokens.useful_tokens_per_day]
    same_cap = rows[Size.power_mw] == rows[Size.power_mw][best]
    same_cap |= rows[Size.budget_usd] == rows[Size.budget_usd][best]
    extra_usd = (usd * tokens - usd[best] * tokens[best]) / (tokens - tokens[best])
    buys = rows[Verdict.choice].isin(BUY)  # the cap does not hold what is rented
    makes_more = same_cap & (tokens > tokens[best]) & buys & buys[best]
    rows[Verdict.extra_usd_per_billion_tokens] = np.where(makes_more, extra_usd, np.nan)
    return has_rivals, leads


def _comparisons(rows: Rows, has_tokens: Bools) -> Ints:
    """A number for each, in the order given. Every value of a flag has its own. In a sheet a
    system may bring its own size, quote or site: there a column parts comparisons only if every
    system has the same values in it."""
    systems = rows[Hardware.system].compact().codes
    keys = [np.where(has_tokens, -1, np.arange(rows.size))]
    for option in OPTIONS:
        if rows.supplied(option) and option not in (Hardware.system, FILLED_IN):
            key = _given_values(rows, option)
            is_crossed = len(distinct_rows(systems, key)[0]) == (systems.max() + 1) * (
                key.max() + 1
            )
            if option in _THE_WORK or option.name in rows.context.typed or is_crossed:
                keys.append(key)
    first, place = distinct_rows(*keys)
    return np.argsort(np.argsort(first))[place]


def _given_values(rows: Rows, option: Option) -> Ints:
    values = rows[option]
    key = values.compact().codes if isinstance(values, Labels) else values
    if option == Size.racks:  # as GPUs, in the largest racks
        gpus = rows[Hardware.nodes_per_domain] * rows[Hardware.gpus_per_node]
        key = key * gpus // gpus.max()
    return distinct_rows(np.where(rows.given(option), key, -1.0))[1]
