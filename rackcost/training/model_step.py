"""The step of a language model: layout, memory, and the time packed and as placed."""

from __future__ import annotations

from itertools import product

import numpy as np

from rackcost.engine.hardware import MOST_GPUS
from rackcost.engine.models import shape_of, with_model
from rackcost.engine.rows import Rows
from rackcost.formulas import layout as grid
from rackcost.formulas.arrays import GIB, TERA, Bools, Floats, put, take
from rackcost.formulas.layout import DEGREES, Layout
from rackcost.formulas.step import Step, anchored, model_flops
from rackcost.inputs.labels import Labels
from rackcost.network.fabric import fabric_of
from rackcost.network.placements import PACKED, spine_slowdown
from rackcost.training import bands
from rackcost.training.columns import RECOMPUTE_LEVELS
from rackcost.training.placed import Laid, Placed, lay_out, packed
from rackcost.training.search import is_open, least_recompute, search, settled
from rackcost.training.setup import Setup, check_layout, given_layout, setup_of, with_job
from rackcost.training.tax import off_nvlink, set_tax

_MOST_DOUBLINGS = 14
_SUSPECT_ANCHOR_RATIO = 3.0  # tuning explains a factor of two; more is usually a wrong input


def model_step(rows: Rows) -> Rows:
    rows = with_layout(rows)
    rows.note(
        "--recompute-layers counts only with --recompute full.",
        ~rows.blank("recompute_layers") & ~rows.labels("recompute").isin("full", ""),
    )
    setup = setup_of(rows)
    layout, needed_bytes = least_recompute(setup, given_layout(rows))
    laid = lay_out(setup, layout)
    best, fullest_nodes = packed(laid)
    placed = _as_placed(rows, laid, best)
    reference = _faster(_faster(best.step, _retuned_packed(rows, best.step)), placed.step)
    step = _from_anchor(rows, reference, placed.step)
    step_s, shortfall_bytes = step.total_s, np.maximum(needed_bytes - setup.hbm_bytes, 0)
    rows.fill(recompute=Labels(layout.recompute.astype(np.intp), RECOMPUTE_LEVELS)).set(
        **step._asdict(),
        recompute_layers=layout.recompute_layers,
        dp=grid.data_parallel(setup.job, layout),
        packed_nodes_per_domain=fullest_nodes,
        off_nvlink=off_nvlink(
            {n: getattr(placed.spans, n) for n in ("tp", "etp", "cp", "ep", "pp", "dp")}
        ),
        tokens_per_s_per_gpu=rows["seq_len"] * rows["global_batch"] / (step_s * rows["gpus"]),
        mfu=model_flops(setup.job) / (step_s * rows["gpus"] * rows["peak_tflops"] * TERA),
        memory_gib=needed_bytes / GIB,
        hbm_gib=setup.hbm_bytes / GIB,
        fits=shortfall_bytes == 0,
        memory_shortfall_gib=shortfall_bytes / GIB,
    )
    rows.set(gpus_to_fit=_gpus_to_fit(rows))
    set_tax(
        rows, step, np.where(rows.given("packed_step_s"), rows["packed_step_s"], reference.total_s)
    )
    _note_oddities(rows, setup, layout)
    return _with_bands(rows, placed)


def with_layout(rows: Rows) -> Rows:
    """Check the job, and fill in its layout. Recompute follows from the rest, and is left."""
    rows = check_layout(with_job(with_model(rows)))
    unused = (shape_of(rows).experts == 0) & (rows["etp"] > 1)
    if unused.any():
        rows.set(etp=np.where(unused, 1.0, rows["etp"])).note(
            "A dense model has no --etp; it is 1."
        )
    setup, given = setup_of(rows), given_layout(rows)
    open_layout = settled(setup, given)
    left_out = {name: np.isnan(getattr(open_layout, name)) for name in (*DEGREES, "recompute")}
    rows.fill(searched=Labels.of_flags(left_out))
    retuned = rows["retune"] == 1
    placements = Labels.repeat(PACKED, rows.size).where(retuned, rows.labels("placement"))
    if retuned.any():
        setup = setup._replace(fabric=fabric_of(rows, spine_slowdown(rows, placements)))
    layout = search(setup, given, placements)
    rows.fill(**{name: getattr(layout, name) for name in DEGREES})
    return rows.refuse(
        is_open(layout),
        "no layout of {gpus} GPUs gives each replica a micro-batch out of --global-batch "
        "{global_batch}: raise the batch, or use a GPU count with more divisors",
    )


def _as_placed(rows: Rows, laid: Laid, best: Placed) -> Placed:
    elsewhere = np.flatnonzero(~rows.labels("placement").isin(PACKED))
    if not len(elsewhere):
        return best
    fabric = take(fabric_of(rows, spine_slowdown(rows)), elsewhere)
    return put(
        best, elsewhere, take(laid, elsewhere).under(rows.labels("placement")[elsewhere], fabric)
    )


def _faster(one: Step, other: Step) -> Step:
    wins = np.flatnonzero(other.total_s < one.total_s) if other is not one else np.zeros(0, np.intp)
    return put(one, wins, take(other, wins)) if len(wins) else one


