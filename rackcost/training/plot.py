"""Where the step's time goes, as a stacked bar for each row."""

from __future__ import annotations

from typing import Any

import numpy as np

from rackcost.engine.calculator import Result
from rackcost.engine.rows import Row
from rackcost.errors import InputError
from rackcost.output.figure import COLOURS
from rackcost.output.pages import varying
from rackcost.output.terminal import duration, percent, usd
from rackcost.training.columns import OPTIONS, StepTime
from rackcost.training.report import PARTS, job_title, part_titles

_MOST_BARS = 40
_COLOURS = dict(zip(PARTS, (COLOURS[at] for at in (0, 3, 4, 1, 5, 2, 6)), strict=True))


def draw(result: Result[None], figure: Any) -> None:
    rows = result.rows
    if rows.size > _MOST_BARS:
        raise InputError(
            f"--plot draws at most {_MOST_BARS} bars, not {rows.size:,}: shorten the lists"
        )
    swept = [option.name for option in varying(rows, OPTIONS)] or ["placement"]
    names = [
        f"{{{name}}}" if name in ("placement", "model", "system") else f"{name} {{{name}}}"
        for name in swept[:4]
    ]
    first, places = rows.row(), np.arange(rows.size)
    figure.set_size_inches(8.5, 1.9 + 0.42 * rows.size)
    axes, left = figure.subplots(), np.zeros(rows.size)
    for part, title in part_titles(first).items():
        if rows[part].any():
            axes.barh(places, rows[part], 0.62, left=left, label=title, color=_COLOURS[part])
            left = left + rows[part]
    offset = {"xytext": (6, 0), "textcoords": "offset points"}
    for place, end in enumerate(left):
        axes.annotate(_caption(rows.row(place)), (end, place), va="center", fontsize=9, **offset)
    one_job = not {"model", "system", "gpus"} & set(swept)
    axes.set(xlim=(0, left.max() * 1.5), xlabel="step time, s")
    axes.set_title(f"{job_title(first)}: where a step goes" if one_job else "Where a step goes")
    axes.set_yticks(places, rows.sentences(", ".join(names)).tolist())
    axes.invert_yaxis()
    axes.grid(axis="x")
    figure.legend(loc="outside lower center", ncols=4, fontsize=9)


def _caption(row: Row) -> str:
    words = [duration(row[StepTime.step_time_s])]
    if round(row[StepTime.throughput_loss], 3) > 0:
        words.append(f"{percent(row[StepTime.throughput_loss], 0)} lost")
        if row.has(StepTime.job_usd_per_day):
            words.append(f"{usd(row[StepTime.placement_tax_usd_per_day])} a day")
    return ", ".join(words + ["does not fit"] * (row[StepTime.fits] == 0))
