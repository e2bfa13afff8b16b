"""The second tables of ``defrag``."""

from rackcost.cluster.defrag.columns import (
    FREE_AFTER,
    OPTIONS,
    PLANS,
    RACKS,
    SEARCH_OPTIONS,
    Summary,
)
from rackcost.cluster.defrag.plan import plan_of
from rackcost.cluster.snapshot import cases, cluster_of, row_for_each_rack, without_repeats
from rackcost.engine.calculator import Advice, SecondTable
from rackcost.engine.rows import Rows, join


def _plans(rows: Rows) -> Rows:
    return without_repeats(rows, OPTIONS)


def _racks(rows: Rows) -> Rows:
    tables = []
    for case in cases(rows, SEARCH_OPTIONS):
        before, after = cluster_of(case).free, plan_of(case).free_after
        racks = row_for_each_rack(case).set({Summary.free_nodes: before, FREE_AFTER: after})
        tables.append(racks.take(after > before))
    return join(tables)


ADVICE = Advice(
    tables=(
        SecondTable("plans", "A row for each plan, even if no job has to go.", PLANS, _plans),
        SecondTable("racks", "The racks in which nodes come free.", RACKS, _racks),
    )
)
