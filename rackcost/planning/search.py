"""The layout, and the size where that is open, that makes each request cheapest.

The search is exact over a set of candidates that grows with the racks and shrinks with every
option that is given. So more racks never do less, and a given option never beats the search.
It is a branch and bound with three stages, each dearer and closer than the last:

1. Each layout's GPU-seconds for a sequence at its very best, whatever the slice and the size.
2. Its step at one size in one slice, with the finest interleaving and the luckiest cuts.
3. Its real step, for each interleaving, with the recompute that memory demands.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from rackcost.engine.hardware import Hardware
from rackcost.engine.rows import Rows
from rackcost.formulas.arrays import (
    Floats,
    Ints,
    distinct_rows,
    joined,
    lowest_in_group,
    ragged_range,
    take,
)
from rackcost.formulas.layout import ByGroup, Layout
from rackcost.formulas.placement import best_span
from rackcost.inputs.labels import Labels
from rackcost.network.fabric import fabric_of
from rackcost.network.placements import PACKED, Placement, spine_slowdown, whole
from rackcost.planning.columns import Request
from rackcost.planning.ledger import with_shares
from rackcost.planning.objective import LEAST_EXTRAPOLATION_ERROR, kept_share, net_paid_gpus
from rackcost.planning.racks import is_elastic, job_nodes, slice_gpus
from rackcost.training.candidates import MICRO_BATCHES, Candidates
from rackcost.training.columns import DEGREE_OPTIONS, GPUS, Parallel
from rackcost.training.cuts import Idle, IdleRacks, best_spans, fits_one_rack, mean_step
from rackcost.training.model_step import was_searched
from rackcost.training.placed import ResolvedLayout, resolve
from rackcost.training.search import fill_forced_options, least_recompute, least_s, unhindered
from rackcost.training.setup import Setup, given_layout, setup_of

_FIRST_BOUNDED, _FIRST_FINISHED = 96, 6  # for each contest, to have a price to beat
_AT_ONCE = 16_384  # candidates, so that memory stays flat
_ENDLESS_SEQUENCES = 1e6  # a replica: all that is paid once a step vanishes
_TIGHT = 1e3  # on the price, so that a layout with no margin of memory wins only among its like


class Found(NamedTuple):
    size: Ints  # the row that it is for
    batch: Floats
    layout: Layout
    price: Floats  # net GPU-seconds for a sequence that is kept


class _Layouts(NamedTuple):
    """Every layout of each job, without its interleaving."""

    job: Ints
    grid: Layout  # with the least recompute that any size could need
    unit_gpus: Ints  # a job's GPUs are a multiple of this
    nvlink_gpus: Ints  # a slice that is no multiple of this cuts a tp or ep group
    least_gpu_s: Floats  # for a sequence
    tight: Floats  # its least factor for memory


class _Tried(NamedTuple):
    """Layouts at sizes. A contest is a group of rivals' measured layouts, or its others."""

    layout: Ints
    size: Ints
    contest: Ints
    bound: Floats


def cheapest_layouts(sizes: Rows) -> Found:
    """For each group of rivals, the cheapest layout and size whose links have been measured; and
    the cheapest other, if it may win by more than its error. A group where none fits is left out.

    ``sizes`` have their shares of the ledger, and are in order of request and then of GPUs.
    """
    return _Search(sizes).run()


