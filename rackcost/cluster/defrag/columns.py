"""The options, answers and second tables of ``defrag``."""

from rackcost.cluster.columns import RACK, SLICE, SOURCE, Free, Nodes, Running
from rackcost.engine.hardware import Hardware, Priced
from rackcost.inputs.columns import Column, Columns
from rackcost.inputs.options import Option

MOVE, WAIT = "move", "wait"

_LONGEST_S = 1e7


class Wanted(Columns):
    want = Option(
        "count",
        "Slices that are to be free in all, counting those that already are.",
        low=1,
        high=1_000_000,
        why_default="one more than is free now",
    )
    interval_s = Option(
        "seconds",
        "Time between checkpoints, for jobs whose sheet does not say; 0 if they never save.",
        default=0.0,
        high=_LONGEST_S,
        why_default="no job is known to save, so all its elapsed work counts as lost",
    )
    restart_s = Option(
        "seconds",
        "Time from a job's preemption to its first useful step, apart from queueing.",
        default=600.0,
        high=_LONGEST_S,
        why_default="Meta reports 5 to 20 minutes after a failure",
    )
    protect = Option(
        "texts",
        "Ids, names, partitions, queues, users or namespaces that must stay; * matches anything.",
        echo="given",
    )


class Compared(Columns, echo="given"):
    throughput_loss = Option(
        "share",
        "Throughput that the waiting job would lose scattered, from `rackcost step-time`.",
        high=1,
    )
    events_per_week = Option(
        "number", "How often such a plan would be carried out, to price it as a policy.", high=1e4
    )


class Preempted(Columns):
    action = Column("text", "move, if other free nodes can take it at once; else wait.")
    lost_work_s = Column("number", "Its work since its last checkpoint.")
    cost_usd = Column("usd", "Its lost work and its restart, on all its nodes.")


class Planned(Columns):
    free_slices = Free.free_slices.replace(kind="count", help="Slices free before the plan.")
    plan_cost_usd = Column("usd", "The cost of all the plan's jobs.")
    optimality_gap = Column("share", "The most that a better plan could save; 0 if none can.")
    regained_nodes = Column("count", "Stranded nodes that the plan puts to work.")
    wait_hours = Column("number", "Time until jobs' limits free the slices without the plan.")
    wait_usd = Column("usd", "What the regained nodes cost during that wait.")
    payback_hours = Column("number", "Time in which the regained nodes repay the plan.")


class Scattered(Columns, needs=(Compared.throughput_loss,)):
    scattered_usd_per_hour = Column("usd", "The loss from starting scattered.")
    scattered_payback_hours = Column("number", "Time in which that equals the plan.")


class Policy(Columns, needs=(Compared.events_per_week,)):
    regained_usd_per_day = Column("usd", "The waiting that the policy saves.")
    preemption_usd_per_day = Column("usd", "What its preemptions cost.")
    net_usd_per_day = Column("usd", "Regained less preemption.")


class Summary(Columns, release=2):
    plan_jobs = Column("count", "Jobs that the plan preempts.")
    waiting_jobs = Column("count", "Those of them that must then wait for room.")
    plan_node_hours = Column("number", "Their lost work and restarts, which need no price.")
    waiting_is_cheaper = Column("switch", "Whether the wait ends before the plan has paid back.")
    free_nodes = Nodes.free_nodes.replace(kind="count", help="Nodes free before the plan.")
    can_run_scattered = Column("switch", "Whether those are enough for the waiting job.")


class Terms(Columns):
    usd_per_node_hour = Column("usd")
    regained_hours_per_day = Column("number")


SEARCH_OPTIONS = (*SOURCE, SLICE, *Wanted)  # neither price nor policy changes the choice of jobs
OPTIONS = (Hardware.system, *SEARCH_OPTIONS, *Compared, Hardware.price)
_PLAN = (*Planned, *Scattered, *Policy, *Priced, *Summary)
ANSWERS = (*Running, *Preempted, *_PLAN)
FREE_AFTER = Column("count", "Nodes free once the plan's jobs have gone.", name="free_nodes_after")

PLANS = Columns.of(*OPTIONS, *_PLAN)
RACKS = Columns.of(RACK, Summary.free_nodes, FREE_AFTER, *SEARCH_OPTIONS)
