"""A change of inputs, in the flags or keys of the framework that has to make it."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import groupby
from math import ceil
from shlex import quote

from rackcost.diagnosis.readers.settings import BRIDGE, MEGATRON, NEMO, TORCHTITAN
from rackcost.engine.rows import Row
from rackcost.inputs.options import Option
from rackcost.inputs.quantities import plain
from rackcost.training.columns import Parallel, StepTime, Switches, Training

_Keys = dict[str, float | str | bool | None]

_MEGATRON_KEYS: dict[Option, str] = {
    Parallel.tp: "tensor_model_parallel_size",
    Parallel.cp: "context_parallel_size",
    Parallel.pp: "pipeline_model_parallel_size",
    Parallel.ep: "expert_model_parallel_size",
    Parallel.etp: "expert_tensor_parallel_size",
    Parallel.micro_batch: "micro_batch_size",
}
_TORCHTITAN_KEYS: dict[Option, str] = {
    Parallel.tp: "tensor_parallel_degree",
    Parallel.cp: "context_parallel_degree",
    Parallel.pp: "pipeline_parallel_degree",
    Parallel.ep: "expert_parallel_degree",
    Parallel.etp: "expert_tensor_parallel_degree",
}
_OVERLAP_KEYS: dict[str, dict[str, _Keys]] = {
    "tp": {NEMO: {"ub_tp_comm_overlap": True}, MEGATRON: {"tp_comm_overlap": True}},
    "dp": {
        NEMO: {"optim.overlap_grad_sync": True, "optim.overlap_param_sync": True},
        MEGATRON: {"overlap_grad_reduce": True, "overlap_param_gather": True},
    },
}
_EP_OVERLAP_KEYS = ("overlap_moe_expert_parallel_comm", "delay_wgrad_compute")
_BRIDGE_SECTIONS = {
    "micro_batch_size": "train",
    "use_distributed_optimizer": "optimizer",
    **dict.fromkeys(
        (
            *("tp_comm_overlap", "overlap_grad_reduce", "overlap_param_gather"),
            *_EP_OVERLAP_KEYS,
        ),
        "comm_overlap",
    ),
}
# What the other frameworks have no one setting for.
MEGATRON_ONLY = (
    Switches.ep_overlap,
    Switches.cuda_graphs,
    Switches.sequence_parallel,
    Parallel.dp_mode,
)


def spelt(
    framework: str, changed: Sequence[Option], new: Row, layers: float, stage_keys: Sequence[str]
) -> str:
    """``changed`` as they are in ``new``. ``stage_keys`` deal out the run's layers today."""
    if framework == TORCHTITAN:
        return _words(framework, _torchtitan(changed, new, new[StepTime.dp]))
    restaged = {Parallel.pp, Parallel.vpp} & set(changed)
    keys: _Keys = {}
    for option in changed:
        keys |= _megatron(framework, option, new) if option != Parallel.vpp else {}
    if not restaged:
        return _words(framework, keys)
    keys |= dict.fromkeys(stage_keys)
    pp, vpp = int(new[Parallel.pp]), int(new[Parallel.vpp])
    is_even = layers % (pp * vpp) == 0
    if framework != MEGATRON:
        keys["virtual_pipeline_model_parallel_size"] = vpp if vpp > 1 else None
    elif is_even and vpp > 1:  # a layout implies the chunks
        keys["num_virtual_stages_per_pipeline_rank"] = vpp
    if is_even:
        return _words(framework, keys)
    if framework == NEMO:
        return f"{_words(framework, keys)} (spread {layers:.0f} layers over {pp * vpp} chunks)"
    layout = pipeline_layout(int(layers), pp, vpp, int(new[Training.mtp_layers]))
    # Hydra wants quotes of its own inside the shell's.
    keys["pipeline_model_parallel_layout"] = quote(f'"{layout}"' if framework == BRIDGE else layout)
    return _words(framework, keys)


def pipeline_layout(layers: int, pp: int, vpp: int, mtp_layers: int) -> str:
    """In Megatron's notation, as the step is priced: the last stage has what the others leave.

    >>> pipeline_layout(94, 8, 6, 0), pipeline_layout(61, 4, 1, 1)
    ('E,(tt|)*39,t|,(tt|)*7,tL', 'E,(t*16|)*3,t*13mL')
    """
    most = ceil(layers / pp)
    stages = [min(most, max(layers - stage * most, 0)) for stage in range(pp)]
    sizes = [ceil((stage - chunk) / vpp) for chunk in range(vpp) for stage in stages]
    *chunks, last = ("t" * size if size < 3 else f"t*{size}" for size in sizes)
    runs = ((chunk, len(list(same))) for chunk, same in groupby(chunks))
    parts = [f"({chunk}|)*{times}" if times > 1 else f"{chunk}|" for chunk, times in runs]
    return ",".join(["E", *parts, f"{last}{'m' * mtp_layers}L"])


