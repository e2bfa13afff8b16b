"""The list of commands, which joins each calculator to its advice and its views.

Each names its modules, so that only those in use are imported.
"""

from __future__ import annotations

from collections.abc import Mapping
from importlib import import_module
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from rackcost.catalog.tables import Catalog
    from rackcost.engine.calculator import Advice, Calculator
    from rackcost.engine.call import Call
    from rackcost.inputs.sheets.sheet import Sheet


class Command(NamedTuple):
    """A command: where its parts live, and how ``--help`` presents it."""

    name: str
    package: str  # under rackcost; ":NAME" picks one of several calculators in it
    question: str
    summary: str
    example: str
    picture: str = ""
    advice_path: str = ""  # "module" or "module:NAME", under rackcost
    more_examples: tuple[str, ...] = ()
    has_summary: bool = False  # its workbook opens with a sheet from its module ``summary``

    @property
    def examples(self) -> tuple[str, ...]:
        return self.example, *self.more_examples

    def module(self, name: str) -> Any:
        """Its ``calculator``, ``report``, ``explain`` or ``plot``."""
        return import_module(f"rackcost.{self.package.partition(':')[0]}.{name}")

    def calculator(self) -> Calculator:
        name = self.package.partition(":")[2] or "CALCULATOR"
        calculator: Calculator = getattr(self.module("calculator"), name)
        return calculator

    def advice(self) -> Advice:
        from rackcost.engine.calculator import Advice

        module, _, name = self.advice_path.partition(":")
        return (
            getattr(import_module(f"rackcost.{module}"), name or "ADVICE") if module else Advice()
        )

    def call(
        self, flags: Mapping[str, object], sheet: Sheet | str | None, catalog: Catalog
    ) -> Call:
        from rackcost.engine.call import Call

        return Call(self.calculator(), flags, sheet, catalog, self.advice(), _all_column_names)


def _all_column_names() -> frozenset[str]:
    names = (each.calculator().names(each.advice().columns) for each in COMMANDS.values())
    return frozenset().union(*names)


_SPEED = "How fast is it, and what does placement cost?"
_FAILURES = "What do failures cost?"
_DECIDE = "What should I do?"
_CLUSTER = "What about my own cluster?"
_TRUST = "What does it know, and how far can I trust it?"

