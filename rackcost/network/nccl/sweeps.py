"""What a log says of one run of nccl-tests or rccl-tests, whether it came as text or JSON."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

from rackcost.formulas.arrays import GIGA, MICRO

MOST_ROWS = 100_000  # a sweep has about 30
LONGEST_LINE = 1000  # a row or a header is under 300 characters; the rest is not read
LARGEST = 1e15
LEGIBLE_GB_S = 0.1  # from here on, two decimals give the time within 5%

_TIME_TOLERANCE = 0.06  # a long time is printed with two digits, as in 1.7e+07
_SHORTEST_US = 1e-3
_VALUE_BYTES = {"double": 8, "float": 4, "half": 2, "bfloat16": 2} | {
    f"{sign}int{bits}": bits // 8 for sign in ("", "u") for bits in (8, 32, 64)
}


def rounding_gb_s(rate_gb_s: float) -> float:
    """How far off a printed bandwidth may be: it is fitted to six characters.

    >>> rounding_gb_s(999.99), rounding_gb_s(1059.4), rounding_gb_s(10594)
    (0.0051, 0.051, 0.51)
    """
    return 0.0051 if rate_gb_s < 1000 else 0.051 if rate_gb_s < 10_000 else 0.51


def shards_of(size_bytes: int, count: int, value_type: str) -> int:
    count_bytes = count * _VALUE_BYTES.get(value_type, 1)
    return size_bytes // count_bytes if count_bytes else 0


class Row(NamedTuple):
    """The out-of-place half of one row."""

    size_bytes: float
    time_s: float
    algbw_gb_s: float
    busbw_gb_s: float
    shards: int = 0  # size over the bytes of `count`: 1, or the ranks; 0 if not known
    redop: str = ""
    rooted: bool = False
    checked: tuple[bool, bool] = (False, False)  # the results out of place, and in place


@dataclass
class Sweep:
    """What the lines of one run say."""

    line: int
    name: str = ""  # of the test
    ranks: int = 0  # stated outright
    gpus_per_node: int = 0  # likewise
    ranks_on: dict[str, set[int]] = field(default_factory=dict)  # by host
    chip: str = ""
    columns: str = ""  # the line that names them
    split: bool = False
    wrong_results: bool = False
    rows: list[Row] = field(default_factory=list)
    damaged_lines: list[int] = field(default_factory=list)
    cpu_time: bool = False  # -C 1: the time is the host's, and only the bandwidths are the GPUs'
    untimed_rows: int = 0  # those whose bandwidth then has too few digits to give a time
    early_rows: int = 0  # damaged ones whose time is too short for their bandwidth

    def row_count(self) -> int:
        return len(self.rows) + len(self.damaged_lines) + self.untimed_rows

    def add_rank(self, rank: int, group: int, host: str, chip: str) -> None:
        self.ranks_on.setdefault(host, set()).add(rank)
        self.chip = self.chip or chip.strip()
        self.split |= group != 0

    def add(self, row: Row | None, line: int) -> None:
        """Keep a row whose time agrees with its bandwidth."""
        if row and self.cpu_time:
            if row.algbw_gb_s < LEGIBLE_GB_S:
                self.untimed_rows += 1
                return
            row = row._replace(time_s=row.size_bytes / (row.algbw_gb_s * GIGA))
        if row and _SHORTEST_US <= row.time_s / MICRO < LARGEST:
            algbw_gb_s = row.size_bytes / row.time_s / GIGA
            slack_gb_s = rounding_gb_s(row.algbw_gb_s) + _TIME_TOLERANCE * algbw_gb_s
            if abs(algbw_gb_s - row.algbw_gb_s) <= slack_gb_s:
                self.rows.append(row)
                return
            self.early_rows += algbw_gb_s > row.algbw_gb_s
        self.damaged_lines.append(line)
