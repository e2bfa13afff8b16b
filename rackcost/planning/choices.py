"""Each request with its best layout and, on racks of its own, its best size; priced by ``cost``."""

import numpy as np

from rackcost.engine.filled import fill_and_list
from rackcost.engine.models import with_model
from rackcost.engine.rows import Rows, join
from rackcost.formulas.arrays import Floats, Ints, ragged_range
from rackcost.network.fabric import with_fabric
from rackcost.network.placements import whole
from rackcost.planning.columns import Request
from rackcost.planning.ledger import with_shares
from rackcost.planning.pricing import with_cost
from rackcost.planning.racks import most_slices, slice_gpus
from rackcost.planning.requests import with_idle_racks
from rackcost.planning.search import cheapest_layouts
from rackcost.reliability.checkpoint.columns import Goodput
from rackcost.training.columns import DEGREE_OPTIONS, GPUS, PACKED_STEP_S, Search, Training
from rackcost.training.model_step import with_searched
from rackcost.training.search import is_open
from rackcost.training.setup import given_layout, with_job

_EVERY_SIZE = 4096  # slices; larger jobs are tried in steps
_STEPS_A_DOUBLING = 128  # so under 0.8% apart
_LEAST_GOODPUT = 0.001
_OPEN_AT_ONCE, _GIVEN_AT_ONCE = 16, 2048  # scenarios of one size, by whether the layout is given


def cheapest(requests: Rows) -> Rows:
    """Up to two priced rows for each group of rivals: see ``search.cheapest_layouts``.

    ``requests`` are trial rows in order of origin, after ``with_inputs`` and ``as_requested``.
    They have job, rivals, rounds_batch and for_speed of ``Request``.
    """
    return with_best_layouts(requests).attempt(_priced)


def with_best_layouts(requests: Rows) -> Rows:
    """The same before they are priced, with the search's own price."""
    requests = with_fabric(with_model(requests))
    requests[Request.number] = np.arange(requests.size)
    requests[Request.any_size] = any_size = requests.blank(GPUS)
    _, first, scenario = np.unique(requests.origin, return_index=True, return_inverse=True)
    at_once = np.where(is_open(given_layout(requests)), _OPEN_AT_ONCE, _GIVEN_AT_ONCE)
    load = np.where(any_size, 1, 1 / at_once)[first]
    batch = np.floor(np.cumsum(load) - load)[scenario]
    parts = [_searched(requests, requests.take(batch == at)) for at in sorted(set(batch))]
    return join([part for part in parts if part.size] or parts[:1])


def _searched(requests: Rows, some: Rows) -> Rows:
    sizes = some.attempt(lambda rows: _kept(with_shares(with_searched(with_job(_sized(rows))))))
    if not sizes.size:
        return requests.take(np.zeros(0, np.intp))
    found = cheapest_layouts(with_idle_racks(sizes))
    order = np.argsort(found.size, kind="stable")
    sizes = sizes.take(found.size[order])
    chosen = requests.take(whole(sizes[Request.number]))
    if not chosen.size:
        return chosen
    batch = np.where(chosen[Request.rounds_batch] == 1, found.batch[order], np.nan)
    fill_and_list(chosen, {GPUS: sizes[GPUS], Training.global_batch: batch})
    chosen.fill({Search.searched: sizes[Search.searched]})
    chosen.fill({option: getattr(found.layout, option.name)[order] for option in DEGREE_OPTIONS})
    return chosen.set({Request.price: found.price[order]})


def _sized(rows: Rows) -> Rows:
    """Where only racks are given, a row for every size that they could hold."""
    any_size = rows[Request.any_size] == 1
    most = most_slices(rows)
    counts, steps = _sizes_up_to(np.max(most, where=any_size, initial=1))
    row, place = ragged_range(np.where(any_size, np.searchsorted(counts, most, "right"), 1))
    sized = rows.take(row)
    sized[Request.step_gpus] = np.where(any_size[row], steps[place] * slice_gpus(sized), 1)
    return sized.fill({GPUS: counts[place] * slice_gpus(sized)})


def _sizes_up_to(most: float) -> tuple[Floats, Ints]:
    """In slices, and the step that each is a multiple of. They do not depend on the racks."""
    counts, steps = [np.arange(1.0, _EVERY_SIZE)], [1]
    while (start := counts[-1][-1] + steps[-1]) <= most:
        steps.append(int(start) // _STEPS_A_DOUBLING)
        counts.append(np.arange(start, 2 * start, steps[-1]))
    return np.concatenate(counts), np.repeat(steps, [len(part) for part in counts])


def _kept(rows: Rows) -> Rows:
    return rows.refuse(
        ~(rows[Goodput.goodput] >= _LEAST_GOODPUT),
        "a job of {gpus} GPUs fails every {job_mtbf_s:.0f} s and keeps almost none of its work: "
        "shorten --interval-s, --checkpoint-s or --restart-s, or use fewer GPUs",
    )


def _priced(rows: Rows) -> Rows:
    """The layout now counts as given. A measured step still stands for packed's best layout."""
    return with_cost(rows.set({Search.retune: rows.given(PACKED_STEP_S)})) if rows.size else rows


def as_near_as_can_be(requests: Rows) -> Rows:
    """For requests that have no layout: each at its largest size, whose refusal or memory says
    why."""
    requests.fill({GPUS: most_slices(requests) * slice_gpus(requests)})
    return _kept(with_cost(requests.set({Search.retune: 1.0})))
