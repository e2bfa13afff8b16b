"""The second tables of ``defrag``."""

from rackcost.cluster.defrag.columns import FREE_AFTER, PLANS, RACKS, SEARCH_OPTIONS, Summary
from rackcost.cluster.defrag.plan import Plans
from rackcost.cluster.snapshot import cases, cluster_of, row_for_each_rack
from rackcost.engine.calculator import Advice, SecondTable
from rackcost.engine.rows import Rows, join


def _racks(plans: Plans) -> Rows:
    tables = []
    for case in cases(plans.scenarios, SEARCH_OPTIONS):
        before, after = cluster_of(case).free, plans.of(case).free_after
        racks = row_for_each_rack(case).set({Summary.free_nodes: before, FREE_AFTER: after})
        tables.append(racks.take(after > before))
    return join(tables)


ADVICE = Advice(
    tables=(
        SecondTable(
            "plans",
            "A row for each plan, even if no job has to go.",
            PLANS,
            lambda plans: plans.scenarios,
            from_details=True,
        ),
        SecondTable(
            "racks", "The racks in which nodes come free.", RACKS, _racks, from_details=True
        ),
    )
)
