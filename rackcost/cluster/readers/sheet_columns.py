"""The columns of a table of nodes or jobs: which header gives what, and the cells' values."""

import math
import re
from collections.abc import Iterable
from typing import Any

import numpy as np

from rackcost.cluster.readers.jobs import clock_s
from rackcost.errors import InputError, quote
from rackcost.formulas.arrays import SECONDS_PER_HOUR, SECONDS_PER_MINUTE
from rackcost.inputs.options import Option
from rackcost.inputs.quantities import parse_quantity, plain
from rackcost.inputs.sheets.cells import cell_place, parse_column
from rackcost.inputs.sheets.header_names import Vocabulary, column_name, header_suffix, squashed
from rackcost.inputs.sheets.misspellings import meant_option
from rackcost.inputs.sheets.sheet import Sheet

_HEADERS = {  # for each field, the headers that give it, the surest first
    "node": "nodelist nodelist_reason node node_name hostnames hostname host hosts nodes name",
    "count": "nodes",
    "rack": "rack rack_id rack_name block domain clique gpu_clique nvlink_domain ultraserver_id",
    "id": "job_id job jobs",
    "state": "statecomplete state node_state st status",
    "job_state": "job_state",
    "name": "job_name name",
    "partition": "partition queue",
    "user": "user user_name",
    "elapsed_s": "elapsed_s elapsed elapsed_time time_used runtime time",
    "time_limit_s": "time_limit_s time_limit time_limi",
    "checkpoint_age_s": "checkpoint_age_s checkpoint_age",
    "interval_s": "interval_s interval checkpoint_interval_s checkpoint_interval",
    "restart_s": "restart_s restart restart_time",
    "checkpoints": "checkpoints checkpointed",
    "protected": "protected protect",
    "preemptible": "preemptible preemptable",
    "requeue": "requeue",
    "batch_flag": "batch_flag",
    "reservation": "reservation",
    "exclusive": "exclusive",
}
KNOWN_HEADERS = frozenset(" ".join(_HEADERS.values()).split())
TIMES = ("elapsed_s", "time_limit_s", "checkpoint_age_s", "interval_s", "restart_s")
JOB_DETAILS = ("partition", "user", *TIMES, "checkpoints", "protected", "preemptible", "requeue")

_OWN_PREFIX = "run_"  # as in a sheet of scenarios
_ON_STOPPING = re.compile(
    r"pre_?empt|protect|evict|interrupt|kill|requeu|exempt|critical|pinned|^(keep|locked)$"
    r"|(stopp|move?|restart|resum)able|(can|may|not|never|to)_(stop|move|touch)"
)
_NOTHING = ("", "-", "<none>", "none", "n/a", "(null)")
_NEVER = {"interval_s": 0.0, "checkpoint_age_s": math.inf}
_WHOLE_WITH_POINT = re.compile(r"([0-9]+)\.0")  # how pandas saves job ids beside blank cells


class Table:
    """A sheet's columns under the names of the fields that they give."""

    def __init__(self, sheet: Sheet, printed: bool, rack_label: str) -> None:
        self.sheet, self.printed = sheet, printed
        # kubectl heads a label's column with the part after the slash.
        label = {squashed(rack_label), squashed(rack_label.rpartition("/")[2])} - {""}
        labelled = [at for at, header in enumerate(sheet.headers) if squashed(header) in label]
        self.positions = {"rack": labelled[0]} if labelled else {}
        known = Vocabulary(KNOWN_HEADERS)
        names = [known.find(header)[0] for header in sheet.headers]
        for field, headers in _HEADERS.items():
            for header in headers.split():
                places = [at for at, name in enumerate(names) if name == header]
                if places and field not in self.positions and places[0] not in self._used:
                    if len(places) > 1 and not printed:
                        raise InputError(f"{sheet.name} has two columns {header}: keep one")
                    self.positions[field] = places[0]  # %all prints some columns twice
        unit = "line" if printed else "row"
        self.wheres = [f"{sheet.name}, {unit} {number}" for number in sheet.row_numbers.tolist()]

    @property
    def _used(self) -> set[int]:
        return set(self.positions.values())

    @property
    def unused(self) -> list[str]:
        """The headers of a user's sheet that give no field."""
        headers = () if self.printed else self.sheet.headers
        return [header for at, header in enumerate(headers) if at not in self._used]

    def misspelt(self, fields: Iterable[str]) -> str:
        """A message, if an unused header was probably meant for one of these fields."""
        lacking = [
            Option("text", name=first, aliases=tuple(others))
            for first, *others in (_HEADERS[f].split() for f in fields if f not in self.positions)
        ]
        for header in self.unused:
            is_start = column_name(header) == "start"  # no slip for restart
            if not is_start and (meant := meant_option(header, lacking)):
                return self._unread(header, f"looks like a misspelling of {meant}: correct it")
        return ""

    def unread_protection(self) -> str:
        """A message, if an unused column may say which jobs must not be stopped."""
        for header in self.unused:
            name = column_name(header)
            if _ON_STOPPING.search(name) and not name.startswith(_OWN_PREFIX):
                fix = "call it protected (yes for jobs that stay) or preemptible (no for those)"
                return self._unread(header, f"may say which jobs must stay: {fix}")
        return ""

    def _unread(self, header: str, why: str) -> str:
        own = _OWN_PREFIX + column_name(header)
        return f"{self.sheet.name}: column {quote(header)} {why}, or call it {own} to leave it out"

    def texts(self, field: str) -> list[str]:
        if field not in self.positions:
            return [""] * len(self.wheres)
        return [_text(cell) for cell in self.sheet.columns[self.positions[field]].tolist()]

    def numbers(self, option: Option) -> list[float]:
        """A column of times or switches. Times may also be in Slurm's forms, or "never"."""
        if option.name not in self.positions:
            return [math.nan] * len(self.wheres)
        position = self.positions[option.name]
        option = option.replace(aliases=tuple(_HEADERS[option.name].split()))
        parsed, problems = parse_column(option, self.sheet, position)
        header = self.sheet.headers[position]
        unit_s = parse_quantity(f"1 {header_suffix(option, header)}", "seconds")
        values: list[float] = np.asarray(parsed, float).tolist()
        for row, text in enumerate(self.texts(option.name)):
            special = _NEVER.get(option.name) if text.lower() == "never" else clock_s(text or "n/a")
            if special is None and row in problems:
                raise InputError(problems[row])
            if special and text.count(":") == 1 and unit_s > SECONDS_PER_MINUTE:
                if unit_s != SECONDS_PER_HOUR:
                    where = cell_place(self.sheet, row, header)
                    raise InputError(f"{where}: {quote(text)} has no clear unit: write it like 2h")
                special *= SECONDS_PER_MINUTE  # under a header in hours, 2:30 is not Slurm's M:SS
            values[row] = values[row] if special is None else special
        return values


def _text(cell: Any) -> str:
    text = "" if cell is None or cell != cell else plain(cell).strip()
    if whole := _WHOLE_WITH_POINT.fullmatch(text):
        return whole[1]
    return "" if text.lower() in _NOTHING else text
