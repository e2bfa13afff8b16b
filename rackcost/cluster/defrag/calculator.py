"""``defrag``: the cheapest jobs to preempt so that whole slices come free, and whether it pays."""

import re

import numpy as np

from rackcost.cluster.defrag.plan import Plan, Request, make_plan
from rackcost.cluster.snapshot import (
    FILE_OPTIONS,
    SLICE,
    cluster_of,
    has_files,
    with_snapshot,
)
from rackcost.engine.calculator import Calculator
from rackcost.engine.hardware import Hardware, Priced, with_price, with_system
from rackcost.engine.rows import Rows, join
from rackcost.errors import InputError
from rackcost.formulas.arrays import SECONDS_PER_HOUR, Ints, distinct_rows, ragged_range
from rackcost.formulas.fragmentation import DAYS_PER_WEEK, regained_hours_per_day
from rackcost.inputs.columns import Column
from rackcost.inputs.labels import Labels
from rackcost.inputs.options import Option

MOVE, WAIT = "move", "wait"

_LONGEST_S = 1e7
_MOST_PLANS = 1000  # each is a search of its own
_OPTIONS = (
    Hardware.system,
    *FILE_OPTIONS,
    SLICE,
    Option(
        "count",
        "Slices that are to be free in all, counting those that already are.",
        name="want",
        low=1,
        high=1_000_000,
        why_default="one more than is free now",
    ),
    Option(
        "seconds",
        "Time between checkpoints, for jobs whose sheet does not say; 0 if they never save.",
        name="interval_s",
        default=0.0,
        high=_LONGEST_S,
        why_default="no job is known to save, so all its elapsed work counts as lost",
    ),
    Option(
        "seconds",
        "Time from a job's preemption to its first useful step, apart from queueing.",
        name="restart_s",
        default=600.0,
        high=_LONGEST_S,
        why_default="Meta reports 5 to 20 minutes after a failure",
    ),
    Option(
        "texts",
        "Job ids, names, partitions, users or namespaces that must stay; * matches anything.",
        name="protect",
        echo="given",
    ),
    Option(
        "share",
        "Throughput that the waiting job would lose scattered, from `rackcost step-time`.",
        name="throughput_loss",
        high=1,
        echo="given",
    ),
    Option(
        "number",
        "How often such a plan would be carried out, to price it as a policy.",
        name="events_per_week",
        high=10_000,
        echo="given",
    ),
    Hardware.price,
)
_SCATTERED, _POLICY = ("throughput_loss",), ("events_per_week",)
_ANSWERS = (
    Column("text", "A job to preempt.", name="job_id"),
    Column("text", "Its name.", name="job_name"),
    Column("text", "Its partition or queue.", name="partition"),
    Column("count", "Its nodes, in all racks.", name="nodes"),
    Column("text", "The racks that it runs in.", name="job_racks"),
    Column("text", "move, if other free nodes can take it at once; else wait.", name="action"),
    Column("number", "Its work since its last checkpoint.", name="lost_work_s"),
    Column("usd", "Its lost work and its restart, on all its nodes.", name="cost_usd"),
    Column("count", "Slices that are free before the plan.", name="free_slices"),
    Column("usd", "The cost of all the plan's jobs.", name="plan_cost_usd"),
    Column(
        "share", "The most that a better plan could save; 0 if none can.", name="optimality_gap"
    ),
    Column("count", "Stranded nodes that the plan puts to work.", name="regained_nodes"),
    Column(
        "number", "Time until jobs' limits free the slices without the plan.", name="wait_hours"
    ),
    Column("usd", "What the regained nodes cost during that wait.", name="wait_usd"),
    Column("number", "Time in which the regained nodes repay the plan.", name="payback_hours"),
    Column(
        "usd",
        "The loss from starting scattered.",
        name="scattered_usd_per_hour",
        needs=_SCATTERED,
    ),
    Column(
        "number",
        "Time in which that equals the plan.",
        name="scattered_payback_hours",
        needs=_SCATTERED,
    ),
    Column("usd", "The waiting that the policy saves.", name="regained_usd_per_day", needs=_POLICY),
    Column("usd", "What its preemptions cost.", name="preemption_usd_per_day", needs=_POLICY),
    Column("usd", "Regained less preemption.", name="net_usd_per_day", needs=_POLICY),
    *Priced,
)


def _compute(rows: Rows) -> Rows:
    rows = rows.refuse(
        ~has_files(rows),
        "defrag needs a snapshot: give --topology, --node-states and --jobs, or try "
        "`rackcost fragmentation` for a what-if",
    )
    rows = with_snapshot(with_price(with_system(rows)))
    rows.fill(want=rows["free_slices"] + 1)
    rows.set(protect=rows.labels("protect").map(_with_commas))
    rows = _against_other_choices(_with_plans(rows))
    rows.context.kept.setdefault("planned", []).append(rows)
    return _row_for_each_job(rows)


def planned(rows: Rows) -> Rows:
    """A row for each distinct scenario that ran, also where no job has to go."""
    joined = join(rows.context.kept["planned"])
    return joined.take(np.sort(_distinct_scenarios(joined)[0]))


def plan_of(rows: Rows, row: int = 0) -> Plan:
    plan: Plan = rows.context.kept["plans"][rows.labels("request").at(row)]
    return plan