def _was_searched(rows: Rows, name: str) -> Bools:
    """Where the search chose this layout option, now or in the run that is fed back."""
    searched, word = rows.labels("searched"), name.removesuffix("_layers")
    return searched.isin(*(text for text in searched.values if word in str(text).split()))


def without_searched(rows: Rows) -> Rows:
    """Blank, in place, the layout options that a search chose."""
    degrees = [name for name in Layout._fields if name != "recompute"]
    rows.set(**{name: np.where(_was_searched(rows, name), np.nan, rows[name]) for name in degrees})
    return rows.set(recompute=rows.labels("recompute").where(_was_searched(rows, "recompute"), ""))


def _retuned_packed(rows: Rows, own_layout: Step) -> Step:
    """With --retune, a placement is compared with packed at packed's own best layout."""
    index = np.flatnonzero((rows["retune"] == 1) & ~rows.labels("placement").isin(PACKED))
    if not len(index):
        return own_layout
    some = rows.take(index)
    setup = setup_of(some)
    layout = search(setup, given_layout(without_searched(some)), Labels.repeat(PACKED, some.size))
    return put(own_layout, index, packed(lay_out(setup, least_recompute(setup, layout)[0]))[0].step)


def _from_anchor(rows: Rows, reference: Step, placed: Step) -> Step:
    index = np.flatnonzero(rows.given("packed_step_s"))
    if not len(index):
        return placed
    measured_s, predicted = rows["packed_step_s"][index], take(reference, index)
    rows.note(
        f"--packed-step-s is over {_SUSPECT_ANCHOR_RATIO:.0f} times off the predicted step: "
        "check that the batch, precision and layout are those of your run.",
        np.abs(np.log(measured_s / predicted.total_s)) > np.log(_SUSPECT_ANCHOR_RATIO),
    )
    return put(placed, index, anchored(predicted, take(placed, index), measured_s))


def _gpus_to_fit(rows: Rows) -> Floats:
    """Where the search found nothing that fits: the first power of two, or doubling of the GPUs,
    at which it does."""
    enough = np.full(rows.size, np.nan)
    may_spread = np.any([_was_searched(rows, name) for name in ("tp", "pp", "ep")], axis=0)
    short = np.flatnonzero((rows["fits"] == 0) & may_spread)
    for doublings, is_round in product(range(1, _MOST_DOUBLINGS + 1), (True, False)):
        short = short[rows["gpus"][short] * 2**doublings <= MOST_GPUS]
        if not len(short):
            break
        doubled = rows["gpus"][short] * 2**doublings
        gpus = np.exp2(np.floor(np.log2(doubled))) if is_round else doubled
        new = (gpus < doubled) | (not is_round)
        if new.any():
            larger = rows.take(short[new]).set(gpus=gpus[new])
            setup = setup_of(larger)
            layout = search(setup, given_layout(without_searched(larger)), None)
            fits = ~is_open(layout) & (least_recompute(setup, layout)[1] <= setup.hbm_bytes)
            enough[short[new][fits]] = larger["gpus"][fits]
            short = short[np.isnan(enough[short])]
    return enough


def _note_oddities(rows: Rows, setup: Setup, layout: Layout) -> None:
    rows.note(
        "A layout does not fit in memory: its time stands, with fits false and the gap in "
        "memory_shortfall_gib.",
        rows["fits"] == 0,
    )
    rows.note(
        "The global batch does not divide evenly among the replicas; the fullest sets the step.",
        rows["global_batch"] % rows["dp"] != 0,
    )
    rows.note(
        "--ep does not divide the experts evenly; the fullest GPU sets the step.",
        setup.job.shape.experts % layout.ep != 0,
    )
    rows.note(
        "--vpp is more chunks than a stage has layers, or there is no pipeline: the extra chunks "
        "gain nothing.",
        layout.vpp > grid.chunks(setup.job, layout) + (layout.pp > 1),
    )


def _with_bands(rows: Rows, placed: Placed) -> Rows:
    """TP or EP outside NVLink has been measured only for EP between 8-GPU nodes."""
    spans, hardware = placed.spans, bands.beyond_measured_hardware(rows)
    cut = (spans.tp.domains > 1) | (spans.etp.domains > 1)
    cut |= (spans.ep.domains > 1) & (rows["nodes_per_domain"] > 1)
    cut |= (spine_slowdown(rows) > 1) & ~rows.labels("off_nvlink").isin("none")
    rows.note(
        "Extrapolated, so the band is wider: no published training run in the fit has this chip "
        f"or over {bands.MOST_MEASURED_GPUS:,} GPUs.",
        hardware,
    )
    rows.set(extrapolated=hardware | cut, extrapolated_links=cut)
    usual = bands.step_band(shape_of(rows).experts > 0)
    already_cut = cut & (rows["throughput_loss"] == 0)
    return bands.set_bands(
        rows, usual.widened(hardware | already_cut), bands.delay_band(usual).widened(hardware | cut)
    )