class _Search:
    def __init__(self, sizes: Rows) -> None:
        self.sizes, self.gpus = sizes, whole(sizes[GPUS])
        self.setup = setup_of(sizes)._replace(fabric=fabric_of(sizes, spine_slowdown(sizes)))
        self.given, self.idle = given_layout(sizes), sizes.load(Idle, IdleRacks)
        self.weight = _weight(sizes)
        self.request = np.unique(sizes[Request.number], return_inverse=True)[1]
        self.first = np.flatnonzero(np.diff(self.request, prepend=-1))
        self.rivals = np.unique(sizes[Request.rivals], return_inverse=True)[1]
        self.job = np.unique(sizes[Request.job], return_inverse=True)[1]
        self.layouts = self._layouts()
        self.prices = np.full(2 * (self.rivals.max() + 1), np.inf)
        self.error = np.full(len(self.prices) // 2, LEAST_EXTRAPOLATION_ERROR)
        self.error[self.rivals[spine_slowdown(sizes) > 1]] = 1  # there, no layout is measured
        self.found: list[tuple[Ints, Found]] = []

    def run(self) -> Found:
        pairs = self._pairs()
        first = self._bounded(_least_of_each(self._at_likely_size(pairs), _FIRST_BOUNDED))
        self._finish(_least_of_each(first, _FIRST_FINISHED))
        rest = self._bounded(self._at_every_size(pairs))
        rest, most = take(rest, np.lexsort((rest.bound, rest.contest))), 4 * _FIRST_FINISHED
        while len((rest := self._alive(rest)).size):
            now = _place(rest.contest) < most
            self._finish(take(rest, now))
            rest, most = take(rest, ~now), 8 * most
        return self._best()

    def _layouts(self) -> _Layouts:
        largest = lowest_in_group(self.job, -self.gpus)
        setup = take(self.setup, largest)
        given = fill_forced_options(setup.job.shape.experts, take(self.given, largest))
        gpus, any_size = self.gpus[largest], self.sizes[Request.any_size][largest] == 1
        # Every degree divides 0. Whether a micro-batch fits the batch is asked for each size.
        open_job = setup.job._replace(gpus=np.where(any_size, 0.0, gpus))
        ones = given._replace(micro_batch=np.fmax(given.micro_batch, 1))
        grids = Candidates(open_job, np.arange(len(largest)), ones).with_grids()
        tp, cp, pp, ep, etp = (whole(degree) for degree in grids.layouts[:5])
        shard = np.broadcast_to(np.nan_to_num(setup.job.shard_gpus, posinf=1), len(largest))
        unit = np.lcm(np.lcm(cp, whole(shard)[grids.owner]) * tp, ep * etp) * pp
        pinned = given.micro_batch[grids.owner, np.newaxis]
        micro = np.where(np.isnan(pinned), MICRO_BATCHES, pinned)
        possible = (np.isnan(pinned) | (MICRO_BATCHES == 1)) & (unit <= gpus[grids.owner])[:, None]
        at, choice = np.nonzero(possible)
        job, unit = grids.owner[at], unit[at]
        grid = take(grids.layouts, at)._replace(micro_batch=micro[at, choice])
        feeds = self._batch(largest[job], grid) > 0
        at = np.flatnonzero(any_size[job] | (feeds & (gpus[job] % unit == 0)))
        parts = [
            self._at_best(largest, job[some], take(grid, some), unit[some]) for some in _blocks(at)
        ]
        return joined(parts)

    def _at_best(self, largest: Ints, job: Ints, grid: Layout, unit: Ints) -> _Layouts:
        """The largest size needs the least memory, and the smallest has the least traffic."""
        size = largest[job]
        replica, most = grid.tp * grid.cp * grid.pp, self.gpus[size] // unit * unit
        any_size = self.sizes[Request.any_size][size] == 1
        batch = np.where(any_size, most / replica * grid.micro_batch, self._batch(size, grid))
        setup = self._setup(size, most, batch)
        lean, tight = self._with_recompute(size, setup, grid._replace(vpp=np.fmax(grid.vpp, 1)))
        fits = np.flatnonzero(np.isfinite(tight))
        grid = grid._replace(recompute=lean.recompute, recompute_layers=lean.recompute_layers)
        gpus = np.where(any_size, unit, most)[fits]
        batch = np.where(any_size, unit / replica * _ENDLESS_SEQUENCES, batch)[fits]
        if not len(fits):
            return _Layouts(job[fits], take(grid, fits), fits, fits, tight[fits], tight[fits])
        best = resolve(self._setup(size[fits], gpus, batch), unhindered(take(grid, fits)))
        rack_gpus = best.node_gpus * best.nodes_per_domain
        spans = ByGroup(*(best_span(group, best.node_gpus, rack_gpus) for group in best.groups))
        tp, etp, ep = (np.where(group.size > 1, group.block, 1) for group in best.groups[:3])
        nvlink = np.lcm(np.lcm(tp, etp), np.where(best.nodes_per_domain > 1, ep, 1))
        gpu_s = least_s(best.on(spans).step) * gpus / batch
        return _Layouts(
            job[fits], take(grid, fits), unit[fits], nvlink, gpu_s * tight[fits], tight[fits]
        )

    def _pairs(self) -> _Tried:
        """Each layout with each request of its job. The size is the request's first."""
        sizes, job = self.sizes, self.job[self.first]
        counts = np.bincount(self.layouts.job, minlength=job.max() + 1)
        request, place = ragged_range(counts[job])
        layout, size = (np.cumsum(counts) - counts)[job][request] + place, self.first[request]
        rack_nodes = sizes[Hardware.nodes_per_domain]
        is_small = fits_one_rack(job_nodes(sizes), rack_nodes) & (sizes[Request.any_size] == 0)
        uncut = sizes[Placement.placement].isin(PACKED) & (rack_nodes > 1)
        uncut |= is_small & ~sizes.blank(Idle.slice_nodes)
        whole_gpus = np.where(uncut, 0, whole(slice_gpus(sizes)))
        is_cut = whole_gpus[size] % self.layouts.nvlink_gpus[layout] > 0
        lightest = np.minimum.reduceat(self.weight / self.gpus, self.first)
        bound = self.layouts.least_gpu_s[layout] * lightest[request]
        return _Tried(layout, size, 2 * self.rivals[size] + is_cut, bound)

    def _at_likely_size(self, pairs: _Tried) -> _Tried:
        """The largest size that the layout divides, up to the one that does the most."""
        best = lowest_in_group(self.request, self.weight / self.gpus)[self.request[pairs.size]]
        unit = self._unit(pairs)
        return self._at(pairs, np.maximum(self.gpus[best] // unit, 1) * unit)

    def _at_every_size(self, pairs: _Tried) -> _Tried:
        """All that the first bound leaves. Those of a request lie between two sizes."""
        pairs = self._alive(pairs)
        request, unit = self.request[pairs.size], self._unit(pairs)
        heaviest = self._to_beat()[pairs.contest] / self.layouts.least_gpu_s[pairs.layout]
        low, high = self.gpus[pairs.size], self.gpus[pairs.size]
        ends = np.append(self.first, self.sizes.size)
        for at in np.flatnonzero(np.diff(ends) > 1):
            span, mine = slice(ends[at], ends[at + 1]), np.flatnonzero(request == at)
            for end, way in ((low, 1), (high, -1)):
                gpus, weight = self.gpus[span][::way], self.weight[span][::way]
                lightest = np.minimum.accumulate(weight / gpus)
                end[mine] = gpus[np.searchsorted(-lightest[:-1], -heaviest[mine])]
        # Sizes are in steps of a power of two, which is never shorter at a larger size.
        unit = np.lcm(unit, whole(self.sizes[Request.step_gpus])[self._row(request, low)])
        least = -(-low // unit)
        pair, place = ragged_range(np.maximum(high // unit - least + 1, 0))
        return self._alive(self._at(take(pairs, pair), (least[pair] + place) * unit[pair]))

    def _unit(self, pairs: _Tried) -> Ints:
        any_size = self.sizes[Request.any_size] == 1
        step = np.where(any_size, whole(slice_gpus(self.sizes)), self.gpus)[pairs.size]
        return np.lcm(self.layouts.unit_gpus[pairs.layout], step)

    def _row(self, request: Ints, gpus: Ints) -> Ints:
        """The last row that is not past these GPUs of this request."""
        span = int(self.gpus.max()) + 1
        wanted = request * span + np.minimum(gpus, span - 1)
        return np.searchsorted(self.request * span + self.gpus, wanted, "right") - 1

    def _at(self, pairs: _Tried, gpus: Ints) -> _Tried:
        """The pairs at these sizes, where there is such a size and its batch feeds the layout."""
        request = self.request[pairs.size]
        size = self._row(request, gpus)
        bound = self.layouts.least_gpu_s[pairs.layout] * self.weight[size] / gpus
        sound = (self.request[size] == request) & (self.gpus[size] % self._unit(pairs) == 0)
        tried = take(pairs._replace(size=size, bound=bound), sound)
        return take(tried, self._batch(tried.size, take(self.layouts.grid, tried.layout)) > 0)

    def _batch(self, size: Ints, grid: Layout) -> Floats:
        """The batch of each layout at each size; 0 where it cannot be shared out."""
        wanted = np.broadcast_to(self.setup.job.global_batch, self.sizes.size)[size]
        replicas = self.gpus[size] / (grid.tp * grid.cp * grid.pp)
        least = replicas * grid.micro_batch
        evenly = np.ceil(wanted / replicas) % grid.micro_batch == 0
        feeds = (wanted >= least) & (evenly | ~np.isnan(self.given.micro_batch[size]))
        rounds = self.sizes[Request.rounds_batch][size] == 1
        return np.where(rounds, wanted // least * least, wanted * feeds)

    def _setup(self, size: Ints, gpus: Ints, batch: Floats) -> Setup:
        setup = take(self.setup, size)
        return setup._replace(job=setup.job._replace(gpus=gpus * 1.0, global_batch=batch))

    def _with_recompute(self, size: Ints, setup: Setup, layout: Layout) -> tuple[Layout, Floats]:
        """As step-time would fill it in; and the factor on its price, by the memory left."""
        searched = was_searched(self.sizes, *DEGREE_OPTIONS)[size]
        budget = np.where(searched, setup.budget_bytes, setup.usable_bytes)
        layout, peak = least_recompute(setup._replace(budget_bytes=budget), layout)
        over = [peak.total_bytes > limit for limit in (setup.usable_bytes, setup.budget_bytes)]
        return layout, np.select(over, [np.inf, _TIGHT], 1)

    def _to_beat(self) -> Floats:
        measured, other = self.prices.reshape(-1, 2).T
        return np.column_stack([measured, np.minimum(other, measured / self.error)]).ravel()

    def _alive(self, tried: _Tried) -> _Tried:
        return take(tried, tried.bound < self._to_beat()[tried.contest])

    def _bounded(self, tried: _Tried) -> _Tried:
        bound = np.empty(len(tried.size))
        for some in _blocks(np.arange(len(bound))) if len(bound) else ():
            size, grid = tried.size[some], take(self.layouts.grid, tried.layout[some])
            batch = self._batch(size, grid)
            resolved = resolve(self._setup(size, self.gpus[size], batch), unhindered(grid))
            bound[some] = self._seconds(size, resolved, is_bound=True) / batch * self.weight[size]
        return tried._replace(bound=bound * self.layouts.tight[tried.layout])

    def _seconds(self, size: Ints, resolved: ResolvedLayout, is_bound: bool) -> Floats:
        seconds, is_idle = np.empty(len(size)), ~np.isnan(self.idle.slice_nodes[size])
        placements: Labels = self.sizes[Placement.placement]
        for where in filter(np.any, (is_idle, ~is_idle)):
            some, idle = take(resolved, where), take(self.idle, size[where])
            if where is not is_idle:
                step = some.under(placements[size[where]]).step
            elif is_bound:
                step = some.on(ByGroup(*best_spans(idle, some.node_gpus, some.groups))).step
            else:
                step = mean_step(self.sizes.context, idle, some, some.setup.fabric)
            seconds[where] = least_s(step) if is_bound else step.total_s
        return seconds

    def _finish(self, tried: _Tried) -> None:
        for some in _blocks(np.arange(len(tried.size)), _AT_ONCE // 16) if len(tried.size) else ():
            size, grid = tried.size[some], take(self.layouts.grid, tried.layout[some])
            given, batch = take(self.given, size), self._batch(size, grid)
            grid = grid._replace(recompute=given.recompute, recompute_layers=given.recompute_layers)
            setup = self._setup(size, self.gpus[size], batch)
            chunked = Candidates(setup.job, np.arange(len(size)), grid).with_chunks()
            weight, owner = self._weight_with(size, grid), chunked.owner
            size, setup, batch = size[owner], take(setup, owner), batch[owner]
            layout, tight = self._with_recompute(size, setup, chunked.layouts)
            price = self._seconds(size, resolve(setup, layout), False) / batch * weight[owner]
            price = price * tight
            contest = tried.contest[some][owner]
            np.fmin.at(self.prices, contest, price)
            best = lowest_in_group(contest, price)
            self.found.append((contest[best], take(Found(size, batch, layout, price), best)))

    def _weight_with(self, size: Ints, grid: Layout) -> Floats:
        """An elastic job keeps less when its replicas are large."""
        if not is_elastic(self.sizes)[size].any():
            return self.weight[size]
        first, place = distinct_rows(size, np.lcm(*map(whole, _replicas(grid))))
        degrees = {o: getattr(grid, o.name)[first] for o in tuple(Parallel)[:5]}
        shrunk = self.sizes.take(size[first]).trial().set(degrees).attempt(with_shares)
        weight = np.full(len(first), np.inf)
        weight[shrunk.origin] = _weight(shrunk)
        return weight[place]

    def _best(self) -> Found:
        nothing = np.zeros(0, np.intp)
        if not self.found:
            return Found(nothing, np.zeros(0), take(self.given, nothing), np.zeros(0))
        contest = np.concatenate([contest for contest, _ in self.found])
        found = joined([found for _, found in self.found])
        best = lowest_in_group(contest, found.price, found.size)
        stands = found.price[best] <= self._to_beat()[contest[best]]
        return take(found, best[stands & np.isfinite(found.price[best])])


def _weight(sizes: Rows) -> Floats:
    """What turns the seconds of a sequence into its price, or into the time that it takes."""
    return np.where(sizes[Request.for_speed] == 1, 1, net_paid_gpus(sizes)) / kept_share(sizes)


def _replicas(grid: Layout) -> tuple[Floats, Floats]:
    return grid.tp * grid.cp * grid.pp, grid.ep * grid.etp * grid.pp


def _place(group: Ints) -> Ints:
    """Within its group, for groups that are in order."""
    return np.arange(len(group)) - np.searchsorted(group, group)


def _least_of_each(tried: _Tried, most: int) -> _Tried:
    order = np.lexsort((tried.bound, tried.contest))
    return take(tried, order[_place(tried.contest[order]) < most])


def _blocks(index: Ints, most: int = _AT_ONCE) -> list[Ints]:
    return np.array_split(index, max(-(-len(index) // most), 1))
