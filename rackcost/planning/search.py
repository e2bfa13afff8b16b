"""The layout, and the size where that is open, that makes each request cheapest.

The search is exact over a set of candidates that grows with the racks and shrinks with every
option that is given. So more racks never do less, and a given option beats the search only if it
lies outside that set, as a micro-batch of 32 does.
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
    put,
    ragged_range,
    take,
)
from rackcost.formulas.layout import NO_RECOMPUTE, ByGroup, Layout, stage_layers
from rackcost.formulas.placement import Span, best_span
from rackcost.formulas.step import Step
from rackcost.inputs.labels import Labels
from rackcost.network.fabric import fabric_of
from rackcost.network.placements import PACKED, Placement, spine_slowdown, whole
from rackcost.planning.columns import Request
from rackcost.planning.contests import Contests, Found
from rackcost.planning.ledger import with_shares
from rackcost.planning.objective import kept_share, net_paid_gpus
from rackcost.planning.racks import is_elastic, job_nodes, slice_gpus
from rackcost.training.candidates import MICRO_BATCHES, Candidates
from rackcost.training.columns import DEGREE_OPTIONS, GPUS, Parallel
from rackcost.training.cuts import Idle, IdleRacks, fits_one_rack, hopeful_spans, mean_step
from rackcost.training.model_step import was_searched
from rackcost.training.placed import ResolvedLayout, resolve
from rackcost.training.search import fill_forced_options, least_s, unhindered, with_peak_bytes
from rackcost.training.setup import Setup, given_layout, setup_of

# How many go through each stage first, to have a price to beat.
_FIRST_FAMILIES, _FIRST_OF_A_KIND, _FIRST_BOUNDED, _FIRST_FINISHED = 4, 100, 160, 10
_AT_ONCE = 16_384  # candidates, so that memory stays flat
_RANGE = 0.6  # of the likeliest size: the smallest that is searched with it

_LARGE_GPUS, _NEAR_ENOUGH = 4096, 0.96  # in a larger job, a slice that is far behind stops here
_FAMILY_SLACK = 0.97  # a deeper pipeline has fewer replicas, and so fewer stragglers
_SLACK = 0.995  # for what a larger size or a further rack may gain, such as the optimizer's step
_TIGHT = 1e3  # on the price, so that a layout with no margin of memory wins only among its like


class _Grids(NamedTuple):
    """Every layout of each job, without its interleaving."""

    job: Ints
    grid: Layout
    unit_gpus: Ints  # a job's GPUs are a multiple of this
    sequences: Floats  # the most that a replica has in a step, at any size


class _Layouts(NamedTuple):
    """Those that fit, with their first bound."""

    number: Ints  # among the grids that were bounded together
    job: Ints
    grid: Layout  # with the least recompute that any size could need
    unit_gpus: Ints
    nvlink_gpus: Ints  # a slice that is no multiple of this cuts a tp or ep group
    least_gpu_s: Floats  # for a sequence
    compute_gpu_s: Floats  # the part that no size can avoid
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
    rivals = np.unique(sizes[Request.rivals], return_inverse=True)[1]
    request = np.unique(sizes[Request.number], return_inverse=True)[1]
    contests, gpus = Contests(sizes, rivals), sizes[GPUS]
    per_gpu, left = _weight(sizes) / gpus, np.arange(sizes.size)
    # Bounds are close only over a narrow range of sizes, so the likeliest range goes first.
    while len(left):
        likeliest = np.zeros(request.max() + 1)
        best = left[lowest_in_group(request[left], per_gpu[left])]
        likeliest[request[best]] = gpus[best]
        now = gpus[left] >= _RANGE * likeliest[request[left]]
        least_gpu_s = _Search(sizes, left[now], rivals, contests).run()
        left = left[~now]
        bound = least_gpu_s[whole(sizes[Request.job][left])] * per_gpu[left]
        left = left[bound < contests.to_lead()[rivals[left]]]
    return contests.winners(given_layout(sizes))


class _Search:
    """Over the rows of ``index``, which it numbers from 0."""

    def __init__(self, every: Rows, index: Ints, rivals: Ints, contests: Contests) -> None:
        self.index, self.rivals, self.contests = index, rivals[index], contests
        self.sizes = sizes = every.take(index)
        self.setup = setup_of(sizes)._replace(fabric=fabric_of(sizes, spine_slowdown(sizes)))
        self.given, self.idle = given_layout(sizes), sizes.load(Idle, IdleRacks)
        self.gpus, self.weight = whole(sizes[GPUS]), _weight(sizes)
        self.request = np.unique(sizes[Request.number], return_inverse=True)[1]
        self.first = np.flatnonzero(np.diff(self.request, prepend=-1))
        self.jobs, self.job = np.unique(whole(sizes[Request.job]), return_inverse=True)
        self.lightest = np.minimum.reduceat(self.weight / self.gpus, self.first)
        self.largest, self.smallest = (
            lowest_in_group(self.job, way * self.gpus) for way in (-1, 1)
        )

    def run(self) -> Floats:
        """Enter every layout that may win. Gives each job's least compute for a sequence."""
        grids = self._grids()
        # Layouts that differ only in pp have nearly the same cost for each token.
        first, family = distinct_rows(
            grids.job, *grids.grid[:2], *grids.grid[3:5], grids.grid.micro_batch
        )
        if len(family) < _AT_ONCE // 2:
            self._use(self._at_best(grids))
            self._start()
            floor = self.layouts
        else:
            self._use(floor := self._at_best(take(grids, first), any_memory=True))
            likely = np.isin(family, self.layouts.number[self._best_of_each_kind(_FIRST_FAMILIES)])
            families, known = self.layouts, self._at_best(take(grids, likely))
            self._use(known)
            self._start()
            self._use(families)
            may_win = np.isin(family, families.number[self._pairs_that_may_win().layout])
            self._use(joined([known, self._at_best(take(grids, may_win & ~likely))]))
            self._start()
        rest = self._alive(self._bounded(self._all_that_may_win()))
        rest, most = take(rest, np.lexsort((rest.bound, rest.contest))), 4 * _FIRST_FINISHED
        while len((rest := self._alive(rest)).size):
            now = _place(rest.contest) < most
            self._finish(take(rest, now))
            rest, most = take(rest, ~now), 8 * most
        least = np.full(self.jobs.max() + 1, np.inf)
        np.minimum.at(least, self.jobs[floor.job], floor.compute_gpu_s)
        return np.where(np.isfinite(least), least, 0)

    def _use(self, layouts: _Layouts) -> None:
        self.layouts = take(layouts, np.lexsort((layouts.least_gpu_s, layouts.job)))

    def _start(self) -> None:
        """Get a price to beat."""
        first = self._bounded(_least_of_each(self._likeliest(), _FIRST_BOUNDED))
        self._finish(_least_of_each(first, _FIRST_FINISHED))

    def _grids(self) -> _Grids:
        largest, smallest = self.largest, self.smallest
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
        wanted = np.broadcast_to(self.setup.job.global_batch, self.sizes.size)
        # The smallest size has the most sequences for each replica.
        sequences = (wanted / self.gpus)[smallest][job] * _replicas(grid)[0]
        in_range = gpus[job] // unit * unit >= self.gpus[smallest][job]
        feeds = any_size[job] | (self._batch(largest[job], grid) > 0)
        at = np.flatnonzero(in_range & feeds & (sequences * (1 + 1e-9) >= grid.micro_batch))
        return take(_Grids(job, grid, unit, sequences), at)

    def _at_best(self, grids: _Grids, any_memory: bool = False) -> _Layouts:
        """With ``any_memory`` each stands for its family: only its cost for a token counts."""
        index = np.arange(len(grids.job))
        return joined([self._some_at_best(grids, some, any_memory) for some in _blocks(index)])

    def _some_at_best(self, grids: _Grids, number: Ints, any_memory: bool) -> _Layouts:
        """The largest size needs the least memory, and the smallest has the least traffic."""
        job, grid, unit, sequences = take(grids, number)
        size, replica = self.largest[job], _replicas(grid)[0]
        most, least = (
            self.gpus[size] // unit * unit,
            -(-self.gpus[self.smallest[job]] // unit) * unit,
        )
        any_size = self.sizes[Request.any_size][size] == 1
        batch = np.where(any_size, most / replica * grid.micro_batch, self._batch(size, grid))
        tight = np.ones(len(job))
        if len(job) and not any_memory:
            lean, tight = self._leanest(size, self._setup(size, most, batch), grid)
            grid = grid._replace(recompute=lean.recompute, recompute_layers=lean.recompute_layers)
        fits = np.flatnonzero(np.isfinite(tight))
        if not len(fits):
            return _Layouts(fits, fits, take(grid, fits), fits, fits, *np.zeros((3, 0)))
        grid, gpus, tight = take(grid, fits), least[fits], tight[fits]
        batch = np.where(any_size, least / replica * np.ceil(sequences - 1e-9), batch)[fits]
        best = resolve(self._setup(size[fits], gpus, batch), unhindered(grid))
        rack_gpus = best.node_gpus * best.nodes_per_domain
        groups = best.groups
        step = _step_on(best, [best_span(each, best.node_gpus, rack_gpus) for each in groups])
        tp, etp, ep = (np.where(group.size > 1, group.block, 1) for group in groups[:3])
        nvlink = np.lcm(np.lcm(tp, etp), np.where(best.nodes_per_domain > 1, ep, 1))
        per_token_s = step.total_s - step.dp_s - step.pp_s
        seconds = per_token_s * _FAMILY_SLACK if any_memory else least_s(step) * tight * _SLACK
        gpu_s, compute = seconds * gpus / batch, per_token_s * gpus / batch
        return _Layouts(number[fits], job[fits], grid, unit[fits], nvlink, gpu_s, compute, tight)

    def _pairs(self, among: Ints, below: Floats) -> _Tried:
        """Each request, at its first size, with its job's layouts whose bound is below its own."""
        sizes, layouts = self.sizes, self.layouts
        # Complex numbers sort by their real part first.
        keys, job = layouts.job[among] + 1j * layouts.least_gpu_s[among], self.job[self.first]
        most = np.minimum(below / self.lightest, np.finfo(float).max)
        start, end = np.searchsorted(keys, job + 0j), np.searchsorted(keys, job + 1j * most)
        request, place = ragged_range(end - start)
        layout, size = among[start[request] + place], self.first[request]
        rack_nodes = sizes[Hardware.nodes_per_domain]
        is_small = fits_one_rack(job_nodes(sizes), rack_nodes) & (sizes[Request.any_size] == 0)
        uncut = sizes[Placement.placement].isin(PACKED) & (rack_nodes > 1)
        uncut |= is_small & ~sizes.blank(Idle.slice_nodes)
        whole_gpus = np.where(uncut, 0, whole(slice_gpus(sizes)))
        is_cut = whole_gpus[size] % self.layouts.nvlink_gpus[layout] > 0
        bound = layouts.least_gpu_s[layout] * self.lightest[request]
        return _Tried(layout, size, 2 * self.rivals[size] + is_cut, bound)

    def _best_of_each_kind(self, most: int) -> Ints:
        """A kind is a micro-batch and a need of NVLink, which decides the slices that suit it."""
        layouts = self.layouts
        kind = distinct_rows(layouts.job, layouts.nvlink_gpus, layouts.grid.micro_batch)[1]
        order = np.argsort(kind, kind="stable")
        return np.sort(order[_place(kind[order]) < most])

    def _pairs_that_may_win(self) -> _Tried:
        measured = self.contests.to_beat()[2 * self.rivals[self.first]]
        return self._alive(self._pairs(np.arange(len(self.layouts.job)), measured))

    def _likeliest(self) -> _Tried:
        """The best layouts, each at the largest size that it divides up to the likeliest."""
        anything = np.full(len(self.first), np.inf)
        pairs = self._pairs(self._best_of_each_kind(_FIRST_OF_A_KIND), anything)
        unit, best = self._unit(pairs), self._likeliest_gpus()[self.request[pairs.size]]
        return self._at(pairs, np.maximum(best // unit, 1) * unit)

    def _all_that_may_win(self) -> _Tried:
        """By the first bound, which leaves each pair the sizes between two."""
        pairs = self._pairs_that_may_win()
        request, unit = self.request[pairs.size], self._unit(pairs)
        least_gpu_s = self.layouts.least_gpu_s[pairs.layout]
        to_beat = self.contests.to_beat()[pairs.contest]
        to_lead = np.minimum(self.contests.to_lead()[pairs.contest // 2], to_beat)
        low, high = self._sizes_under(request, to_beat / least_gpu_s)
        likely = (self._likeliest_gpus()[request] // unit - 1) * unit
        low = np.maximum(
            low, np.minimum(self._sizes_under(request, to_lead / least_gpu_s)[0], likely)
        )
        # Sizes are in steps of a power of two, which is never shorter at a larger size.
        unit = np.lcm(unit, whole(self.sizes[Request.step_gpus])[self._row(request, low)])
        least = -(-low // unit)
        pair, place = ragged_range(np.maximum(high // unit - least + 1, 0))
        return self._at(take(pairs, pair), (least[pair] + place) * unit[pair])

    def _sizes_under(self, request: Ints, most: Floats) -> tuple[Ints, Ints]:
        """The least and the most GPUs at which each request's weight for a GPU is under this."""
        low, high = self.gpus[self.first[request]], self.gpus[self.first[request]]
        ends = np.append(self.first, self.sizes.size)
        for at in np.flatnonzero(np.diff(ends) > 1):
            span, mine = slice(ends[at], ends[at + 1]), np.flatnonzero(request == at)
            for end, way in ((low, 1), (high, -1)):
                gpus, weight = self.gpus[span][::way], self.weight[span][::way]
                lightest = np.minimum.accumulate(weight / gpus)
                end[mine] = gpus[np.searchsorted(-lightest[:-1], -most[mine])]
        return low, high

    def _likeliest_gpus(self) -> Ints:
        """For each request, the size that would be cheapest if every GPU were as fast."""
        return self.gpus[lowest_in_group(self.request, self.weight / self.gpus)]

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
        tried = self._alive(take(pairs._replace(size=size, bound=bound), sound))
        return take(tried, self._batch(tried.size, take(self.layouts.grid, tried.layout)) > 0)

    def _batch(self, size: Ints, grid: Layout) -> Floats:
        """The batch of each layout at each size; 0 where it cannot be shared out."""
        wanted = np.broadcast_to(self.setup.job.global_batch, self.sizes.size)[size]
        replicas = self.gpus[size] / (grid.tp * grid.cp * grid.pp)
        least = replicas * grid.micro_batch
        evenly = np.ceil(wanted / replicas) % grid.micro_batch == 0
        is_given = ~np.isnan(self.given.micro_batch[size])
        may_be_uneven = is_given & (self.sizes.get(Request.even_batch)[size] != 1)
        feeds = (wanted >= least) & (evenly | may_be_uneven)
        rounds = self.sizes[Request.rounds_batch][size] == 1
        return np.where(rounds, wanted // least * least, wanted * feeds)

    def _setup(self, size: Ints, gpus: Ints, batch: Floats) -> Setup:
        setup = take(self.setup, size)
        return setup._replace(job=setup.job._replace(gpus=gpus.astype(float), global_batch=batch))

    def _leanest(self, size: Ints, setup: Setup, grid: Layout) -> tuple[Layout, Floats]:
        """No interleaving needs the least memory; or the finest, where EP overlap holds a chunk."""
        lean, tight = self._with_recompute(size, setup, grid._replace(vpp=np.fmax(grid.vpp, 1)))
        if len(at := np.flatnonzero(np.isnan(grid.vpp) & (lean.recompute > NO_RECOMPUTE))):
            setup, grid, coarse = take(setup, at), take(grid, at), take(lean, at)
            fine = grid._replace(vpp=stage_layers(setup.job, grid))
            fine, tight_if_fine = self._with_recompute(size[at], setup, fine)
            level = np.minimum(coarse.recompute, fine.recompute)
            layers = np.minimum(coarse.recompute_layers, fine.recompute_layers)
            lean = put(lean, at, coarse._replace(recompute=level, recompute_layers=layers))
            tight[at] = np.minimum(tight[at], tight_if_fine)
        return lean, tight

    def _with_recompute(self, size: Ints, setup: Setup, layout: Layout) -> tuple[Layout, Floats]:
        """As step-time would fill it in; and the factor on its price, by the memory left."""
        searched = was_searched(self.sizes, *DEGREE_OPTIONS)[size]
        budget = np.where(searched, setup.budget_bytes, setup.usable_bytes)
        layout, peak_bytes = with_peak_bytes(setup._replace(budget_bytes=budget), layout)
        over = [peak_bytes > limit for limit in (setup.usable_bytes, setup.budget_bytes)]
        return layout, np.select(over, [np.inf, _TIGHT], 1)

    def _alive(self, tried: _Tried) -> _Tried:
        to_beat = self.contests.to_beat()
        if self.gpus.max() > _LARGE_GPUS:
            to_beat = to_beat * np.repeat(np.where(self.contests.is_behind(), _NEAR_ENOUGH, 1), 2)
        return take(tried, tried.bound < to_beat[tried.contest])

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
                step = _step_on(some, hopeful_spans(idle, some.gpus, some.node_gpus, some.groups))
            else:
                step = mean_step(self.sizes.context, idle, some, some.setup.fabric)
            seconds[where] = least_s(step) if is_bound else step.total_s
        return seconds

    def _finish(self, tried: _Tried) -> None:
        for some in _blocks(np.arange(len(tried.size)), _AT_ONCE // 8) if len(tried.size) else ():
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
            found = Found(self.index[size], batch, layout, price)
            self.contests.enter(tried.contest[some][owner], found)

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


def _step_on(resolved: ResolvedLayout, spans: list[Span]) -> Step:
    """For a bound, so the expert group counts as evenly cut: HybridEP pays for one that is not."""
    groups = ByGroup(*spans)
    even = groups.ep._replace(gpus=groups.ep.local_gpus * groups.ep.domains)
    return resolved.on(groups._replace(ep=even)).step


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
