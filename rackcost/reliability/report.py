"""What the pages about failures share: their assumptions, and small chances and long times."""

from rackcost.engine.hardware import Hardware
from rackcost.engine.rows import Row, Rows
from rackcost.formulas.arrays import DAYS_PER_YEAR, SECONDS_PER_DAY
from rackcost.inputs.columns import Column
from rackcost.output.pages import price_line
from rackcost.output.terminal import counted, duration, figure, percent
from rackcost.reliability.columns import Rates, Soft

_LONGEST_YEARS = 10_000


def chance(value: float) -> str:
    """A share that is never rounded to 0 or 100%.

    >>> chance(0.2267), chance(0.0052), chance(3e-9), chance(0.99999), chance(0)
    ('22.7%', '0.52%', '<0.01%', '>99.9%', '0%')
    """
    if value == 0:
        return "0%"
    if value < 1e-4 or value > 0.999:
        return "<0.01%" if value < 1e-4 else ">99.9%"
    return percent(value, 2 if value < 0.01 else 1)


def days(value: float) -> str:
    """
    >>> days(0.2127), days(822.3), days(1e14)
    ('5.10 h', '822 days', 'over 10,000 years')
    """
    if value > _LONGEST_YEARS * DAYS_PER_YEAR:
        return f"over {_LONGEST_YEARS:,} years"
    return duration(value * SECONDS_PER_DAY)


def is_common(rows: Rows, *columns: Column) -> bool:
    """Whether all rows have the same value in each of these columns."""
    return all(len(set(map(str, rows[column].tolist()))) == 1 for column in columns)


def failure_facts(rows: Rows, repairs: bool = True) -> list[str]:
    """The failure inputs that all rows share, as parts of a sentence."""
    row = rows.row()
    facts = []
    if is_common(rows, Rates.mtbf_days):
        source = f" (from {row[Rates.mtbf_source]})" if row[Rates.mtbf_source] else ""
        facts.append(f"a node fails every {counted(row[Rates.mtbf_days], 'day')}{source}")
    elif not rows.given(Rates.node_mtbf_days).any() and not is_common(rows, Hardware.system):
        each = rows.sentences("{mtbf_days:,.0f} days on {system}").compact().values
        facts.append(f"a node fails every {', '.join(map(str, each))}")
    if row.has(Soft.soft_mtbf_days) and is_common(rows, Soft.soft_mtbf_days):
        soft = counted(row[Soft.soft_mtbf_days], "day")
        facts.append(f"a node also stops its job every {soft}, with no repair")
    if repairs and is_common(rows, Rates.repair_days):
        facts.append(f"a repair takes {counted(row[Rates.repair_days], 'day')}")
    if repairs and is_common(rows, Rates.unavailability):
        facts.append(f"{chance(row[Rates.unavailability])} of nodes are down")
    return facts


def rack_facts(rows: Rows) -> list[str]:
    """Correlation and whole-rack faults, where all rows share them."""
    row, facts = rows.row(), []
    if is_common(rows, Rates.correlation):
        rho = row[Rates.correlation]
        facts.append(
            f"any two nodes have a correlation of {figure(rho)}"
            if rho
            else "nodes fail independently"
        )
    return facts + rack_fault_facts(rows)


def rack_fault_facts(rows: Rows) -> list[str]:
    if (rows[Hardware.nodes_per_domain] == 1).all():
        return []
    if rows.blank(Rates.rack_mtbf_days).all():
        return ["whole-rack faults are off (--rack-mtbf-days)"]
    if not is_common(rows, Rates.rack_mtbf_days):
        return []
    fact = f"a whole rack fails every {counted(rows[Rates.rack_mtbf_days][0], 'day')}"
    if not rows.blank(Rates.rack_repair_days).any() and is_common(rows, Rates.rack_repair_days):
        fact += f", for {counted(rows[Rates.rack_repair_days][0], 'day')}"
    return [fact]


def assumed(facts: list[str]) -> str:
    return f"Assumed: {'; '.join(facts)}." if facts else ""


def footer(rows: Rows, facts: list[str]) -> str:
    return f"{assumed(facts)}\n{price_line(rows)}".strip()


def unavailability_step(row: Row) -> tuple[str, str]:
    repair, mtbf = figure(row[Rates.repair_days]), figure(row[Rates.mtbf_days])
    numbers = f"{repair} / ({mtbf} + {repair}) = {figure(row[Rates.unavailability])}"
    return "unavailability u = repair / (MTBF + repair)", numbers