def _with_commas(protect: str) -> str:
    return ",".join(filter(None, (word.strip() for word in re.split(r"[,;\n]", protect))))


def _with_plans(rows: Rows) -> Rows:
    """Search once for each distinct request: neither price nor policy changes the choice."""
    times = (rows["slice"], rows["want"], rows["interval_s"], rows["restart_s"])
    first, place = distinct_rows(rows.labels("files").codes, rows.labels("protect").codes, *times)
    if len(first) > _MOST_PLANS:
        raise InputError(f"the lists ask for over {_MOST_PLANS:,} searches: shorten them")
    plans = rows.context.kept.setdefault("plans", {})
    row_of = {int(rows.origin[row]): row for row in first.tolist()}

    def search(origin: int) -> Plan:
        cluster, row = cluster_of(rows, row_of[origin]), rows.row(row_of[origin])
        if not cluster.snapshot.knows_jobs and row["want"] > row["free_slices"]:
            raise InputError(
                f"--want {row['want']:.0f} is more than the {row['free_slices']:.0f} free, and no "
                "file lists jobs that could go: add --jobs, with squeue's output or kubectl's pods"
            )
        sizes = (int(row["slice"]), int(row["want"]))
        request = Request(*sizes, row["interval_s"], row["restart_s"], row["protect"])
        return make_plan(cluster, request, rows.note)

    ran, found = rows.set(request=Labels(place, list(row_of))).look_up("request", search)
    plans.update(found)
    requests = ran.labels("request")
    return ran.set(
        plan_jobs=requests.numbers(lambda key: len(found[key].preemptions)),
        plan_node_hours=requests.numbers(
            lambda key: sum(each.node_hours for each in found[key].preemptions)
        ),
        optimality_gap=requests.numbers(lambda key: found[key].gap),
        regained_nodes=requests.numbers(lambda key: found[key].regained_nodes),
        wait_hours=requests.numbers(lambda key: found[key].wait_s / SECONDS_PER_HOUR),
    )


def _against_other_choices(rows: Rows) -> Rows:
    """Paybacks are in node-hours, so they need no price."""
    usd_per_node_hour = rows["usd_per_gpu_hour"] * rows["gpus_per_node"]
    cost_usd = rows["plan_node_hours"] * usd_per_node_hour
    regained_usd_per_hour = rows["regained_nodes"] * usd_per_node_hour
    job_nodes = rows["want"] * rows["slice"]
    slowed_nodes = np.where(
        rows["free_nodes"] >= job_nodes, job_nodes * rows["throughput_loss"], np.nan
    )
    hours_per_day = regained_hours_per_day(rows["wait_hours"], rows["events_per_week"])
    regained = np.where(
        rows.blank("events_per_week"), np.nan, regained_usd_per_hour * hours_per_day
    )
    spent = cost_usd * rows["events_per_week"] / DAYS_PER_WEEK
    return rows.set(
        usd_per_node_hour=usd_per_node_hour,
        plan_cost_usd=cost_usd,
        wait_usd=regained_usd_per_hour * rows["wait_hours"],
        payback_hours=rows["plan_node_hours"] / rows["regained_nodes"],
        scattered_usd_per_hour=slowed_nodes * usd_per_node_hour,
        scattered_payback_hours=rows["plan_node_hours"] / slowed_nodes,
        regained_hours_per_day=hours_per_day,
        regained_usd_per_day=regained,
        preemption_usd_per_day=spent,
        net_usd_per_day=regained - spent,
    )


def _row_for_each_job(rows: Rows) -> Rows:
    scenario, position = _job_places(rows)
    rows = rows.take(scenario)
    chosen = [plan_of(rows, row).preemptions[at] for row, at in enumerate(position.tolist())]
    node_hours = np.array([each.node_hours for each in chosen])
    return rows.set(
        job_id=Labels.of(each.job.id for each in chosen),
        job_name=Labels.of(each.job.name for each in chosen),
        partition=Labels.of(each.job.partition for each in chosen),
        nodes=[len(each.job.nodes) for each in chosen],
        job_racks=Labels.of(" ".join(each.racks) for each in chosen),
        action=Labels.of(MOVE if each.moves else WAIT for each in chosen),
        lost_work_s=[each.lost_work_s for each in chosen],
        cost_usd=node_hours * rows["usd_per_node_hour"],
    )


def _job_places(rows: Rows) -> tuple[Ints, Ints]:
    """For each answer, its scenario and its job's place in the plan.

    A sheet that repeats a scenario once for each of its jobs is this command's own output, so
    there each row stays one job.
    """
    jobs = rows["plan_jobs"].astype(np.intp)
    _, alike = _distinct_scenarios(rows)
    repeats = np.bincount(alike)
    fed_back = rows.context.from_sheet & (repeats[alike] == jobs)
    rank = np.empty(rows.size, np.intp)
    rank[np.argsort(alike, kind="stable")] = ragged_range(repeats)[1]
    scenario, position = ragged_range(np.where(fed_back, 1, jobs))
    return scenario, np.where(fed_back[scenario], rank[scenario], position)


def _distinct_scenarios(rows: Rows) -> tuple[Ints, Ints]:
    inputs = [rows.columns[option.name] for option in _OPTIONS if option.name in rows.columns]
    return distinct_rows(*(c.compact().codes if isinstance(c, Labels) else c for c in inputs))


CALCULATOR = Calculator(_OPTIONS, _ANSWERS, _compute)
