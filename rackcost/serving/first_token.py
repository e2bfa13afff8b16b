"""The time to the first token under load: the front end, and the queue for prefill."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from rackcost.engine.rows import Rows
from rackcost.formulas import queueing
from rackcost.formulas.arrays import Bools, Floats, take
from rackcost.formulas.queueing import Wait
from rackcost.formulas.serving_fleet import whole_replicas
from rackcost.serving.columns import STICKY, Demand, Serving, Target, Traffic
from rackcost.serving.replica import of_engine

SAME = 1e-9  # a limit that was copied from an answer still admits that answer


class Queue(NamedTuple):
    """The replicas that read prompts. Each attention rank is one server."""

    unloaded_s: Floats  # to the first token: ttft_s and the front end
    prompt_s: Floats  # of a rank's time
    variation: Floats
    ranks: Floats  # of a replica
    requests_per_s: Floats
    sticky: Floats  # 1 if each rank has a queue of its own
    max_mean_s: Floats
    max_p99_s: Floats

    @property
    def busy_replicas(self) -> Floats:
        return self.requests_per_s * self.prompt_s / self.ranks

    def wait(self, replicas: Floats) -> Wait:
        servers = np.where(self.sticky, 1, replicas * self.ranks)
        return queueing.wait(servers, self.busy_replicas / replicas, self.prompt_s, self.variation)

    def first_token(self, waiting: Wait) -> Wait:
        added = queueing.with_service(waiting, self.prompt_s, self.variation)
        return Wait(self.unloaded_s + added.mean_s, self.unloaded_s + added.p99_s)

    def quickest(self) -> Wait:
        """With replicas enough that nobody waits."""
        return self.first_token(Wait(*np.zeros((2, len(self.prompt_s)))))

    def lateness(self, first_token: Wait) -> Floats:
        """The first token's time over its target, for the worse of the two; 0 if within both."""
        ratio = np.fmax(first_token.mean_s / self.max_mean_s, first_token.p99_s / self.max_p99_s)
        return np.where(ratio > 1 + SAME, ratio, 0)

    def is_late(self, replicas: Floats) -> Bools:
        return self.lateness(self.first_token(self.wait(replicas))) > 0

    def replicas_for_targets(self, least: Floats) -> Floats:
        """``least``, or more whole replicas where that is what the targets take."""
        has_target = ~np.isnan(np.fmin(self.max_mean_s, self.max_p99_s))
        sized = has_target & (self.lateness(self.quickest()) == 0)
        if not sized.any():
            return least
        replicas, part = least.copy(), take(self, sized)
        start = whole_replicas(np.maximum(least[sized], part.busy_replicas))
        replicas[sized] = queueing.fewest(start, lambda count: ~part.is_late(count))
        return replicas


def queue_of(rows: Rows, ttft_s: Floats, prompt_s: Floats, ranks: Floats, remote: Bools) -> Queue:
    """``remote`` is where the prompts are read by GPUs of their own."""
    front_end_s = (
        of_engine(rows, "front_end_s")
        + of_engine(rows, "tokenise_s") * rows[Serving.input_len]
        + of_engine(rows, "handover_s") * remote
    )
    demand = rows[Demand.requests_per_s]
    return Queue(
        ttft_s + front_end_s,
        prompt_s,
        rows[Traffic.prefill_variation],
        ranks,
        demand,
        rows[Traffic.routing].isin(STICKY).astype(float),
        np.where(np.isnan(demand), np.nan, rows[Target.max_ttft_s]),
        rows[Target.max_ttft_p99_s],
    )


def has_load_target(rows: Rows) -> Bools:
    has_target = ~rows.blank(Target.max_ttft_s) | ~rows.blank(Target.max_ttft_p99_s)
    return has_target & ~rows.blank(Demand.requests_per_s)


def floor_lateness(rows: Rows, ttft_s: Floats) -> Floats:
    """Without a demand there is no queue to size, so --max-ttft-s limits ``ttft_s``."""
    ratio = ttft_s / rows[Target.max_ttft_s]
    return np.where(ratio > 1 + SAME, ratio, 0)
