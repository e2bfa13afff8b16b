"""``audit --explain``: the source of each claim."""

from rackcost.calibration.audit.columns import Audit
from rackcost.engine.calculator import Result
from rackcost.output.terminal import Block


def explain(result: Result[None]) -> list[Block]:
    sources = enumerate(result.rows[Audit.source].tolist(), 1)
    return ["\n".join(f"- {place}: {source}" for place, source in sources)]
