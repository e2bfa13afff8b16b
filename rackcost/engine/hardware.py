"""The system of each row, and what it costs: the inputs that every calculator shares."""

from collections.abc import Callable

import numpy as np

from rackcost.catalog.records import Accelerator, Price, System
from rackcost.engine.rows import Rows
from rackcost.errors import InputError, quote, suggest
from rackcost.formulas.arrays import Floats, distinct_rows
from rackcost.inputs.columns import Column, Columns
from rackcost.inputs.labels import Labels, Value
from rackcost.inputs.options import Option

MOST_GPUS = 10_000_000  # ten times the largest cluster announced


class Hardware(Columns):
    system = Option(
        "name",
        "The hardware, from `rackcost show systems`.",
        default="gb200-nvl72",
        why_default="the most widely deployed rack-scale system",
    )
    price = Option(
        "usd",
        "USD for a GPU-hour, or a name from `rackcost show prices`.",
        default="reserved",
        high=10_000,
        or_name=True,
        why_default="a three-year rate, from one survey for nearly every system",
    )
    gpus_per_node = Column("count", "GPUs in a node.")
    nodes_per_domain = Column("count", "Nodes in an NVLink domain.")
    system_and_price = Column("text", "A code for each distinct pair.")


class Priced(Columns):
    usd_per_gpu_hour = Column("usd", "The price that the dollars use.")
    price_source = Column("text", "Who quotes that price.")
    price_as_of = Column("text", "The date of that price.")


def with_system(rows: Rows) -> Rows:
    """Resolve ``system`` to its own name, and set gpus_per_node and nodes_per_domain."""
    rows, systems = rows.look_up(Hardware.system, rows.catalog.system)
    return rows.set(
        {Hardware.system: rows[Hardware.system].map(lambda name: systems[name].name)}
    ).set(
        {
            Hardware.gpus_per_node: of_system(rows, lambda system: system.gpus_per_node),
            Hardware.nodes_per_domain: of_system(rows, lambda system: system.nodes_per_domain),
        }
    )


def of_system(rows: Rows, read: Callable[[System], float]) -> Floats:
    """A number from each row's system."""
    return rows[Hardware.system].numbers(lambda name: read(rows.catalog.system(name)))


def of_chip(rows: Rows, read: Callable[[Accelerator], float]) -> Floats:
    """A number from each row's GPU."""
    return of_system(rows, lambda system: read(rows.catalog.chip(system)))


def with_price(rows: Rows) -> Rows:
    """Set the price columns. If a system lacks that price, note it and leave them empty."""
    systems, prices = rows[Hardware.system], rows[Hardware.price]
    first, pair = distinct_rows(systems.codes, prices.codes)
    pairs = [(str(systems.at(row)), prices.at(row)) for row in first.tolist()]
    rows[Hardware.system_and_price] = Labels(pair, range(len(pairs)))
    rows, found = rows.look_up(Hardware.system_and_price, lambda code: _price(rows, *pairs[code]))
    priced = rows[Hardware.system_and_price]
    return rows.set(
        {
            Priced.usd_per_gpu_hour: priced.numbers(lambda code: found[code].usd_per_gpu_hour),
            Priced.price_source: priced.map(
                lambda code: found[code].provider or found[code].source
            ),
            Priced.price_as_of: priced.map(lambda code: found[code].as_of),
        }
    )


def _price(rows: Rows, system: str, price: Value) -> Price:
    if not isinstance(price, str):
        return Price(usd_per_gpu_hour=price, provider="given")
    name = price.lower()
    offered = rows.catalog.prices_of(rows.catalog.system(system))
    if name in offered:
        return offered[name]
    known = [known for _, known in rows.catalog.prices]
    if name not in known:
        fix = suggest(name, offered or known, "give USD for a GPU-hour, such as 4.00")
        raise InputError(f"--price {quote(price)} is not a number or a known price: {fix}")
    others = f", or {suggest('', offered)}" if offered else ""
    rows.note(
        f"{system} has no {name} price, so its dollars are blank: "
        f"give --price in USD for a GPU-hour{others}."
    )
    return Price(usd_per_gpu_hour=np.nan)
