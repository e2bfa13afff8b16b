"""``--save``: a period's failure rates as a system, and its job mix under the same name."""

import os

from rackcost.catalog.saving import locked, save_system
from rackcost.catalog.user.rows import table_files
from rackcost.cluster.history.columns import LEAST_FAILURES, Inputs, Mix, Rate
from rackcost.cluster.history.ledger import History
from rackcost.cluster.history.readers.clock import time_label
from rackcost.cluster.history.tables import job_mix
from rackcost.cluster.readers.job_mixes import with_mix
from rackcost.engine.hardware import Hardware
from rackcost.errors import InputError, listing
from rackcost.inputs.files.replacing import replacing
from rackcost.inputs.files.text_files import read_bytes
from rackcost.reliability.columns import Rates

_SAVED = (Rates.node_mtbf_days.name, Rates.repair_days.name, Rates.correlation.name)


def save(history: History) -> None:
    scenario, row, period = history.scenario, history.scenario.row(), history.period
    folder, name = row[Inputs.save], row[Inputs.name]
    if period.node_gpus != row[Hardware.gpus_per_node]:
        raise InputError(
            f"the runs hold {period.node_gpus:.0f} GPUs a node, so the rates are not those of "
            f"{row[Hardware.system]}: give --system"
        )
    source = (
        f"history on {os.path.basename(period.source.name)}, "
        f"{time_label(period.window.since)} to {time_label(period.window.until)}"
    )
    rates = [history.rates.row(at) for at in range(history.rates.size)]
    fitted = {r[Rate.rate]: r for r in rates if r[Rate.rate] in _SAVED and r.has(Rate.estimate)}
    with locked(folder):
        _with_job_mix(history, folder, name, source)  # a refusal must come before any writing
    if fitted:
        values = {rate: each[Rate.estimate] for rate, each in fitted.items()}
        ranges = (each.format("{rate} {low:.3g} to {high:.3g}") for each in fitted.values())
        about = f"{source}: {rates[0][Rate.observations]:.0f} failures, {', '.join(ranges)}"
        path = save_system(folder, name, row[Hardware.system], values, about, scenario.catalog)
        scenario.note(f"Saved {listing(fitted)} in {path}: use --data {folder} --system {name}.")
        scenario.note(
            f"The nodes were taken to be {row[Hardware.system]}: if they are not, give --system.",
            ~scenario.given(Hardware.system),
        )
    else:
        scenario.note(
            f"No rate and no system was saved: a fit takes {LEAST_FAILURES} failures, and "
            f"{rates[0][Rate.observations]:.0f} is too few. Capture a longer period."
        )
    with locked(folder):
        path, new = _with_job_mix(history, folder, name, source)
        with replacing(path) as unfinished, open(unfinished, "wb") as file:
            file.write(new)
    scenario.note(f"Saved the job mix in {path}: use --data {folder} --job-mix {name}.")


def _with_job_mix(history: History, folder: str, name: str, source: str) -> tuple[str, bytes]:
    mix, old = job_mix(history), table_files(folder).get("job_mix")
    if not mix.size:
        raise InputError("no run of the period held a GPU, so there is nothing to save")
    path = old or os.path.join(folder, "job_mix.csv")
    if not path.lower().endswith((".csv", ".tsv")):
        raise InputError(f"cannot add rows to {path}: save it as CSV, or choose another folder")
    shares = dict(zip(mix[Mix.nodes].tolist(), mix[Mix.share_of_gpu_time].tolist(), strict=True))
    return path, with_mix(read_bytes(old) if old else b"", path, name, shares, source)
