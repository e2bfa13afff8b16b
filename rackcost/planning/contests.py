"""For the search: the best layouts so far, and the prices that others must beat."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from rackcost.engine.rows import Rows
from rackcost.formulas.arrays import (
    Bools,
    Floats,
    Ints,
    joined,
    lowest_in_group,
    take,
)
from rackcost.formulas.layout import Layout
from rackcost.network.placements import spine_slowdown
from rackcost.planning.columns import Request
from rackcost.planning.objective import LEAST_EXTRAPOLATION_ERROR

_FAR_BEHIND = 1.1  # a slice this much dearer than the best tries unlikely sizes only to beat that


class Found(NamedTuple):
    size: Ints  # the row that it is for
    batch: Floats
    layout: Layout
    price: Floats  # net GPU-seconds for a sequence that is kept


class Contests:
    """The best so far of each group of rivals: among its measured layouts, then its others."""

    def __init__(self, sizes: Rows, rivals: Ints) -> None:
        self.prices = np.full(2 * (rivals.max() + 1), np.inf)
        self.error = np.full(rivals.max() + 1, LEAST_EXTRAPOLATION_ERROR)
        self.error[rivals[spine_slowdown(sizes) > 1]] = 1  # there, no layout is measured
        self.error[rivals[sizes.get(Request.is_baseline) == 1]] = 1
        # At a default batch a layout's speed for each GPU hardly depends on the size.
        ranking = np.where(sizes[Request.rounds_batch] == 1, sizes.get(Request.ranking), np.nan)
        self.ranking = np.zeros(rivals.max() + 1, np.intp)
        self.ranking[rivals] = np.unique(
            np.where(np.isnan(ranking), -1 - rivals, ranking), return_inverse=True
        )[1]
        self.entries: list[tuple[Ints, Found]] = []

    def to_beat(self) -> Floats:
        measured, other = self.prices.reshape(-1, 2).T
        return np.column_stack([measured, np.minimum(other, measured / self.error)]).ravel()

    def to_lead(self) -> Floats:
        """For each group of rivals, the price below which unlikely sizes are still worth trying."""
        return np.where(self.is_behind(), self._leading(), self.prices[::2])

    def is_behind(self) -> Bools:
        measured = self.prices[::2]
        return np.asarray(np.isfinite(measured) & (measured > _FAR_BEHIND * self._leading()))

    def _leading(self) -> Floats:
        least = np.full(len(self.ranking), np.inf)
        np.minimum.at(least, self.ranking, self.prices[::2])
        return least[self.ranking]

    def enter(self, contest: Ints, found: Found) -> None:
        np.fmin.at(self.prices, contest, found.price)
        best = lowest_in_group(contest, found.price)
        self.entries.append((contest[best], take(found, best)))

    def winners(self, any_layouts: Layout) -> Found:
        nothing = np.zeros(0, np.intp)
        if not self.entries:
            return Found(nothing, np.zeros(0), take(any_layouts, nothing), np.zeros(0))
        contest = np.concatenate([contest for contest, _ in self.entries])
        found = joined([found for _, found in self.entries])
        best = lowest_in_group(contest, found.price, found.size)
        stands = found.price[best] <= self.to_beat()[contest[best]]
        return take(found, best[stands & np.isfinite(found.price[best])])