def overlap_spelt(framework: str, group: str, shards_optimizer: bool) -> str:
    keys = list(_OVERLAP_KEYS[group][NEMO if framework == NEMO else MEGATRON].items())
    return _words(framework, dict(keys if shards_optimizer else keys[:1]))


def _megatron(framework: str, option: Option, new: Row) -> _Keys:
    value = new[option]
    if option in (Parallel.recompute, Parallel.recompute_layers):
        prefix = "activations_checkpoint" if framework == NEMO else "recompute"
        level = new[Parallel.recompute]
        layers = (
            ceil(new[Parallel.recompute_layers] / new[Parallel.vpp]) if level == "full" else None
        )
        return {
            f"{prefix}_granularity": None if level == "none" else level,
            f"{prefix}_method": "block" if layers else None,
            f"{prefix}_num_layers": layers,
        }
    if option == Switches.dispatcher:
        flex: _Keys = {"moe_token_dispatcher_type": "flex", "moe_flex_dispatcher_backend": value}
        return {"moe_token_dispatcher_type": value} if value == "alltoall" else flex
    if option == Parallel.dp_mode:
        shards: _Keys = {"use_distributed_optimizer": True}
        return {"optim.name": "mcore_distributed_optim"} if framework == NEMO else shards
    switches: dict[Option, _Keys] = {
        Switches.ep_overlap: dict.fromkeys(_EP_OVERLAP_KEYS, bool(value) or None),
        Switches.cuda_graphs: {"cuda_graph_impl": "transformer_engine"},
        Switches.sequence_parallel: {"sequence_parallel": True},
    }
    return switches.get(option) or {_MEGATRON_KEYS[option]: value}


def _torchtitan(changed: Sequence[Option], new: Row, dp: float) -> _Keys:
    """Its local batch is a replica's whole share in a pipeline, and else one micro-batch."""
    keys: _Keys = {
        f"parallelism.{_TORCHTITAN_KEYS[o]}": new[o] for o in changed if o in _TORCHTITAN_KEYS
    }
    if {Parallel.tp, Parallel.cp, Parallel.pp} & set(changed):
        keys["parallelism.data_parallel_shard_degree"] = -1
    if {Parallel.tp, Parallel.cp, Parallel.pp, Parallel.micro_batch} & set(changed):
        batch, is_piped = new[Training.global_batch], new[Parallel.pp] > 1
        keys["training.local_batch_size"] = batch / dp if is_piped else new[Parallel.micro_batch]
        keys["training.global_batch_size"] = batch
        if is_piped:
            keys["parallelism.pipeline_parallel_microbatch_size"] = new[Parallel.micro_batch]
    if Parallel.vpp in changed and new[Parallel.pp] > 1:
        schedule = "Interleaved1F1B" if new[Parallel.vpp] > 1 else "1F1B"
        keys["parallelism.pipeline_parallel_schedule"] = schedule
    if Parallel.recompute in changed:
        keys["activation_checkpoint.mode"] = new[Parallel.recompute]
    if Switches.dispatcher in changed:
        backend = new[Switches.dispatcher].replace("alltoall", "standard")
        keys["parallelism.expert_parallel_comm_backend"] = backend
    return keys


def _words(framework: str, keys: _Keys) -> str:
    """
    >>> keys = {"micro_batch_size": 2.0, "sequence_parallel": True, "recompute_method": None}
    >>> _words(MEGATRON, keys)
    '--micro-batch-size 2 --sequence-parallel (drop --recompute-method)'
    >>> _words(BRIDGE, keys)
    'train.micro_batch_size=2 model.sequence_parallel=true model.recompute_method=null'
    """
    shown = {
        key: "null" if value is None else "true" if value is True else plain(value)
        for key, value in keys.items()
    }
    if framework == TORCHTITAN:
        return " ".join(f"--{key}={value}" for key, value in shown.items())
    if framework != MEGATRON:
        sections = _BRIDGE_SECTIONS if framework == BRIDGE else {}
        return " ".join(f"{sections.get(key, 'model')}.{key}={text}" for key, text in shown.items())
    flags = {"--" + key.replace("_", "-"): text for key, text in shown.items()}
    given = " ".join(
        f"{f} {text}".removesuffix(" true") for f, text in flags.items() if text != "null"
    )
    dropped = " ".join(flag for flag, text in flags.items() if text == "null")
    return f"{given} (drop {dropped})" if given and dropped else given or f"drop {dropped}"
