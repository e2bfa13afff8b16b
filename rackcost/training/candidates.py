"""The layouts that the search considers: every sound way to complete what was given."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from rackcost.formulas.arrays import Bools, Floats, Ints, distinct_rows, divides, take
from rackcost.formulas.layout import Job, Layout

_LARGEST_DEGREE = 512
_LARGEST_TP = 64
_SHORTEST_CONTEXT_SHARD = 1024  # tokens; attention kernels starve below it
_NARROWEST_EXPERT_SHARD = 2048  # no published run splits an expert any finer
MICRO_BATCHES = np.array([1.0, 2, 3, 4, 5, 6, 7, 8, 10, 12, 16])
_OTHER_CHUNKS = 3  # the embedding, an MTP layer and the loss may each be a chunk
_CHUNK_LAYERS = np.array([np.inf, 8, 4, 3, 2, 1])


class Candidates:
    """Partial layouts, simplest first, each with the row of ``job`` that it is for."""

    def __init__(self, job: Job, owner: Ints, layouts: Layout) -> None:
        self.job, self.owner, self.layouts = job, owner, layouts

    def with_grids(self) -> Candidates:
        """Widened over everything but vpp. A row that has no sound layout drops out."""
        shape, degrees = self.job.shape, np.arange(1.0, _LARGEST_DEGREE + 1)
        gpus = np.ravel(self._of(self.job.gpus))
        degrees = degrees[divides(degrees, gpus[distinct_rows(gpus)[0], None]).any(axis=0)]
        longest_cp = np.maximum(self.job.seq_len / _SHORTEST_CONTEXT_SHARD, 1)
        self._widen_degree("tp", degrees[degrees <= _LARGEST_TP], divisor_of=shape.heads)
        self._widen_degree("cp", degrees, at_most=longest_cp)
        self._widen_degree("pp", degrees, at_most=shape.layers)
        so_far = self._so_far()
        fed = (self._sequences(so_far) >= so_far.micro_batch)[:, 0]
        self.owner, self.layouts = self.owner[fed], take(self.layouts, fed)
        self._widen_degree("ep", degrees, divisor_of=shape.experts)
        tp = self.layouts.tp[:, None]
        split = np.where(self._of(shape.expert_ffn) >= tp * _NARROWEST_EXPERT_SHARD, tp, 1.0)
        whole_or_split = np.concatenate([np.ones_like(tp), split], axis=1)
        self._widen("etp", _without_repeats(whole_or_split), self._tiles)
        self._widen("micro_batch", MICRO_BATCHES, self._fills_the_batch)
        return self

    def with_chunks(self) -> Candidates:
        """Widened over vpp: chunks of a few layers, where there are micro-batches to interleave."""
        stage_layers = np.ceil(self._of(self.job.shape.layers) / self.layouts.pp[:, None])
        choices = _without_repeats(np.maximum(np.ceil(stage_layers / _CHUNK_LAYERS), 1))

        def is_allowed(new: Layout) -> Bools:
            interleaves = (new.pp > 1) & (self._sequences(new) >= new.micro_batch * new.pp)
            filled = new.pp * new.vpp <= self._of(self.job.shape.layers) + _OTHER_CHUNKS
            allowed: Bools = (new.vpp == 1) | (interleaves & filled)
            return allowed

        self._widen("vpp", choices, is_allowed)
        return self

    def _widen_degree(
        self, name: str, choices: Floats, divisor_of: Any = 0.0, at_most: Any = np.inf
    ) -> None:
        def is_allowed(new: Layout) -> Bools:
            degree = getattr(new, name)
            allowed: Bools = divides(degree, self._of(divisor_of)) & (degree <= self._of(at_most))
            return allowed & self._tiles(new)

        self._widen(name, choices[choices <= np.max(at_most)], is_allowed)

    def _widen(self, name: str, choices: Floats, is_allowed: Callable[[Layout], Bools]) -> None:
        """A copy of each candidate for every allowed choice; a value that was given stays."""
        known = getattr(self.layouts, name)[:, None]
        free = np.isnan(known)
        if not free.any():
            return
        values = np.where(free, choices, known)
        allowed = is_allowed(self._so_far()._replace(**{name: values}))
        row, choice = np.nonzero(np.where(free, allowed, np.arange(values.shape[1]) == 0))
        self.owner = self.owner[row]
        self.layouts = take(self.layouts, row)._replace(**{name: values[row, choice]})

    def _so_far(self) -> Layout:
        """As columns, with 1 for what is still open."""
        return Layout(*(np.fmax(column, 1)[:, None] for column in self.layouts))

    def _of(self, values: Any) -> Any:
        return values[self.owner, None] if np.ndim(values) else values

    def _tiles(self, new: Layout) -> Bools:
        gpus = self._of(self.job.gpus)
        grids = (new.tp * new.cp * new.pp, new.ep * new.etp * new.pp)
        tiles: Bools = divides(grids[0], gpus) & divides(grids[1], gpus)
        if np.isfinite(shard_gpus := self._of(self.job.shard_gpus)).any():
            tiles = tiles & (np.isinf(shard_gpus) | divides(new.tp * new.pp * shard_gpus, gpus))
        return tiles

    def _sequences(self, new: Layout) -> Floats:
        """Of one replica, in a step."""
        replicas: Floats = self._of(self.job.gpus) / (new.tp * new.cp * new.pp)
        return np.asarray(self._of(self.job.global_batch) / replicas)

    def _fills_the_batch(self, new: Layout) -> Bools:
        sequences = self._sequences(new)
        evenly = divides(new.micro_batch, np.ceil(sequences))
        return evenly & (new.micro_batch <= sequences)


def _without_repeats(choices: Floats) -> Floats:
    """NaN, which no rule allows, in place of a choice that equals the one before it."""
    return np.where(np.diff(choices, axis=1, prepend=0) == 0, np.nan, choices)
