"""``audit``: the claims in data/claims.csv, recomputed now by the commands beside them.

A claim stores a ``command`` and its ``keywords``. They run on the built-in catalog, and the check
under the claim's ``id`` in claims.py turns the answers into a verdict.
"""

from functools import cache
from importlib import import_module

from rackcost.calibration.audit.claims import CHECKS
from rackcost.calibration.audit.columns import Audit
from rackcost.catalog.files import builtin_rows
from rackcost.catalog.tables import Catalog
from rackcost.engine.calculator import Calculator
from rackcost.engine.call import Call
from rackcost.engine.hardware import Hardware, with_system
from rackcost.engine.rows import Rows
from rackcost.inputs.options import as_flag

_PACKAGES = {
    "step-time": "training",
    "serve": "serving",
    "collective": "network.collective",
    "failures": "reliability.failures",
    "spares": "planning.spares",
    "checkpoint": "reliability.checkpoint",
    "cost": "planning.cost",
    "defrag": "cluster.defrag",
}
_SHOW_SYSTEMS = Calculator((Hardware.system,), (), with_system, positional="system")


def _compute(rows: Rows) -> Rows:
    records = []
    for claim in builtin_rows("claims"):
        line, answers = run(claim["command"], claim["keywords"])
        finding = CHECKS[claim["id"]](answers, *map(float, claim["figures"].split()))
        cells = claim | finding._asdict() | {"command": line}
        records.append({column: cells[column.name] for column in Audit})
    return rows.listing(records)


@cache
def run(command: str, keywords: str) -> tuple[str, Rows]:
    """The command line for ``name=value`` keywords, and its answers on the built-in catalog."""
    calculator = _SHOW_SYSTEMS
    if command != "show systems":
        calculator = import_module(f"rackcost.{_PACKAGES[command]}.calculator").CALCULATOR
    given = dict(keyword.split("=") for keyword in keywords.split())
    words = [v if k == calculator.positional else f"{as_flag(k)} {v}" for k, v in given.items()]
    options = {k: v for k, v in given.items() if k not in ("from", "columns", "format")}
    rows = Call(calculator, options, given.get("from"), Catalog()).all_rows().ok()
    return " ".join(["rackcost", command, *words]), rows


CALCULATOR = Calculator((), tuple(Audit), _compute, takes_sheet=False)