_COMMANDS = (
    Command(
        "step-time",
        "training",
        _SPEED,
        "The time and memory of a training step, and what a bad placement costs a day.",
        "rackcost step-time --model deepseek-v3 --gpus 256",
        "stacked step time by placement",
        advice_path="planning.step_advice",
    ),
    Command(
        "serve",
        "serving",
        _SPEED,
        "The GPUs and dollars that serving a model takes, at the speed that users need.",
        "rackcost serve --model deepseek-r1 --system gb200-nvl72,dgx-b200 --precision fp4"
        " --mtp 3 --min-tokens-per-s-per-user 25,60,125,200",
        "throughput against interactivity",
        advice_path="serving.advice",
        more_examples=(
            "rackcost serve --model glm-5 --precision fp8 --input-len 100k --output-len 600"
            " --prefix-hit 90% --requests-per-s 300 --min-tokens-per-s-per-user 50"
            " --max-ttft-p99-s 5",
        ),
    ),
    Command(
        "collective",
        "network.collective",
        _SPEED,
        "Time and bandwidth of one collective, inside and across NVLink domains.",
        "rackcost collective --op all-reduce,all-to-all --gpus 64 --size 1GiB",
        "bus bandwidth against size",
    ),
    Command(
        "failures",
        "reliability.failures",
        _FAILURES,
        "How often a node, a rack, a job or a fleet loses a node.",
        "rackcost failures --nodes 1,18,2304 --window-days 7",
        "the chance of a failure against time",
    ),
    Command(
        "spares",
        "planning.spares",
        _FAILURES,
        "Usable capacity for each slice size, and how many racks to buy.",
        "rackcost spares --racks 128",
        "usable capacity against repair time for each slice",
        advice_path="planning.spares.advice",
        more_examples=("rackcost spares --need-gpus 8192",),
    ),
    Command(
        "checkpoint",
        "reliability.checkpoint",
        _FAILURES,
        "The best checkpoint interval, its goodput and the dollars lost.",
        "rackcost checkpoint --gpus 10000 --checkpoint-s 60",
        "goodput against interval",
        advice_path="reliability.checkpoint.advice",
    ),
    Command(
        "cost",
        "planning.cost",
        _DECIDE,
        "Where each dollar of a job's day goes, and which change saves the most.",
        "rackcost cost --model deepseek-v3 --gpus 256 --placement in-order",
        "the dollar waterfall",
        advice_path="planning.cost.advice",
        more_examples=(
            "rackcost cost --model deepseek-v3 --gpus 128 --placement 18+14",
            "rackcost cost --gpus 512 --packed-step-s 1.39 --placed-step-s 1.59",
        ),
    ),
    Command(
        "plan",
        "planning.plan",
        _DECIDE,
        "Layout, slice, spares and checkpoints chosen together, for the cheapest token.",
        "rackcost plan --model deepseek-v3 --racks 32 --tokens 15T",
        "dollars a billion tokens for each choice",
        advice_path="planning.plan.advice",
    ),
    Command(
        "fleet",
        "planning.fleet",
        _DECIDE,
        "What to buy under a power cap or a budget, and whether to rent instead.",
        "rackcost fleet --system gb200-nvl72,gb300-nvl72,dgx-b200 --power-mw 20"
        " --model deepseek-v3",
        "cumulative cost, owned against rented",
        advice_path="planning.fleet.advice",
        has_summary=True,
    ),
    Command(
        "fragmentation",
        "cluster.fragmentation",
        _CLUSTER,
        "Free nodes that form no whole slice: as a what-if, or from a snapshot.",
        "rackcost fragmentation --racks 128 --occupancy 0.8",
        "whole slices against occupancy, or the racks of a snapshot",
        advice_path="cluster.fragmentation.advice",
    ),
    Command(
        "defrag",
        "cluster.defrag",
        _CLUSTER,
        "The cheapest jobs to preempt so that whole slices come free.",
        "rackcost defrag --topology builtin:examples/cluster.csv --slice 16 --want 2",
        "the racks, with the jobs to preempt",
        advice_path="cluster.defrag.advice",
    ),
    Command(
        "diagnose",
        "diagnosis",
        _CLUSTER,
        "Whether a training run is as fast as it should be, and what to change, from its log.",
        "rackcost diagnose builtin:examples/megatron.log --system gb200-nvl72",
        "the logged steps against the predicted band, and the findings",
        advice_path="diagnosis.advice",
    ),
    Command(
        "history",
        "cluster.history",
        _CLUSTER,
        "Where last month's GPU-hours went, from Slurm's accounting.",
        "rackcost history --jobs builtin:examples/sacct.txt --topology "
        "builtin:examples/topology.txt --events builtin:examples/events.txt",
        "the fleet's hours by outcome over time",
        advice_path="cluster.history.advice",
    ),
    Command(
        "calibrate nccl",
        "network.nccl",
        _CLUSTER,
        "Fit your fabric's latency and efficiency to nccl-tests logs.",
        "rackcost calibrate nccl all_reduce.log --system dgx-h100 --save mydata --name mine",
        "measured and fitted bus bandwidth",
        advice_path="network.nccl.advice",
    ),
    Command(
        "calibrate runs",
        "calibration.runs",
        _CLUSTER,
        "Fit a training stack of your own to your measured runs.",
        "rackcost calibrate runs runs.csv --save mydata --name ours",
        "each run's error before and after",
        advice_path="calibration.runs.advice",
    ),
    Command(
        "calibrate outages",
        "reliability.outages",
        _CLUSTER,
        "Fit MTBF, repair time and correlation to your outage log.",
        "rackcost calibrate outages events.txt --fleet-nodes 400",
        "nodes down over time",
        advice_path="reliability.outages.advice",
    ),
    Command(
        "validate",
        "calibration.validate",
        _TRUST,
        "Error against published measurements, fitted and held out.",
        "rackcost validate",
        "predicted against measured",
    ),
    Command(
        "audit",
        "calibration.audit",
        _TRUST,
        "The claims in circulation about NVL72, recomputed.",
        "rackcost audit",
    ),
    Command(
        "show systems",
        "show:SYSTEMS",
        _TRUST,
        "The systems in the catalog, with their chips and links.",
        "rackcost show systems gb200-nvl72",
    ),
    Command(
        "show models",
        "show:MODELS",
        _TRUST,
        "The models in the catalog, or a config.json, with parameter counts.",
        "rackcost show models deepseek-v3",
    ),
    Command(
        "show prices",
        "show:PRICES",
        _TRUST,
        "Prices for a GPU-hour, with provider, date and source.",
        "rackcost show prices gb200-nvl72",
    ),
    Command(
        "show stacks",
        "show:STACKS",
        _TRUST,
        "The training software stacks that the step was fitted for.",
        "rackcost show stacks",
    ),
)

COMMANDS = {command.name: command for command in _COMMANDS}
GROUP_SUMMARIES = {
    "calibrate": "Fit rackcost to your own nccl-tests, training runs or outage logs.",
    "show": "The catalog: systems, models, prices and stacks.",
}
