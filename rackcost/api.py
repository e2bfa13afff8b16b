"""The Python API: each command as a function that returns the columns of ``--csv``.

Written by ``python scripts/write_api.py``; change the declarations, not this file.

A keyword takes a value, a list, or text as the flag takes it ("36h", "64..1024x2"), and lists
multiply. Notes are in ``frame.attrs["notes"]``. A row that cannot run has the reason in
``status``. ``InputError`` is raised if an option is bad or no row can run.
"""

from collections.abc import Iterable
from os import PathLike
from typing import Any, Never, SupportsFloat, TypeAlias

from pandas import DataFrame

from rackcost.catalog.tables import open_catalog
from rackcost.commands import COMMANDS
from rackcost.output.frames import answer_frame, as_sheet

Path: TypeAlias = str | PathLike[str]
Paths: TypeAlias = Path | Iterable[Path]
Numbers: TypeAlias = SupportsFloat | str | Iterable[SupportsFloat | str]
Names: TypeAlias = Path | SupportsFloat | Iterable[Path | SupportsFloat]
Switch: TypeAlias = bool | str | Iterable[bool]


def _answer(command: str, arguments: dict[str, Any]) -> DataFrame:
    """``unknown`` gets this far so that the error can suggest the keyword that was meant."""
    given = {**arguments.pop("unknown"), **arguments}
    options = {name: value for name, value in given.items() if value is not None}
    scenarios, data, table = (options.pop(name, None) for name in ("scenarios", "data", "table"))
    call = COMMANDS[command].call(options, as_sheet(scenarios), open_catalog(data))
    return answer_frame(call, scenarios, table)


def step_time(
    scenarios: DataFrame | Path | None = None,
    *,
    model: Names | None = None,
    system: Names | None = None,
    gpus: Numbers | None = None,
    placement: Names | None = None,
    precision: Names | None = None,
    seq_len: Numbers | None = None,
    global_batch: Numbers | None = None,
    mtp_layers: Numbers | None = None,
    imbalance: Numbers | None = None,
    stack: Names | None = None,
    tp: Numbers | None = None,
    cp: Numbers | None = None,
    pp: Numbers | None = None,
    ep: Numbers | None = None,
    etp: Numbers | None = None,
    vpp: Numbers | None = None,
    micro_batch: Numbers | None = None,
    recompute: Names | None = None,
    recompute_layers: Numbers | None = None,
    dp_mode: Names | None = None,
    rank_order: Names | None = None,
    retune: Switch | None = None,
    searched: Names | None = None,
    nic_gbps: Numbers | None = None,
    oversubscription: Numbers | None = None,
    packed_step_s: Numbers | None = None,
    price: Numbers | None = None,
    layers: Numbers | None = None,
    hidden: Numbers | None = None,
    heads: Numbers | None = None,
    kv_heads: Numbers | None = None,
    head_dim: Numbers | None = None,
    ffn: Numbers | None = None,
    gated: Numbers | None = None,
    vocab: Numbers | None = None,
    tied: Numbers | None = None,
    experts: Numbers | None = None,
    top_k: Numbers | None = None,
    expert_ffn: Numbers | None = None,
    shared_experts: Numbers | None = None,
    dense_layers: Numbers | None = None,
    q_lora_rank: Numbers | None = None,
    kv_lora_rank: Numbers | None = None,
    rope_head_dim: Numbers | None = None,
    sliding_window: Numbers | None = None,
    sliding_layers: Numbers | None = None,
    all_reduce_bytes: Numbers | None = None,
    all_reduce_gpus: Numbers | None = None,
    all_gather_bytes: Numbers | None = None,
    all_gather_gpus: Numbers | None = None,
    all_to_all_bytes: Numbers | None = None,
    all_to_all_gpus: Numbers | None = None,
    all_reduce_stride: Numbers | None = None,
    overlap: Numbers | None = None,
    sequence_parallel: Switch | None = None,
    flash_attention: Switch | None = None,
    grad_precision: Names | None = None,
    dispatcher: Names | None = None,
    ep_overlap: Switch | None = None,
    cuda_graphs: Switch | None = None,
    shard_gpus: Numbers | None = None,
    memory_margin: Numbers | None = None,
    filled_in: Names | None = None,
    segment: Names | None = None,
    table: str | None = None,
    data: Path | None = None,
    **unknown: Never,
) -> DataFrame:
    """The time and memory of a training step, and what a bad placement costs a day.

    Args:
        scenarios: A DataFrame or a sheet's path, with a scenario a row. A keyword wins over a cell.
        model: A name from `rackcost show models`, a Hugging Face config.json or its folder, or a
            hub id.
        system: The hardware, from `rackcost show systems`. Default: gb200-nvl72.
        gpus: The GPUs of one job, such as 256. Required.
        placement: Where the nodes land: packed (the fastest arrangement), in-order (racks filled
            one after another), scattered (a node a rack), N nodes in each rack, or a split such as
            18+14. Default: packed,in-order,scattered. Also segment.
        precision: The format of the matrix multiplies. One of bf16, fp8, mxfp8, nvfp4. Default:
            bf16.
        seq_len: Tokens in a sequence; 8k is 8,192. Default: the model's published recipe, or else
            4096.
        global_batch: Sequences in a step. Default: the model's published recipe, raised to one a
            GPU; or else 4 a GPU.
        mtp_layers: Multi-token prediction layers. Default: 0.
        imbalance: Tokens at the busiest GPU's experts over the mean, such as 1.3 for real routing.
            Default: 1.
        stack: The training software, from `rackcost show stacks`. Default: megatron-26.06.
        tp: Tensor parallelism. Default: the fastest that fits.
        cp: Context parallelism. Default: the fastest that fits.
        pp: Pipeline stages. Default: the fastest that fits.
        ep: Expert parallelism. Default: the fastest that fits.
        etp: Tensor parallelism inside each expert. Default: the fastest that fits.
        vpp: Interleaved chunks in each pipeline stage. Default: the fastest that fits.
        micro_batch: Sequences in a micro-batch. Default: the fastest that fits.
        recompute: Activations that are rebuilt in the backward pass. One of none, selective, full.
            Default: the least that fits, with the margin if the layout is searched.
        recompute_layers: With full recompute: the layers of each stage that have it. The others are
            selective. Default: all if recompute full is given, or else the fewest that fit.
        dp_mode: What data parallelism shards: nothing, the optimizer, or everything. One of ddp,
            zero1, fsdp. Default: zero1.
        rank_order: Parallel dimensions from the innermost, whose ranks are neighbours. Default: tp-
            cp-ep-dp-pp.
        retune: Search the layout again for each placement, rather than hold the packed one.
        searched: For output that is fed back: the layout options that the search had chosen. With
            retune, the packed step to compare with searches these again.
        nic_gbps: The network rate of one GPU, in gigabits a second and one direction, in place of
            the system's own. Default: the system's own NIC.
        oversubscription: How many times the spine is slower than the NICs. It slows all traffic
            between racks; with 8-GPU nodes, only that of a scattered job, since packed nodes share
            their leaf switches. Default: 1.
        packed_step_s: Your own measured step when packed. The other placements then start from it.
        price: USD for a GPU-hour, or a name from `rackcost show prices`. Default: reserved.
        layers: Transformer layers.
        hidden: Hidden size.
        heads: Attention heads.
        kv_heads: Key-value heads. Without a model: as many as heads.
        head_dim: Size of a head, less MLA's rope part. Without a model: hidden / heads.
        ffn: Width of a dense MLP. Without a model: 4 x hidden, or 8/3 x if gated.
        gated: 1 for a gated MLP (SwiGLU), 0 for a plain one. Without a model: 1.
        vocab: Vocabulary size. Without a model: 128256.
        tied: 1 if the output head shares the input embedding.
        experts: Routed experts in a MoE layer; 0 for a dense model.
        top_k: Routed experts that a token uses.
        expert_ffn: Width of one expert. If unknown: that of the dense MLP.
        shared_experts: Shared experts, in widths of a routed one.
        dense_layers: Layers of a MoE model that have a dense MLP.
        q_lora_rank: MLA's query rank; 0 for none.
        kv_lora_rank: MLA's key-value rank; 0 for GQA.
        rope_head_dim: MLA's rope dimension.
        sliding_window: Tokens in a sliding window; 0 for none.
        sliding_layers: Layers that use the window. If unknown: all.
        all_reduce_bytes: Bytes of all-reduce in a step: whole buffers, summed.
        all_reduce_gpus: GPUs in one all-reduce group. Default: the whole job.
        all_gather_bytes: Bytes of all-gather (or reduce-scatter) in a step: whole buffers, summed.
        all_gather_gpus: GPUs in one all-gather (or reduce-scatter) group. Default: the whole job.
        all_to_all_bytes: Bytes of all-to-all in a step: whole buffers, summed.
        all_to_all_gpus: GPUs in one all-to-all group. Default: the whole job.
        all_reduce_stride: Ranks between the members of an all-reduce group: the shard size in
            hybrid FSDP. Default: 1, as in the other groups.
        overlap: Share of the traffic that hides behind compute. Default: 0, all exposed.
        sequence_parallel: TP also splits the norms and the residual stream. Default: that of stack.
        flash_attention: Attention scores stay out of memory. Default: that of stack.
        grad_precision: The format in which gradients are summed and exchanged. One of fp32, bf16.
            Default: that of stack.
        dispatcher: What sends tokens to their experts: NCCL's all-to-all, DeepEP or HybridEP. One
            of alltoall, deepep, hybridep. Default: that of stack.
        ep_overlap: Expert traffic runs behind another micro-batch's compute. Unless given, it is
            off with full recompute or in a pipeline with vpp 1, where Megatron refuses it. Default:
            that of stack.
        cuda_graphs: CUDA graphs replay the launches, as far as the stack can. Default: that of
            stack.
        shard_gpus: The GPUs that share one copy of what dp_mode shards, as in hybrid FSDP (HSDP).
            Default: all of dp x cp.
        memory_margin: The share of a GPU's memory that a search leaves free. A layout with less
            gets a warning. Default: 0.05.
        filled_in: Written by rackcost: the inputs that it worked out. When the sheet is fed back,
            those are worked out again unless you edited them. Clear this cell to keep them all as
            they are.
        table: A second table in place of the answers. "conditions": For the row that loses most:
            the advice with any layout, and at another batch.
        data: A folder of your own tables.
    """
    return _answer("step-time", locals())


def serve(
    scenarios: DataFrame | Path | None = None,
    *,
    model: Names | None = None,
    layers: Numbers | None = None,
    hidden: Numbers | None = None,
    heads: Numbers | None = None,
    kv_heads: Numbers | None = None,
    head_dim: Numbers | None = None,
    ffn: Numbers | None = None,
    gated: Numbers | None = None,
    vocab: Numbers | None = None,
    tied: Numbers | None = None,
    experts: Numbers | None = None,
    top_k: Numbers | None = None,
    expert_ffn: Numbers | None = None,
    shared_experts: Numbers | None = None,
    dense_layers: Numbers | None = None,
    q_lora_rank: Numbers | None = None,
    kv_lora_rank: Numbers | None = None,
    rope_head_dim: Numbers | None = None,
    sliding_window: Numbers | None = None,
    sliding_layers: Numbers | None = None,
    system: Names | None = None,
    engine: Names | None = None,
    precision: Names | None = None,
    kv_precision: Names | None = None,
    input_len: Numbers | None = None,
    output_len: Numbers | None = None,
    mtp: Numbers | None = None,
    draft_acceptance: Numbers | None = None,
    memory_fraction: Numbers | None = None,
    prefix_hit: Numbers | None = None,
    pause_s: Numbers | None = None,
    prefill_variation: Numbers | None = None,
    routing: Names | None = None,
    concurrency: Numbers | None = None,
    min_tokens_per_s_per_user: Numbers | None = None,
    max_ttft_s: Numbers | None = None,
    max_ttft_p99_s: Numbers | None = None,
    mode: Names | None = None,
    tp: Numbers | None = None,
    attention_dp: Numbers | None = None,
    ep: Numbers | None = None,
    batch: Numbers | None = None,
    retune: Switch | None = None,
    nic_gbps: Numbers | None = None,
    oversubscription: Numbers | None = None,
    requests_per_s: Numbers | None = None,
    node_mtbf_days: Numbers | None = None,
    repair_days: Numbers | None = None,
    unavailability: Numbers | None = None,
    filled_in: Names | None = None,
    correlation: Numbers | None = None,
    price: Numbers | None = None,
    placement: Names | None = None,
    segment: Names | None = None,
    table: str | None = None,
    data: Path | None = None,
    **unknown: Never,
) -> DataFrame:
    """The GPUs and dollars that serving a model takes, at the speed that users need.

    Args:
        scenarios: A DataFrame or a sheet's path, with a scenario a row. A keyword wins over a cell.
        model: A name from `rackcost show models`, a Hugging Face config.json or its folder, or a
            hub id.
        layers: Transformer layers.
        hidden: Hidden size.
        heads: Attention heads.
        kv_heads: Key-value heads. Without a model: as many as heads.
        head_dim: Size of a head, less MLA's rope part. Without a model: hidden / heads.
        ffn: Width of a dense MLP. Without a model: 4 x hidden, or 8/3 x if gated.
        gated: 1 for a gated MLP (SwiGLU), 0 for a plain one. Without a model: 1.
        vocab: Vocabulary size. Without a model: 128256.
        tied: 1 if the output head shares the input embedding.
        experts: Routed experts in a MoE layer; 0 for a dense model.
        top_k: Routed experts that a token uses.
        expert_ffn: Width of one expert. If unknown: that of the dense MLP.
        shared_experts: Shared experts, in widths of a routed one.
        dense_layers: Layers of a MoE model that have a dense MLP.
        q_lora_rank: MLA's query rank; 0 for none.
        kv_lora_rank: MLA's key-value rank; 0 for GQA.
        rope_head_dim: MLA's rope dimension.
        sliding_window: Tokens in a sliding window; 0 for none.
        sliding_layers: Layers that use the window. If unknown: all.
        system: The hardware, from `rackcost show systems`. Default: gb200-nvl72.
        engine: The inference engine; other gets the constants pooled over all three. One of trtllm,
            vllm, sglang, other. Default: trtllm on NVIDIA's chips and sglang on AMD's, as in most
            published runs.
        precision: Format of the weights. Arithmetic is in 16 bits with int4, and on a chip that
            lacks the format. A 4-bit MoE model keeps its attention in 16 bits. One of bf16, fp8,
            fp4, int4. Default: the format of the model's checkpoint if it is quantised; else bf16.
        kv_precision: Format of the KV cache. One of bf16, fp8, fp4. Default: fp8 beside fp8 or fp4
            weights, as in most published runs; else bf16.
        input_len: Mean tokens in a prompt, with any cached prefix. Default: 1024.
        output_len: Mean tokens in an answer. Default: 1024.
        mtp: Draft tokens a step, from a one-layer drafter such as MTP or EAGLE; 0 for none.
            Default: 0.
        draft_acceptance: Chance that a draft is kept if those before it were. Without it:
            DeepSeek-R1's, fitted.
        memory_fraction: The engine's own setting. In vllm and other it is the share of a GPU for
            weights, activations, graphs and cache; in sglang for weights and cache; in trtllm it is
            the cache's share of what is free. Default: the engine's own: 0.9, or 0.88 in sglang.
        prefix_hit: Share of the input tokens that come from the prefix cache. They need no prefill,
            but are still held, read and sent. Default: 0.
        pause_s: Mean time that a conversation has to stay cached between its turns; 0 if all
            requests share one prefix. Default: 10.
        prefill_variation: Standard deviation of the prompts' prefill times over their mean: 0 for
            equal prompts. Default: 1.
        routing: Whether a prompt goes to any free prefill rank, or waits for the one that has its
            prefix. One of shared, sticky. Default: shared.
        concurrency: For a closed loop: the requests in flight for one replica. Those beyond batch
            wait.
        min_tokens_per_s_per_user: The speed that users need. Without it and batch, the answer is
            the whole frontier.
        max_ttft_s: Limit on the time to the first token. With requests_per_s it is on ttft_mean_s,
            the mean under load; without, on ttft_s, which has no queue.
        max_ttft_p99_s: Limit on its 99th percentile under load. It needs requests_per_s, and buys
            headroom.
        mode: Who reads the prompts: the replica itself, or prefill GPUs of its own. One of
            aggregated, disaggregated. Default: aggregated if batch is given; else the cheaper of
            the two.
        tp: GPUs that split the attention heads and the dense matrices. Default: searched, for the
            cheapest token within the targets.
        attention_dp: Attention ranks. A replica has tp x attention_dp GPUs. Default: searched, for
            the cheapest token within the targets.
        ep: Groups that share out the experts. The GPUs of a group split each expert. Default:
            searched, for the cheapest token within the targets.
        batch: Requests decoding at once in one replica. Default: searched, for the cheapest token
            within the targets.
        retune: Search layout and batch again for each placement, rather than hold the packed ones.
        nic_gbps: The network rate of one GPU, in gigabits a second and one direction, in place of
            the system's own. Default: the system's own NIC.
        oversubscription: How many times the spine is slower than the NICs. It slows all traffic
            between racks; with 8-GPU nodes, only that of a scattered job, since packed nodes share
            their leaf switches. Default: 1.
        requests_per_s: The demand to buy for. It gives racks and kilowatts, and the search then
            takes the lowest all-in price: the fewest racks.
        node_mtbf_days: Mean days between failures of one node of this system, or the name of a
            measured cluster (llama3, rsc1), which is scaled to this node. Default: the system's own
            if it was calibrated; else 490 days for 4 GPUs, scaled to the node. That figure is
            widely quoted but unsourced; Llama 3's run gives 528.
        repair_days: Mean days until a failed node is back. Use the mean: the median is far shorter.
            Default: from the unavailability if that is given, or the system's own; else 10 days,
            which gives the 2% of nodes down that is reported for NVL72.
        unavailability: Share of the time that a node is down. Any two of MTBF, repair time and this
            give the third. Default: repair / (MTBF + repair).
        filled_in: Written by rackcost: the inputs that it worked out. When the sheet is fed back,
            those are worked out again unless you edited them. Clear this cell to keep them all as
            they are.
        correlation: Correlation between any two nodes of the fleet being down, so that failures
            come in waves. One fleet's trace gives 0.0124. Default: the system's own if it was
            calibrated; else independent failures.
        price: USD for a GPU-hour, or a name from `rackcost show prices`. Default: reserved.
        placement: Where the nodes land: packed (the fastest arrangement), in-order (racks filled
            one after another), scattered (a node a rack), N nodes in each rack, or a split such as
            18+14. Default: packed,in-order,scattered. Also segment.
        table: A second table in place of the answers. "comparison": The systems side by side. A
            frontier is answered at a few round speeds. "better-buy": Replicas that cost less all-in
            than the chosen ones. "peak": Each system's largest lead in tokens a GPU over the last,
            and the speed that gives it. "frontier": The frontier that each scenario has without its
            speed and batch.
        data: A folder of your own tables.
    """
    return _answer("serve", locals())


def collective(
    scenarios: DataFrame | Path | None = None,
    *,
    system: Names | None = None,
    op: Names | None = None,
    gpus: Numbers | None = None,
    size: Numbers | None = None,
    tokens_per_gpu: Numbers | None = None,
    hidden: Numbers | None = None,
    dtype: Names | None = None,
    top_k: Numbers | None = None,
    reach: Numbers | None = None,
    low_latency: Switch | None = None,
    nic_gbps: Numbers | None = None,
    oversubscription: Numbers | None = None,
    gpus_per_domain: Numbers | None = None,
    placement: Names | None = None,
    timed_with: Names | None = None,
    segment: Names | None = None,
    data: Path | None = None,
    **unknown: Never,
) -> DataFrame:
    """Time and bandwidth of one collective, inside and across NVLink domains.

    Args:
        scenarios: A DataFrame or a sheet's path, with a scenario a row. A keyword wins over a cell.
        system: The hardware, from `rackcost show systems`. Default: gb200-nvl72.
        op: The collective: all-reduce, all-gather, reduce-scatter, all-to-all, send-recv, or a MoE
            layer's dispatch or combine. Default: all-reduce.
        gpus: The GPUs that take part. Required.
        size: The whole buffer, as in nccl-tests; for dispatch and combine, one GPU's tokens before
            they are copied. Default: 1 GiB, which is large enough to show the links and not the
            latency.
        tokens_per_gpu: The tokens that each GPU routes. Default: 4096, one sequence of
            DeepSeek-V3's training.
        hidden: The values in a token. Default: 7168, as in DeepSeek-V3.
        dtype: The format in which tokens travel. One of bf16, fp8, nvfp4. Default: fp8 for dispatch
            and bf16 for combine, as in DeepSeek-V3.
        top_k: The experts that a token goes to. Default: 8, as in DeepSeek-V3.
        reach: The share of the experts among which a token may choose: 0.5 for 4 groups of 8.
            Default: routing that is not limited to groups.
        low_latency: Use a decode kernel, which starts sooner but sends a copy for every expert.
            Default: a throughput kernel, as in training and prefill.
        nic_gbps: The network rate of one GPU, in gigabits a second and one direction, in place of
            the system's own. Default: the system's own NIC.
        oversubscription: How many times the spine is slower than the NICs. It slows all traffic
            between racks; with 8-GPU nodes, only that of a scattered job, since packed nodes share
            their leaf switches. Default: 1.
        gpus_per_domain: The group's GPUs in each NVLink domain, in place of a placement; the last
            domain has the rest. It may be part of a node.
        placement: Where the nodes land: packed (the fastest arrangement), in-order (racks filled
            one after another), scattered (a node a rack), N nodes in each rack, or a split such as
            18+14. Also segment.
        timed_with: How a call is timed: on the GPUs, as nccl-tests does, or one at a time through
            PyTorch, where the host's own work sets a floor. One of nccl-tests, pytorch. Default:
            nccl-tests.
        data: A folder of your own tables.
    """
    return _answer("collective", locals())


def failures(
    scenarios: DataFrame | Path | None = None,
    *,
    system: Names | None = None,
    nodes: Numbers | None = None,
    gpus: Numbers | None = None,
    racks: Numbers | None = None,
    node_mtbf_days: Numbers | None = None,
    soft_mtbf_days: Numbers | None = None,
    window_days: Numbers | None = None,
    filled_in: Names | None = None,
    data: Path | None = None,
    **unknown: Never,
) -> DataFrame:
    """How often a node, a rack, a job or a fleet loses a node.

    Args:
        scenarios: A DataFrame or a sheet's path, with a scenario a row. A keyword wins over a cell.
        system: The hardware, from `rackcost show systems`. Default: gb200-nvl72.
        nodes: Nodes, any one of which stops the job. Default: from gpus or racks; else one NVLink
            domain.
        gpus: The same in GPUs, rounded up to nodes.
        racks: The same in whole racks.
        node_mtbf_days: Mean days between failures of one node of this system, or the name of a
            measured cluster (llama3, rsc1), which is scaled to this node. Default: the system's own
            if it was calibrated; else 490 days for 4 GPUs, scaled to the node. That figure is
            widely quoted but unsourced; Llama 3's run gives 528.
        soft_mtbf_days: Mean days between one node's interruptions that need a restart but no repair
            (hangs, software, link flaps). They come on top of node_mtbf_days. Off if left out.
        window_days: The stretch of time for p_failure and expected_failures. Default: 7.
        filled_in: Written by rackcost: the inputs that it worked out. When the sheet is fed back,
            those are worked out again unless you edited them. Clear this cell to keep them all as
            they are.
        data: A folder of your own tables.
    """
    return _answer("failures", locals())


def spares(
    scenarios: DataFrame | Path | None = None,
    *,
    system: Names | None = None,
    racks: Numbers | None = None,
    need_gpus: Numbers | None = None,
    node_mtbf_days: Numbers | None = None,
    repair_days: Numbers | None = None,
    unavailability: Numbers | None = None,
    filled_in: Names | None = None,
    correlation: Numbers | None = None,
    rack_mtbf_days: Numbers | None = None,
    rack_repair_days: Numbers | None = None,
    group_gpus: Numbers | None = None,
    backfill: Numbers | None = None,
    availability: Numbers | None = None,
    price: Numbers | None = None,
    slice: Numbers | None = None,
    model: Names | None = None,
    gpus: Numbers | None = None,
    table: str | None = None,
    data: Path | None = None,
    **unknown: Never,
) -> DataFrame:
    """Usable capacity for each slice size, and how many racks to buy.

    Args:
        scenarios: A DataFrame or a sheet's path, with a scenario a row. A keyword wins over a cell.
        system: The hardware, from `rackcost show systems`. Default: gb200-nvl72.
        racks: Racks that are paid for. Where the NVLink domain is one node, nodes. Default: the
            racks that need_gpus takes; else one rack, or 128 nodes for a pool.
        need_gpus: GPUs that must be in whole slices: gives the racks to buy.
        node_mtbf_days: Mean days between failures of one node of this system, or the name of a
            measured cluster (llama3, rsc1), which is scaled to this node. Default: the system's own
            if it was calibrated; else 490 days for 4 GPUs, scaled to the node. That figure is
            widely quoted but unsourced; Llama 3's run gives 528.
        repair_days: Mean days until a failed node is back. Use the mean: the median is far shorter.
            Default: from the unavailability if that is given, or the system's own; else 10 days,
            which gives the 2% of nodes down that is reported for NVL72.
        unavailability: Share of the time that a node is down. Any two of MTBF, repair time and this
            give the third. Default: repair / (MTBF + repair).
        filled_in: Written by rackcost: the inputs that it worked out. When the sheet is fed back,
            those are worked out again unless you edited them. Clear this cell to keep them all as
            they are.
        correlation: Correlation between any two nodes of the fleet being down, so that failures
            come in waves. One fleet's trace gives 0.0124. Default: the system's own if it was
            calibrated; else independent failures.
        rack_mtbf_days: Mean days between faults that take a whole rack (switch tray, cooling). Off
            if left out.
        rack_repair_days: Mean days until a rack is back from a whole-rack fault. Default: 1 day, an
            assumption: no measurement was found.
        group_gpus: GPUs of the job's largest group that must stay on NVLink (TP, or EP). A
            recommended slice holds whole groups. Default: 32.
        backfill: Share of the idle nodes' cost that preemptible work wins back. Default: 0.
        availability: Share of the time in which need_gpus must be there, or a pool must have a
            spare. In cost and plan it counts only if given, for a job's own pool on an HGX system.
            Default: 0.99.
        price: USD for a GPU-hour, or a name from `rackcost show prices`. Default: reserved.
        slice: Nodes that a job needs in one rack (Slurm's --segment). Every size if left out.
        model: The model that the slices are for. The recommended one is then the first of `plan`.
            Default: any slice that holds whole groups of group_gpus runs at full speed.
        gpus: The GPUs of that job. The recommended slice divides its nodes. Default: need_gpus; or
            with a model, the size that gets the most out of racks.
        table: A second table in place of the answers. "alternatives": The recommended choice beside
            the others that the page weighs.
        data: A folder of your own tables.
    """
    return _answer("spares", locals())


def checkpoint(
    scenarios: DataFrame | Path | None = None,
    *,
    system: Names | None = None,
    gpus: Numbers | None = None,
    node_mtbf_days: Numbers | None = None,
    repair_days: Numbers | None = None,
    unavailability: Numbers | None = None,
    filled_in: Names | None = None,
    rack_mtbf_days: Numbers | None = None,
    checkpoint_s: Numbers | None = None,
    storage_gb_s: Numbers | None = None,
    async_stall_s: Numbers | None = None,
    restart_s: Numbers | None = None,
    wait_s: Numbers | None = None,
    interval_s: Numbers | None = None,
    soft_mtbf_days: Numbers | None = None,
    model: Names | None = None,
    layers: Numbers | None = None,
    hidden: Numbers | None = None,
    heads: Numbers | None = None,
    kv_heads: Numbers | None = None,
    head_dim: Numbers | None = None,
    ffn: Numbers | None = None,
    gated: Numbers | None = None,
    vocab: Numbers | None = None,
    tied: Numbers | None = None,
    experts: Numbers | None = None,
    top_k: Numbers | None = None,
    expert_ffn: Numbers | None = None,
    shared_experts: Numbers | None = None,
    dense_layers: Numbers | None = None,
    q_lora_rank: Numbers | None = None,
    kv_lora_rank: Numbers | None = None,
    rope_head_dim: Numbers | None = None,
    sliding_window: Numbers | None = None,
    sliding_layers: Numbers | None = None,
    price: Numbers | None = None,
    table: str | None = None,
    data: Path | None = None,
    **unknown: Never,
) -> DataFrame:
    """The best checkpoint interval, its goodput and the dollars lost.

    Args:
        scenarios: A DataFrame or a sheet's path, with a scenario a row. A keyword wins over a cell.
        system: The hardware, from `rackcost show systems`. Default: gb200-nvl72.
        gpus: The GPUs of one job. Required.
        node_mtbf_days: Mean days between failures of one node of this system, or the name of a
            measured cluster (llama3, rsc1), which is scaled to this node. Default: the system's own
            if it was calibrated; else 490 days for 4 GPUs, scaled to the node. That figure is
            widely quoted but unsourced; Llama 3's run gives 528.
        repair_days: Mean days until a failed node is back. Use the mean: the median is far shorter.
            Default: from the unavailability if that is given, or the system's own; else 10 days,
            which gives the 2% of nodes down that is reported for NVL72.
        unavailability: Share of the time that a node is down. Any two of MTBF, repair time and this
            give the third. Default: repair / (MTBF + repair).
        filled_in: Written by rackcost: the inputs that it worked out. When the sheet is fed back,
            those are worked out again unless you edited them. Clear this cell to keep them all as
            they are.
        rack_mtbf_days: Mean days between faults that take a whole rack (switch tray, cooling). Off
            if left out.
        checkpoint_s: Time to write one checkpoint. Default: from the model's state if storage_gb_s
            is given; else 60 s, between one provider's 17 s for an asynchronous save and 129 s for
            a synchronous one.
        storage_gb_s: The whole job's write rate to storage: with model, it gives the write time.
        async_stall_s: Makes saves asynchronous: training stops for this long, and the write goes on
            behind it.
        restart_s: Time from a failure until training runs again, with a healthy node at hand.
            Default: 600.
        wait_s: Mean wait for a free node or slice after each failure, before the restart. Default:
            0.
        interval_s: Training time between checkpoints. The best if left out.
        soft_mtbf_days: Mean days between one node's interruptions that need a restart but no repair
            (hangs, software, link flaps). They come on top of node_mtbf_days. Off if left out.
        model: A name from `rackcost show models`, a Hugging Face config.json or its folder, or a
            hub id.
        layers: Transformer layers.
        hidden: Hidden size.
        heads: Attention heads.
        kv_heads: Key-value heads. Without a model: as many as heads.
        head_dim: Size of a head, less MLA's rope part. Without a model: hidden / heads.
        ffn: Width of a dense MLP. Without a model: 4 x hidden, or 8/3 x if gated.
        gated: 1 for a gated MLP (SwiGLU), 0 for a plain one. Without a model: 1.
        vocab: Vocabulary size. Without a model: 128256.
        tied: 1 if the output head shares the input embedding.
        experts: Routed experts in a MoE layer; 0 for a dense model.
        top_k: Routed experts that a token uses.
        expert_ffn: Width of one expert. If unknown: that of the dense MLP.
        shared_experts: Shared experts, in widths of a routed one.
        dense_layers: Layers of a MoE model that have a dense MLP.
        q_lora_rank: MLA's query rank; 0 for none.
        kv_lora_rank: MLA's key-value rank; 0 for GQA.
        rope_head_dim: MLA's rope dimension.
        sliding_window: Tokens in a sliding window; 0 for none.
        sliding_layers: Layers that use the window. If unknown: all.
        price: USD for a GPU-hour, or a name from `rackcost show prices`. Default: reserved.
        table: A second table in place of the answers. "recovery": Goodput with a hot spare, a wait
            for a slice, and no spares.
        data: A folder of your own tables.
    """
    return _answer("checkpoint", locals())


def cost(
    scenarios: DataFrame | Path | None = None,
    *,
    model: Names | None = None,
    system: Names | None = None,
    gpus: Numbers | None = None,
    placement: Names | None = None,
    precision: Names | None = None,
    seq_len: Numbers | None = None,
    global_batch: Numbers | None = None,
    mtp_layers: Numbers | None = None,
    imbalance: Numbers | None = None,
    stack: Names | None = None,
    tp: Numbers | None = None,
    cp: Numbers | None = None,
    pp: Numbers | None = None,
    ep: Numbers | None = None,
    etp: Numbers | None = None,
    vpp: Numbers | None = None,
    micro_batch: Numbers | None = None,
    recompute: Names | None = None,
    recompute_layers: Numbers | None = None,
    dp_mode: Names | None = None,
    rank_order: Names | None = None,
    retune: Switch | None = None,
    searched: Names | None = None,
    nic_gbps: Numbers | None = None,
    oversubscription: Numbers | None = None,
    packed_step_s: Numbers | None = None,
    price: Numbers | None = None,
    layers: Numbers | None = None,
    hidden: Numbers | None = None,
    heads: Numbers | None = None,
    kv_heads: Numbers | None = None,
    head_dim: Numbers | None = None,
    ffn: Numbers | None = None,
    gated: Numbers | None = None,
    vocab: Numbers | None = None,
    tied: Numbers | None = None,
    experts: Numbers | None = None,
    top_k: Numbers | None = None,
    expert_ffn: Numbers | None = None,
    shared_experts: Numbers | None = None,
    dense_layers: Numbers | None = None,
    q_lora_rank: Numbers | None = None,
    kv_lora_rank: Numbers | None = None,
    rope_head_dim: Numbers | None = None,
    sliding_window: Numbers | None = None,
    sliding_layers: Numbers | None = None,
    all_reduce_bytes: Numbers | None = None,
    all_reduce_gpus: Numbers | None = None,
    all_gather_bytes: Numbers | None = None,
    all_gather_gpus: Numbers | None = None,
    all_to_all_bytes: Numbers | None = None,
    all_to_all_gpus: Numbers | None = None,
    all_reduce_stride: Numbers | None = None,
    overlap: Numbers | None = None,
    sequence_parallel: Switch | None = None,
    flash_attention: Switch | None = None,
    grad_precision: Names | None = None,
    dispatcher: Names | None = None,
    ep_overlap: Switch | None = None,
    cuda_graphs: Switch | None = None,
    shard_gpus: Numbers | None = None,
    memory_margin: Numbers | None = None,
    fleet_gpus: Numbers | None = None,
    racks: Numbers | None = None,
    placed_step_s: Numbers | None = None,
    throughput_loss: Numbers | None = None,
    slice: Numbers | None = None,
    cluster: Names | None = None,
    elastic: Switch | None = None,
    node_mtbf_days: Numbers | None = None,
    repair_days: Numbers | None = None,
    unavailability: Numbers | None = None,
    filled_in: Names | None = None,
    correlation: Numbers | None = None,
    rack_mtbf_days: Numbers | None = None,
    rack_repair_days: Numbers | None = None,
    group_gpus: Numbers | None = None,
    backfill: Numbers | None = None,
    availability: Numbers | None = None,
    checkpoint_s: Numbers | None = None,
    storage_gb_s: Numbers | None = None,
    async_stall_s: Numbers | None = None,
    restart_s: Numbers | None = None,
    wait_s: Numbers | None = None,
    interval_s: Numbers | None = None,
    soft_mtbf_days: Numbers | None = None,
    segment: Names | None = None,
    table: str | None = None,
    data: Path | None = None,
    **unknown: Never,
) -> DataFrame:
    """Where each dollar of a job's day goes, and which change saves the most.

    Args:
        scenarios: A DataFrame or a sheet's path, with a scenario a row. A keyword wins over a cell.
        model: A name from `rackcost show models`, a Hugging Face config.json or its folder, or a
            hub id.
        system: The hardware, from `rackcost show systems`. Default: gb200-nvl72.
        gpus: The GPUs of one job, such as 256. Required.
        placement: Where the nodes land: packed (the fastest arrangement), in-order (racks filled
            one after another), scattered (a node a rack), N nodes in each rack, or a split such as
            18+14. Default: packed. Also segment.
        precision: The format of the matrix multiplies. One of bf16, fp8, mxfp8, nvfp4. Default:
            bf16.
        seq_len: Tokens in a sequence; 8k is 8,192. Default: the model's published recipe, or else
            4096.
        global_batch: Sequences in a step. Default: the model's published recipe, raised to one a
            GPU; or else 4 a GPU.
        mtp_layers: Multi-token prediction layers. Default: 0.
        imbalance: Tokens at the busiest GPU's experts over the mean, such as 1.3 for real routing.
            Default: 1.
        stack: The training software, from `rackcost show stacks`. Default: megatron-26.06.
        tp: Tensor parallelism. Default: the fastest that fits.
        cp: Context parallelism. Default: the fastest that fits.
        pp: Pipeline stages. Default: the fastest that fits.
        ep: Expert parallelism. Default: the fastest that fits.
        etp: Tensor parallelism inside each expert. Default: the fastest that fits.
        vpp: Interleaved chunks in each pipeline stage. Default: the fastest that fits.
        micro_batch: Sequences in a micro-batch. Default: the fastest that fits.
        recompute: Activations that are rebuilt in the backward pass. One of none, selective, full.
            Default: the least that fits, with the margin if the layout is searched.
        recompute_layers: With full recompute: the layers of each stage that have it. The others are
            selective. Default: all if recompute full is given, or else the fewest that fit.
        dp_mode: What data parallelism shards: nothing, the optimizer, or everything. One of ddp,
            zero1, fsdp. Default: zero1.
        rank_order: Parallel dimensions from the innermost, whose ranks are neighbours. Default: tp-
            cp-ep-dp-pp.
        retune: Search the layout again for each placement, rather than hold the packed one.
        searched: For output that is fed back: the layout options that the search had chosen. With
            retune, the packed step to compare with searches these again.
        nic_gbps: The network rate of one GPU, in gigabits a second and one direction, in place of
            the system's own. Default: the system's own NIC.
        oversubscription: How many times the spine is slower than the NICs. It slows all traffic
            between racks; with 8-GPU nodes, only that of a scattered job, since packed nodes share
            their leaf switches. Default: 1.
        packed_step_s: Your own measured step when packed. The other placements then start from it.
        price: USD for a GPU-hour, or a name from `rackcost show prices`. Default: reserved.
        layers: Transformer layers.
        hidden: Hidden size.
        heads: Attention heads.
        kv_heads: Key-value heads. Without a model: as many as heads.
        head_dim: Size of a head, less MLA's rope part. Without a model: hidden / heads.
        ffn: Width of a dense MLP. Without a model: 4 x hidden, or 8/3 x if gated.
        gated: 1 for a gated MLP (SwiGLU), 0 for a plain one. Without a model: 1.
        vocab: Vocabulary size. Without a model: 128256.
        tied: 1 if the output head shares the input embedding.
        experts: Routed experts in a MoE layer; 0 for a dense model.
        top_k: Routed experts that a token uses.
        expert_ffn: Width of one expert. If unknown: that of the dense MLP.
        shared_experts: Shared experts, in widths of a routed one.
        dense_layers: Layers of a MoE model that have a dense MLP.
        q_lora_rank: MLA's query rank; 0 for none.
        kv_lora_rank: MLA's key-value rank; 0 for GQA.
        rope_head_dim: MLA's rope dimension.
        sliding_window: Tokens in a sliding window; 0 for none.
        sliding_layers: Layers that use the window. If unknown: all.
        all_reduce_bytes: Bytes of all-reduce in a step: whole buffers, summed.
        all_reduce_gpus: GPUs in one all-reduce group. Default: the whole job.
        all_gather_bytes: Bytes of all-gather (or reduce-scatter) in a step: whole buffers, summed.
        all_gather_gpus: GPUs in one all-gather (or reduce-scatter) group. Default: the whole job.
        all_to_all_bytes: Bytes of all-to-all in a step: whole buffers, summed.
        all_to_all_gpus: GPUs in one all-to-all group. Default: the whole job.
        all_reduce_stride: Ranks between the members of an all-reduce group: the shard size in
            hybrid FSDP. Default: 1, as in the other groups.
        overlap: Share of the traffic that hides behind compute. Default: 0, all exposed.
        sequence_parallel: TP also splits the norms and the residual stream. Default: that of stack.
        flash_attention: Attention scores stay out of memory. Default: that of stack.
        grad_precision: The format in which gradients are summed and exchanged. One of fp32, bf16.
            Default: that of stack.
        dispatcher: What sends tokens to their experts: NCCL's all-to-all, DeepEP or HybridEP. One
            of alltoall, deepep, hybridep. Default: that of stack.
        ep_overlap: Expert traffic runs behind another micro-batch's compute. Unless given, it is
            off with full recompute or in a pipeline with vpp 1, where Megatron refuses it. Default:
            that of stack.
        cuda_graphs: CUDA graphs replay the launches, as far as the stack can. Default: that of
            stack.
        shard_gpus: The GPUs that share one copy of what dp_mode shards, as in hybrid FSDP (HSDP).
            Default: all of dp x cp.
        memory_margin: The share of a GPU's memory that a search leaves free. A layout with less
            gets a warning. Default: 0.05.
        fleet_gpus: All the GPUs that run such jobs; every dollar figure grows in proportion.
        racks: Racks that are paid for, with this job alone on them. It waits when too few slices
            are whole. Where the NVLink domain is one node, nodes. Default: the job pays for its
            share of a fleet that other jobs fill.
        placed_step_s: A step measured as the job is placed. With packed_step_s it gives the loss.
        throughput_loss: 1 - packed step / placed step, in place of a model or two measured steps.
        slice: Nodes that the job needs in one rack, which sets the idle spares. Default: that of
            the placement: its segment, or 1 for a job that asks for none. When packed, the packed
            racks' own, or else the one that `spares` recommends.
        cluster: What a request gets. busy: only the guarantee, each slice in a rack of its own.
            idle: the healthy nodes in order, so slices share racks and the step is a mean over
            where they end. One of busy, idle. Default: idle with racks, else busy.
        elastic: With racks: when slices are short, drop data-parallel replicas rather than wait.
        node_mtbf_days: Mean days between failures of one node of this system, or the name of a
            measured cluster (llama3, rsc1), which is scaled to this node. Default: the system's own
            if it was calibrated; else 490 days for 4 GPUs, scaled to the node. That figure is
            widely quoted but unsourced; Llama 3's run gives 528.
        repair_days: Mean days until a failed node is back. Use the mean: the median is far shorter.
            Default: from the unavailability if that is given, or the system's own; else 10 days,
            which gives the 2% of nodes down that is reported for NVL72.
        unavailability: Share of the time that a node is down. Any two of MTBF, repair time and this
            give the third. Default: repair / (MTBF + repair).
        filled_in: Written by rackcost: the inputs that it worked out. When the sheet is fed back,
            those are worked out again unless you edited them. Clear this cell to keep them all as
            they are.
        correlation: Correlation between any two nodes of the fleet being down, so that failures
            come in waves. One fleet's trace gives 0.0124. Default: the system's own if it was
            calibrated; else independent failures.
        rack_mtbf_days: Mean days between faults that take a whole rack (switch tray, cooling). Off
            if left out.
        rack_repair_days: Mean days until a rack is back from a whole-rack fault. Default: 1 day, an
            assumption: no measurement was found.
        group_gpus: GPUs of the job's largest group that must stay on NVLink (TP, or EP). A
            recommended slice holds whole groups. Default: 32.
        backfill: Share of the idle nodes' cost that preemptible work wins back. Default: 0.
        availability: Share of the time in which need_gpus must be there, or a pool must have a
            spare. In cost and plan it counts only if given, for a job's own pool on an HGX system.
            Default: 0.99.
        checkpoint_s: Time to write one checkpoint. Default: from the model's state if storage_gb_s
            is given; else 60 s, between one provider's 17 s for an asynchronous save and 129 s for
            a synchronous one.
        storage_gb_s: The whole job's write rate to storage: with model, it gives the write time.
        async_stall_s: Makes saves asynchronous: training stops for this long, and the write goes on
            behind it.
        restart_s: Time from a failure until training runs again, with a healthy node at hand.
            Default: 600.
        wait_s: Mean wait for a free node or slice after each failure, before the restart. Default:
            0.
        interval_s: Training time between checkpoints. The best if left out.
        soft_mtbf_days: Mean days between one node's interruptions that need a restart but no repair
            (hangs, software, link flaps). They come on top of node_mtbf_days. Off if left out.
        table: A second table in place of the answers. "remedies": For each scenario, the change
            that shrinks its largest avoidable part. "conditions": For the row that loses most: the
            advice with any layout, and at another batch.
        data: A folder of your own tables.
    """
    return _answer("cost", locals())


def plan(
    scenarios: DataFrame | Path | None = None,
    *,
    model: Names | None = None,
    system: Names | None = None,
    racks: Numbers | None = None,
    gpus: Numbers | None = None,
    slice: Numbers | None = None,
    tokens: Numbers | None = None,
    deadline_days: Numbers | None = None,
    budget_usd: Numbers | None = None,
    emit: Names | None = None,
    precision: Names | None = None,
    seq_len: Numbers | None = None,
    global_batch: Numbers | None = None,
    mtp_layers: Numbers | None = None,
    imbalance: Numbers | None = None,
    stack: Names | None = None,
    tp: Numbers | None = None,
    cp: Numbers | None = None,
    pp: Numbers | None = None,
    ep: Numbers | None = None,
    etp: Numbers | None = None,
    vpp: Numbers | None = None,
    micro_batch: Numbers | None = None,
    recompute: Names | None = None,
    recompute_layers: Numbers | None = None,
    dp_mode: Names | None = None,
    rank_order: Names | None = None,
    searched: Names | None = None,
    nic_gbps: Numbers | None = None,
    oversubscription: Numbers | None = None,
    price: Numbers | None = None,
    layers: Numbers | None = None,
    hidden: Numbers | None = None,
    heads: Numbers | None = None,
    kv_heads: Numbers | None = None,
    head_dim: Numbers | None = None,
    ffn: Numbers | None = None,
    gated: Numbers | None = None,
    vocab: Numbers | None = None,
    tied: Numbers | None = None,
    experts: Numbers | None = None,
    top_k: Numbers | None = None,
    expert_ffn: Numbers | None = None,
    shared_experts: Numbers | None = None,
    dense_layers: Numbers | None = None,
    q_lora_rank: Numbers | None = None,
    kv_lora_rank: Numbers | None = None,
    rope_head_dim: Numbers | None = None,
    sliding_window: Numbers | None = None,
    sliding_layers: Numbers | None = None,
    sequence_parallel: Switch | None = None,
    flash_attention: Switch | None = None,
    grad_precision: Names | None = None,
    dispatcher: Names | None = None,
    ep_overlap: Switch | None = None,
    cuda_graphs: Switch | None = None,
    shard_gpus: Numbers | None = None,
    memory_margin: Numbers | None = None,
    cluster: Names | None = None,
    elastic: Switch | None = None,
    node_mtbf_days: Numbers | None = None,
    repair_days: Numbers | None = None,
    unavailability: Numbers | None = None,
    filled_in: Names | None = None,
    correlation: Numbers | None = None,
    rack_mtbf_days: Numbers | None = None,
    rack_repair_days: Numbers | None = None,
    backfill: Numbers | None = None,
    availability: Numbers | None = None,
    checkpoint_s: Numbers | None = None,
    storage_gb_s: Numbers | None = None,
    async_stall_s: Numbers | None = None,
    restart_s: Numbers | None = None,
    wait_s: Numbers | None = None,
    interval_s: Numbers | None = None,
    soft_mtbf_days: Numbers | None = None,
    segment: Numbers | None = None,
    table: str | None = None,
    data: Path | None = None,
    **unknown: Never,
) -> DataFrame:
    """Layout, slice, spares and checkpoints chosen together, for the cheapest token.

    Args:
        scenarios: A DataFrame or a sheet's path, with a scenario a row. A keyword wins over a cell.
        model: A name from `rackcost show models`, a Hugging Face config.json or its folder, or a
            hub id.
        system: The hardware, from `rackcost show systems`. Default: gb200-nvl72.
        racks: Racks that are paid for, with this job alone on them. It waits when too few slices
            are whole. Where the NVLink domain is one node, nodes. Default: the job pays for its
            share of a fleet that other jobs fill.
        gpus: The GPUs of the job, in a fleet that it shares. Default: for each slice, the size that
            gets the most out of racks.
        slice: Only this slice size, where 1 asks for none; else every legal one. Also segment.
        tokens: Tokens to train on, such as 15T: adds days and total dollars.
        deadline_days: The longest that the run may take.
        budget_usd: The most that the run may cost.
        emit: Print only the lines that ask this scheduler for the best plan. One of slurm, kueue.
        precision: The format of the matrix multiplies. One of bf16, fp8, mxfp8, nvfp4. Default:
            bf16.
        seq_len: Tokens in a sequence; 8k is 8,192. Default: the model's published recipe, or else
            4096.
        global_batch: Sequences in a step. Default: the model's published recipe, raised to one a
            GPU; or else 4 a GPU.
        mtp_layers: Multi-token prediction layers. Default: 0.
        imbalance: Tokens at the busiest GPU's experts over the mean, such as 1.3 for real routing.
            Default: 1.
        stack: The training software, from `rackcost show stacks`. Default: megatron-26.06.
        tp: Tensor parallelism. Default: the fastest that fits.
        cp: Context parallelism. Default: the fastest that fits.
        pp: Pipeline stages. Default: the fastest that fits.
        ep: Expert parallelism. Default: the fastest that fits.
        etp: Tensor parallelism inside each expert. Default: the fastest that fits.
        vpp: Interleaved chunks in each pipeline stage. Default: the fastest that fits.
        micro_batch: Sequences in a micro-batch. Default: the fastest that fits.
        recompute: Activations that are rebuilt in the backward pass. One of none, selective, full.
            Default: the least that fits, with the margin if the layout is searched.
        recompute_layers: With full recompute: the layers of each stage that have it. The others are
            selective. Default: all if recompute full is given, or else the fewest that fit.
        dp_mode: What data parallelism shards: nothing, the optimizer, or everything. One of ddp,
            zero1, fsdp. Default: zero1.
        rank_order: Parallel dimensions from the innermost, whose ranks are neighbours. Default: tp-
            cp-ep-dp-pp.
        searched: For output that is fed back: the layout options that the search had chosen. With
            retune, the packed step to compare with searches these again.
        nic_gbps: The network rate of one GPU, in gigabits a second and one direction, in place of
            the system's own. Default: the system's own NIC.
        oversubscription: How many times the spine is slower than the NICs. It slows all traffic
            between racks; with 8-GPU nodes, only that of a scattered job, since packed nodes share
            their leaf switches. Default: 1.
        price: USD for a GPU-hour, or a name from `rackcost show prices`. Default: reserved.
        layers: Transformer layers.
        hidden: Hidden size.
        heads: Attention heads.
        kv_heads: Key-value heads. Without a model: as many as heads.
        head_dim: Size of a head, less MLA's rope part. Without a model: hidden / heads.
        ffn: Width of a dense MLP. Without a model: 4 x hidden, or 8/3 x if gated.
        gated: 1 for a gated MLP (SwiGLU), 0 for a plain one. Without a model: 1.
        vocab: Vocabulary size. Without a model: 128256.
        tied: 1 if the output head shares the input embedding.
        experts: Routed experts in a MoE layer; 0 for a dense model.
        top_k: Routed experts that a token uses.
        expert_ffn: Width of one expert. If unknown: that of the dense MLP.
        shared_experts: Shared experts, in widths of a routed one.
        dense_layers: Layers of a MoE model that have a dense MLP.
        q_lora_rank: MLA's query rank; 0 for none.
        kv_lora_rank: MLA's key-value rank; 0 for GQA.
        rope_head_dim: MLA's rope dimension.
        sliding_window: Tokens in a sliding window; 0 for none.
        sliding_layers: Layers that use the window. If unknown: all.
        sequence_parallel: TP also splits the norms and the residual stream. Default: that of stack.
        flash_attention: Attention scores stay out of memory. Default: that of stack.
        grad_precision: The format in which gradients are summed and exchanged. One of fp32, bf16.
            Default: that of stack.
        dispatcher: What sends tokens to their experts: NCCL's all-to-all, DeepEP or HybridEP. One
            of alltoall, deepep, hybridep. Default: that of stack.
        ep_overlap: Expert traffic runs behind another micro-batch's compute. Unless given, it is
            off with full recompute or in a pipeline with vpp 1, where Megatron refuses it. Default:
            that of stack.
        cuda_graphs: CUDA graphs replay the launches, as far as the stack can. Default: that of
            stack.
        shard_gpus: The GPUs that share one copy of what dp_mode shards, as in hybrid FSDP (HSDP).
            Default: all of dp x cp.
        memory_margin: The share of a GPU's memory that a search leaves free. A layout with less
            gets a warning. Default: 0.05.
        cluster: What a request gets. busy: only the guarantee, each slice in a rack of its own.
            idle: the healthy nodes in order, so slices share racks and the step is a mean over
            where they end. One of busy, idle. Default: idle with racks, else busy.
        elastic: With racks: when slices are short, drop data-parallel replicas rather than wait.
        node_mtbf_days: Mean days between failures of one node of this system, or the name of a
            measured cluster (llama3, rsc1), which is scaled to this node. Default: the system's own
            if it was calibrated; else 490 days for 4 GPUs, scaled to the node. That figure is
            widely quoted but unsourced; Llama 3's run gives 528.
        repair_days: Mean days until a failed node is back. Use the mean: the median is far shorter.
            Default: from the unavailability if that is given, or the system's own; else 10 days,
            which gives the 2% of nodes down that is reported for NVL72.
        unavailability: Share of the time that a node is down. Any two of MTBF, repair time and this
            give the third. Default: repair / (MTBF + repair).
        filled_in: Written by rackcost: the inputs that it worked out. When the sheet is fed back,
            those are worked out again unless you edited them. Clear this cell to keep them all as
            they are.
        correlation: Correlation between any two nodes of the fleet being down, so that failures
            come in waves. One fleet's trace gives 0.0124. Default: the system's own if it was
            calibrated; else independent failures.
        rack_mtbf_days: Mean days between faults that take a whole rack (switch tray, cooling). Off
            if left out.
        rack_repair_days: Mean days until a rack is back from a whole-rack fault. Default: 1 day, an
            assumption: no measurement was found.
        backfill: Share of the idle nodes' cost that preemptible work wins back. Default: 0.
        availability: Share of the time in which need_gpus must be there, or a pool must have a
            spare. In cost and plan it counts only if given, for a job's own pool on an HGX system.
            Default: 0.99.
        checkpoint_s: Time to write one checkpoint. Default: from the model's state if storage_gb_s
            is given; else 60 s, between one provider's 17 s for an asynchronous save and 129 s for
            a synchronous one.
        storage_gb_s: The whole job's write rate to storage: with model, it gives the write time.
        async_stall_s: Makes saves asynchronous: training stops for this long, and the write goes on
            behind it.
        restart_s: Time from a failure until training runs again, with a healthy node at hand.
            Default: 600.
        wait_s: Mean wait for a free node or slice after each failure, before the restart. Default:
            0.
        interval_s: Training time between checkpoints. The best if left out.
        soft_mtbf_days: Mean days between one node's interruptions that need a restart but no repair
            (hangs, software, link flaps). They come on top of node_mtbf_days. Off if left out.
        table: A second table in place of the answers. "sensitivity": How far each uncertain input
            moves the best plan's price, and where another plan wins. "conditions": The best plan of
            the same size in the other --cluster, and at another batch.
        data: A folder of your own tables.
    """
    return _answer("plan", locals())


def fleet(
    scenarios: DataFrame | Path | None = None,
    *,
    system: Names | None = None,
    gpus: Numbers | None = None,
    racks: Numbers | None = None,
    power_mw: Numbers | None = None,
    budget_usd: Numbers | None = None,
    capex_usd_per_gpu: Numbers | None = None,
    kw_per_gpu: Numbers | None = None,
    years: Numbers | None = None,
    cost_of_capital: Numbers | None = None,
    residual_value: Numbers | None = None,
    usd_per_kwh: Numbers | None = None,
    pue: Numbers | None = None,
    load_factor: Numbers | None = None,
    colocation_usd_per_kw_month: Numbers | None = None,
    support_usd_per_gpu_month: Numbers | None = None,
    price: Numbers | None = None,
    billed_hours: Names | None = None,
    provider_pays: Names | None = None,
    rent_decline: Numbers | None = None,
    model: Names | None = None,
    layers: Numbers | None = None,
    hidden: Numbers | None = None,
    heads: Numbers | None = None,
    kv_heads: Numbers | None = None,
    head_dim: Numbers | None = None,
    ffn: Numbers | None = None,
    gated: Numbers | None = None,
    vocab: Numbers | None = None,
    tied: Numbers | None = None,
    experts: Numbers | None = None,
    top_k: Numbers | None = None,
    expert_ffn: Numbers | None = None,
    shared_experts: Numbers | None = None,
    dense_layers: Numbers | None = None,
    q_lora_rank: Numbers | None = None,
    kv_lora_rank: Numbers | None = None,
    rope_head_dim: Numbers | None = None,
    sliding_window: Numbers | None = None,
    sliding_layers: Numbers | None = None,
    utilization: Numbers | None = None,
    workload: Names | None = None,
    job_gpus: Numbers | None = None,
    slice: Numbers | None = None,
    precision: Names | None = None,
    nic_gbps: Numbers | None = None,
    oversubscription: Numbers | None = None,
    seq_len: Numbers | None = None,
    global_batch: Numbers | None = None,
    mtp_layers: Numbers | None = None,
    imbalance: Numbers | None = None,
    stack: Names | None = None,
    sequence_parallel: Switch | None = None,
    flash_attention: Switch | None = None,
    grad_precision: Names | None = None,
    dispatcher: Names | None = None,
    ep_overlap: Switch | None = None,
    cuda_graphs: Switch | None = None,
    cluster: Names | None = None,
    engine: Names | None = None,
    kv_precision: Names | None = None,
    input_len: Numbers | None = None,
    output_len: Numbers | None = None,
    mtp: Numbers | None = None,
    draft_acceptance: Numbers | None = None,
    memory_fraction: Numbers | None = None,
    min_tokens_per_s_per_user: Numbers | None = None,
    max_ttft_s: Numbers | None = None,
    prefix_hit: Numbers | None = None,
    node_mtbf_days: Numbers | None = None,
    repair_days: Numbers | None = None,
    unavailability: Numbers | None = None,
    correlation: Numbers | None = None,
    rack_mtbf_days: Numbers | None = None,
    rack_repair_days: Numbers | None = None,
    soft_mtbf_days: Numbers | None = None,
    checkpoint_s: Numbers | None = None,
    storage_gb_s: Numbers | None = None,
    async_stall_s: Numbers | None = None,
    restart_s: Numbers | None = None,
    wait_s: Numbers | None = None,
    interval_s: Numbers | None = None,
    filled_in: Names | None = None,
    utilisation: Numbers | None = None,
    table: str | None = None,
    data: Path | None = None,
    **unknown: Never,
) -> DataFrame:
    """What to buy under a power cap or a budget, and whether to rent instead.

    Args:
        scenarios: A DataFrame or a sheet's path, with a scenario a row. A keyword wins over a cell.
        system: The hardware, from `rackcost show systems`. Default: gb200-nvl72.
        gpus: GPUs, rounded up to whole racks or nodes.
        racks: Racks; nodes where the NVLink domain is one node. In a list of systems it counts the
            largest racks, and the others get as many GPUs.
        power_mw: A cap in megawatts at the meter, cooling included.
        budget_usd: A cap on the capital, such as 500M.
        capex_usd_per_gpu: Your quote for one GPU with its share of server, network and storage, but
            no building. Default: the system's row of the ownership table; the shipped one is
            derived or second-hand.
        kw_per_gpu: Provisioned IT power for one GPU, with network and storage, before PUE. Default:
            the system's row of the ownership table; the shipped one is derived or second-hand.
        years: The life over which the capital is repaid. Default: 6, as in SemiAnalysis's cloud TCO
            model; Epoch and Lenovo take 5, and Nebius 4.
        cost_of_capital: The yearly rate for interest, and for discounting. Default: 10.25%, three
            parts debt at 7% to one of equity at 20%, as in SemiAnalysis's cloud TCO model.
        residual_value: Share of the capital that a sale brings back at the end of the life.
            Default: none, as in SemiAnalysis's cloud TCO model.
        usd_per_kwh: The price of electricity. Default: 0.087, as in SemiAnalysis's cloud TCO model;
            others report 0.04 to 0.12.
        pue: Power at the meter over IT power, so at least 1. Default: 1.35, as in SemiAnalysis's
            cloud TCO model; Lenovo and Epoch give 1.1 to 1.6.
        load_factor: Mean over provisioned power. It scales the electricity only. Default: 80%, as
            in SemiAnalysis's cloud TCO model.
        colocation_usd_per_kw_month: Rent for the building, for a provisioned kW of IT power.
            Default: 150, as in SemiAnalysis's cloud TCO model; CBRE's world mean was 217 in 2025.
        support_usd_per_gpu_month: Staff and maintenance. Default: 21.25, as in SemiAnalysis's cloud
            TCO model; Lenovo takes 12% of the capital a year.
        price: The rent: USD for a GPU-hour, or a name from `rackcost show prices`. Default:
            reserved, or a listed on-demand price if that costs less for the hours used.
        billed_hours: The hours that the rent is paid for. One of all, used. Default: all for a
            reserved price; used for an on-demand price or a number.
        provider_pays: What the provider does not bill: nothing, broken nodes, or spares and broken
            nodes. One of nothing, broken, spares. Default: nothing.
        rent_decline: How much the rent falls in a year. Default: 0.
        model: A name from `rackcost show models`, a Hugging Face config.json or its folder, or a
            hub id.
        layers: Transformer layers.
        hidden: Hidden size.
        heads: Attention heads.
        kv_heads: Key-value heads. Without a model: as many as heads.
        head_dim: Size of a head, less MLA's rope part. Without a model: hidden / heads.
        ffn: Width of a dense MLP. Without a model: 4 x hidden, or 8/3 x if gated.
        gated: 1 for a gated MLP (SwiGLU), 0 for a plain one. Without a model: 1.
        vocab: Vocabulary size. Without a model: 128256.
        tied: 1 if the output head shares the input embedding.
        experts: Routed experts in a MoE layer; 0 for a dense model.
        top_k: Routed experts that a token uses.
        expert_ffn: Width of one expert. If unknown: that of the dense MLP.
        shared_experts: Shared experts, in widths of a routed one.
        dense_layers: Layers of a MoE model that have a dense MLP.
        q_lora_rank: MLA's query rank; 0 for none.
        kv_lora_rank: MLA's key-value rank; 0 for GQA.
        rope_head_dim: MLA's rope dimension.
        sliding_window: Tokens in a sliding window; 0 for none.
        sliding_layers: Layers that use the window. If unknown: all.
        utilization: Share of the hours in which the fleet has work. Default: 1. Also utilisation.
        workload: With a model: each system's best plan from plan, or its best replica from serve.
            One of train, serve. Default: train.
        job_gpus: The GPUs of one training job. The fleet is filled with such jobs. Default: 2,048;
            on a small fleet, one job that takes what it can.
        slice: Nodes that a training job takes in each rack. Default: that of the best plan; without
            a model, the one that `spares` recommends.
        precision: As plan or serve takes it. One of bf16, fp8, mxfp8, nvfp4, fp4, int4. Default:
            bf16, or for serving the format of a quantised checkpoint.
        nic_gbps: The network rate of one GPU, in gigabits a second and one direction, in place of
            the system's own. Default: the system's own NIC.
        oversubscription: How many times the spine is slower than the NICs. It slows all traffic
            between racks; with 8-GPU nodes, only that of a scattered job, since packed nodes share
            their leaf switches. Default: 1.
        seq_len: Tokens in a sequence; 8k is 8,192. Default: the model's published recipe, or else
            4096.
        global_batch: Sequences in a step. Default: the model's published recipe, raised to one a
            GPU; or else 4 a GPU.
        mtp_layers: Multi-token prediction layers. Default: 0.
        imbalance: Tokens at the busiest GPU's experts over the mean, such as 1.3 for real routing.
            Default: 1.
        stack: The training software, from `rackcost show stacks`. Default: megatron-26.06.
        sequence_parallel: TP also splits the norms and the residual stream. Default: that of stack.
        flash_attention: Attention scores stay out of memory. Default: that of stack.
        grad_precision: The format in which gradients are summed and exchanged. One of fp32, bf16.
            Default: that of stack.
        dispatcher: What sends tokens to their experts: NCCL's all-to-all, DeepEP or HybridEP. One
            of alltoall, deepep, hybridep. Default: that of stack.
        ep_overlap: Expert traffic runs behind another micro-batch's compute. Unless given, it is
            off with full recompute or in a pipeline with vpp 1, where Megatron refuses it. Default:
            that of stack.
        cuda_graphs: CUDA graphs replay the launches, as far as the stack can. Default: that of
            stack.
        cluster: What a request gets. busy: only the guarantee, each slice in a rack of its own.
            idle: the healthy nodes in order, so slices share racks and the step is a mean over
            where they end. One of busy, idle. Default: idle with racks, else busy.
        engine: The inference engine; other gets the constants pooled over all three. One of trtllm,
            vllm, sglang, other. Default: trtllm on NVIDIA's chips and sglang on AMD's, as in most
            published runs.
        kv_precision: Format of the KV cache. One of bf16, fp8, fp4. Default: fp8 beside fp8 or fp4
            weights, as in most published runs; else bf16.
        input_len: Mean tokens in a prompt, with any cached prefix. Default: 1024.
        output_len: Mean tokens in an answer. Default: 1024.
        mtp: Draft tokens a step, from a one-layer drafter such as MTP or EAGLE; 0 for none.
            Default: 0.
        draft_acceptance: Chance that a draft is kept if those before it were. Without it:
            DeepSeek-R1's, fitted.
        memory_fraction: The engine's own setting. In vllm and other it is the share of a GPU for
            weights, activations, graphs and cache; in sglang for weights and cache; in trtllm it is
            the cache's share of what is free. Default: the engine's own: 0.9, or 0.88 in sglang.
        min_tokens_per_s_per_user: The speed that users need. Default: 50.
        max_ttft_s: Limit on the time to the first token, with no queue.
        prefix_hit: Share of the input tokens that come from the prefix cache. They need no prefill,
            but are still held, read and sent. Default: 0.
        node_mtbf_days: Mean days between failures of one node of this system, or the name of a
            measured cluster (llama3, rsc1), which is scaled to this node. Default: the system's own
            if it was calibrated; else 490 days for 4 GPUs, scaled to the node. That figure is
            widely quoted but unsourced; Llama 3's run gives 528.
        repair_days: Mean days until a failed node is back. Use the mean: the median is far shorter.
            Default: from the unavailability if that is given, or the system's own; else 10 days,
            which gives the 2% of nodes down that is reported for NVL72.
        unavailability: Share of the time that a node is down. Any two of MTBF, repair time and this
            give the third. Default: repair / (MTBF + repair).
        correlation: Correlation between any two nodes of the fleet being down, so that failures
            come in waves. One fleet's trace gives 0.0124. Default: the system's own if it was
            calibrated; else independent failures.
        rack_mtbf_days: Mean days between faults that take a whole rack (switch tray, cooling). Off
            if left out.
        rack_repair_days: Mean days until a rack is back from a whole-rack fault. Default: 1 day, an
            assumption: no measurement was found.
        soft_mtbf_days: Mean days between one node's interruptions that need a restart but no repair
            (hangs, software, link flaps). They come on top of node_mtbf_days. Off if left out.
        checkpoint_s: Time to write one checkpoint. Default: from the model's state if storage_gb_s
            is given; else 60 s, between one provider's 17 s for an asynchronous save and 129 s for
            a synchronous one.
        storage_gb_s: The whole job's write rate to storage: with model, it gives the write time.
        async_stall_s: Makes saves asynchronous: training stops for this long, and the write goes on
            behind it.
        restart_s: Time from a failure until training runs again, with a healthy node at hand.
            Default: 600.
        wait_s: Mean wait for a free node or slice after each failure, before the restart. Default:
            0.
        interval_s: Training time between checkpoints. The best if left out.
        filled_in: Written by rackcost: the inputs that it worked out. When the sheet is fed back,
            those are worked out again unless you edited them. Clear this cell to keep them all as
            they are.
        table: A second table in place of the answers. "cash-flow": Owned and rented, year by year.
            "sensitivity": The value of each input that reverses the advice.
        data: A folder of your own tables.
    """
    return _answer("fleet", locals())


def fragmentation(
    scenarios: DataFrame | Path | None = None,
    *,
    system: Names | None = None,
    topology: Path | None = None,
    node_states: Path | None = None,
    jobs: Path | None = None,
    rack_label: Path | None = None,
    racks: Numbers | None = None,
    occupancy: Numbers | None = None,
    job_mix: Names | None = None,
    slice: Numbers | None = None,
    scheduler: Names | None = None,
    waiting_slices: Numbers | None = None,
    price: Numbers | None = None,
    segment: Numbers | None = None,
    table: str | None = None,
    data: Path | None = None,
    **unknown: Never,
) -> DataFrame:
    """Free nodes that form no whole slice: as a what-if, or from a snapshot.

    Args:
        scenarios: A DataFrame or a sheet's path, with a scenario a row. A keyword wins over a cell.
        system: The hardware, from `rackcost show systems`. Default: gb200-nvl72.
        topology: The racks: `scontrol show topology`, topology.conf, topology.yaml, `kubectl get
            nodes -o json`, or a sheet of node, rack, state and job.
        node_states: The state of each node: sinfo's output, as text or JSON.
        jobs: The running jobs: squeue's output, `kubectl get pods -A -o json`, or a sheet.
        rack_label: The Kubernetes label, or the sheet's column, whose value is a node's rack.
            Default: NVIDIA's, CoreWeave's, Topograph's or AWS's label.
        racks: Racks in the what-if. Default: 128, which on NVL72 is about 10,000 GPUs.
        occupancy: Share of the nodes that do work, in the what-if. Default: 80%, a round figure for
            a busy cluster.
        job_mix: Job sizes in the what-if: acme_seren, acme_kalos, helios, philly or microsoft_itp;
            a sheet of nodes and share_of_gpu_time; or the nodes of every job. Default: the mix that
            was saved under the system's name; else acme_seren, an LLM laboratory's trace
            (github.com/InternLM/AcmeTrace).
        slice: Nodes that a job needs together in one rack: Slurm's --segment. Default: the largest
            power of two that a rack holds. Also segment.
        scheduler: In the what-if: blind takes any free nodes, and packing takes the fullest rack
            that fits. If left out, both; in a sheet, blind. One of blind, packing.
        waiting_slices: Slices that waiting jobs want. Default: those of squeue's pending jobs, or
            else 1; in a what-if, of the mix's largest job.
        price: USD for a GPU-hour, or a name from `rackcost show prices`. Default: reserved.
        table: A second table in place of the answers. "racks": The nodes of each rack of a
            snapshot. "jobs": A snapshot's jobs, and which straddle racks. "curves": The what-if at
            every occupancy.
        data: A folder of your own tables.
    """
    return _answer("fragmentation", locals())


def defrag(
    scenarios: DataFrame | Path | None = None,
    *,
    system: Names | None = None,
    topology: Path | None = None,
    node_states: Path | None = None,
    jobs: Path | None = None,
    rack_label: Path | None = None,
    slice: Numbers | None = None,
    want: Numbers | None = None,
    interval_s: Numbers | None = None,
    restart_s: Numbers | None = None,
    protect: Paths | None = None,
    throughput_loss: Numbers | None = None,
    events_per_week: Numbers | None = None,
    price: Numbers | None = None,
    segment: Numbers | None = None,
    table: str | None = None,
    data: Path | None = None,
    **unknown: Never,
) -> DataFrame:
    """The cheapest jobs to preempt so that whole slices come free.

    Args:
        scenarios: A DataFrame or a sheet's path, with a scenario a row. A keyword wins over a cell.
        system: The hardware, from `rackcost show systems`. Default: gb200-nvl72.
        topology: The racks: `scontrol show topology`, topology.conf, topology.yaml, `kubectl get
            nodes -o json`, or a sheet of node, rack, state and job.
        node_states: The state of each node: sinfo's output, as text or JSON.
        jobs: The running jobs: squeue's output, `kubectl get pods -A -o json`, or a sheet.
        rack_label: The Kubernetes label, or the sheet's column, whose value is a node's rack.
            Default: NVIDIA's, CoreWeave's, Topograph's or AWS's label.
        slice: Nodes that a job needs together in one rack: Slurm's --segment. Default: the largest
            power of two that a rack holds. Also segment.
        want: Slices that are to be free in all, counting those that already are. Default: one more
            than is free now.
        interval_s: Time between checkpoints, for jobs whose sheet does not say; 0 if they never
            save. Default: 0.
        restart_s: Time from a job's preemption to its first useful step, apart from queueing.
            Default: 600.
        protect: Ids, names, partitions, queues, users or namespaces that must stay; * matches
            anything.
        throughput_loss: Throughput that the waiting job would lose scattered, from `rackcost step-
            time`.
        events_per_week: How often such a plan would be carried out, to price it as a policy.
        price: USD for a GPU-hour, or a name from `rackcost show prices`. Default: reserved.
        table: A second table in place of the answers. "plans": A row for each plan, even if no job
            has to go. "racks": The racks in which nodes come free.
        data: A folder of your own tables.
    """
    return _answer("defrag", locals())


def diagnose(
    files: Paths | None = None,
    *,
    topology: Path | None = None,
    nodelist: Path | None = None,
    node_order: Names | None = None,
    model: Names | None = None,
    system: Names | None = None,
    gpus: Numbers | None = None,
    placement: Names | None = None,
    precision: Names | None = None,
    seq_len: Numbers | None = None,
    global_batch: Numbers | None = None,
    mtp_layers: Numbers | None = None,
    imbalance: Numbers | None = None,
    stack: Names | None = None,
    tp: Numbers | None = None,
    cp: Numbers | None = None,
    pp: Numbers | None = None,
    ep: Numbers | None = None,
    etp: Numbers | None = None,
    vpp: Numbers | None = None,
    micro_batch: Numbers | None = None,
    recompute: Names | None = None,
    recompute_layers: Numbers | None = None,
    dp_mode: Names | None = None,
    rank_order: Names | None = None,
    retune: Switch | None = None,
    searched: Names | None = None,
    nic_gbps: Numbers | None = None,
    oversubscription: Numbers | None = None,
    packed_step_s: Numbers | None = None,
    price: Numbers | None = None,
    layers: Numbers | None = None,
    hidden: Numbers | None = None,
    heads: Numbers | None = None,
    kv_heads: Numbers | None = None,
    head_dim: Numbers | None = None,
    ffn: Numbers | None = None,
    gated: Numbers | None = None,
    vocab: Numbers | None = None,
    tied: Numbers | None = None,
    experts: Numbers | None = None,
    top_k: Numbers | None = None,
    expert_ffn: Numbers | None = None,
    shared_experts: Numbers | None = None,
    dense_layers: Numbers | None = None,
    q_lora_rank: Numbers | None = None,
    kv_lora_rank: Numbers | None = None,
    rope_head_dim: Numbers | None = None,
    sliding_window: Numbers | None = None,
    sliding_layers: Numbers | None = None,
    sequence_parallel: Switch | None = None,
    flash_attention: Switch | None = None,
    grad_precision: Names | None = None,
    dispatcher: Names | None = None,
    ep_overlap: Switch | None = None,
    cuda_graphs: Switch | None = None,
    shard_gpus: Numbers | None = None,
    memory_margin: Numbers | None = None,
    filled_in: Names | None = None,
    measured_step_time_s: Numbers | None = None,
    segment: Names | None = None,
    table: str | None = None,
    data: Path | None = None,
    **unknown: Never,
) -> DataFrame:
    """Whether a training run is as fast as it should be, and what to change, from its log.

    Args:
        files: Logs and configs of one run, from Megatron-LM, Megatron-Bridge, NeMo or torchtitan.
        topology: `scontrol show topology`, `kubectl get nodes -o json` or a sheet of node and rack.
        nodelist: The job's nodes, such as 'gb[001-014,019-036]'. Default: SLURM_JOB_NODELIST, if
            the log prints it.
        node_order: The order in which nodes get ranks: by name, as in Slurm; by rack, as with
            Slurm's TopologyParam=BlockAsNodeRank; or as listed. One of names, blocks, listed.
            Default: names.
        model: A name from `rackcost show models`, a Hugging Face config.json or its folder, or a
            hub id.
        system: The hardware, from `rackcost show systems`. Default: the one whose GPU the log
            names, or gb200-nvl72.
        gpus: The GPUs of one job, such as 256. Default: what the files say.
        placement: Where the nodes land: packed (the fastest arrangement), in-order (racks filled
            one after another), scattered (a node a rack), N nodes in each rack, or a split such as
            18+14. Default: packed. Also segment.
        precision: The format of the matrix multiplies. One of bf16, fp8, mxfp8, nvfp4. Default:
            bf16.
        seq_len: Tokens in a sequence; 8k is 8,192. Default: the model's published recipe, or else
            4096.
        global_batch: Sequences in a step. Default: the model's published recipe, raised to one a
            GPU; or else 4 a GPU.
        mtp_layers: Multi-token prediction layers. Default: 0.
        imbalance: Tokens at the busiest GPU's experts over the mean, such as 1.3 for real routing.
            Default: 1.
        stack: The training software, from `rackcost show stacks`. Default: the nearest to the
            framework and its settings.
        tp: Tensor parallelism. Default: the fastest that fits.
        cp: Context parallelism. Default: the fastest that fits.
        pp: Pipeline stages. Default: the fastest that fits.
        ep: Expert parallelism. Default: the fastest that fits.
        etp: Tensor parallelism inside each expert. Default: the fastest that fits.
        vpp: Interleaved chunks in each pipeline stage. Default: the fastest that fits.
        micro_batch: Sequences in a micro-batch. Default: the fastest that fits.
        recompute: Activations that are rebuilt in the backward pass. One of none, selective, full.
            Default: the least that fits, with the margin if the layout is searched.
        recompute_layers: With full recompute: the layers of each stage that have it. The others are
            selective. Default: all if recompute full is given, or else the fewest that fit.
        dp_mode: What data parallelism shards: nothing, the optimizer, or everything. One of ddp,
            zero1, fsdp. Default: zero1.
        rank_order: Parallel dimensions from the innermost, whose ranks are neighbours. Default: tp-
            cp-ep-dp-pp.
        retune: Search the layout again for each placement, rather than hold the packed one.
        searched: For output that is fed back: the layout options that the search had chosen. With
            retune, the packed step to compare with searches these again.
        nic_gbps: The network rate of one GPU, in gigabits a second and one direction, in place of
            the system's own. Default: the system's own NIC.
        oversubscription: How many times the spine is slower than the NICs. It slows all traffic
            between racks; with 8-GPU nodes, only that of a scattered job, since packed nodes share
            their leaf switches. Default: 1.
        packed_step_s: Your own measured step when packed. The other placements then start from it.
        price: USD for a GPU-hour, or a name from `rackcost show prices`. Default: reserved.
        layers: Transformer layers.
        hidden: Hidden size.
        heads: Attention heads.
        kv_heads: Key-value heads. Without a model: as many as heads.
        head_dim: Size of a head, less MLA's rope part. Without a model: hidden / heads.
        ffn: Width of a dense MLP. Without a model: 4 x hidden, or 8/3 x if gated.
        gated: 1 for a gated MLP (SwiGLU), 0 for a plain one. Without a model: 1.
        vocab: Vocabulary size. Without a model: 128256.
        tied: 1 if the output head shares the input embedding.
        experts: Routed experts in a MoE layer; 0 for a dense model.
        top_k: Routed experts that a token uses.
        expert_ffn: Width of one expert. If unknown: that of the dense MLP.
        shared_experts: Shared experts, in widths of a routed one.
        dense_layers: Layers of a MoE model that have a dense MLP.
        q_lora_rank: MLA's query rank; 0 for none.
        kv_lora_rank: MLA's key-value rank; 0 for GQA.
        rope_head_dim: MLA's rope dimension.
        sliding_window: Tokens in a sliding window; 0 for none.
        sliding_layers: Layers that use the window. If unknown: all.
        sequence_parallel: TP also splits the norms and the residual stream. Default: that of stack.
        flash_attention: Attention scores stay out of memory. Default: that of stack.
        grad_precision: The format in which gradients are summed and exchanged. One of fp32, bf16.
            Default: that of stack.
        dispatcher: What sends tokens to their experts: NCCL's all-to-all, DeepEP or HybridEP. One
            of alltoall, deepep, hybridep. Default: that of stack.
        ep_overlap: Expert traffic runs behind another micro-batch's compute. Unless given, it is
            off with full recompute or in a pipeline with vpp 1, where Megatron refuses it. Default:
            that of stack.
        cuda_graphs: CUDA graphs replay the launches, as far as the stack can. Default: that of
            stack.
        shard_gpus: The GPUs that share one copy of what dp_mode shards, as in hybrid FSDP (HSDP).
            Default: all of dp x cp.
        memory_margin: The share of a GPU's memory that a search leaves free. A layout with less
            gets a warning. Default: 0.05.
        filled_in: Written by rackcost: the inputs that it worked out. When the sheet is fed back,
            those are worked out again unless you edited them. Clear this cell to keep them all as
            they are.
        measured_step_time_s: The measured time of one step. Default: the log's median after warm-
            up.
        table: A second table in place of the answers. "findings": What to change, by dollars a day.
            "steps": Each step in the log.
        data: A folder of your own tables.
    """
    return _answer("diagnose", locals())


def history(
    scenarios: DataFrame | Path | None = None,
    *,
    jobs: Path | None = None,
    topology: Path | None = None,
    events: Path | None = None,
    start: Path | None = None,
    end: Path | None = None,
    by: Names | None = None,
    timezone: Names | None = None,
    save: Path | None = None,
    name: Path | None = None,
    system: Names | None = None,
    price: Numbers | None = None,
    slice: Numbers | None = None,
    rack_label: Path | None = None,
    planned: Path | None = None,
    date_order: Names | None = None,
    throughput_loss: Numbers | None = None,
    interval_s: Numbers | None = None,
    checkpoint_s: Numbers | None = None,
    restart_s: Numbers | None = None,
    backfill: Numbers | None = None,
    model: Names | None = None,
    precision: Names | None = None,
    seq_len: Numbers | None = None,
    global_batch: Numbers | None = None,
    mtp_layers: Numbers | None = None,
    imbalance: Numbers | None = None,
    stack: Names | None = None,
    tp: Numbers | None = None,
    cp: Numbers | None = None,
    pp: Numbers | None = None,
    ep: Numbers | None = None,
    etp: Numbers | None = None,
    vpp: Numbers | None = None,
    micro_batch: Numbers | None = None,
    segment: Numbers | None = None,
    table: str | None = None,
    data: Path | None = None,
    **unknown: Never,
) -> DataFrame:
    """Where last month's GPU-hours went, from Slurm's accounting.

    Args:
        jobs: Slurm's accounting, as text or JSON. The end of --help has the sacct command.
            Required.
        topology: The racks: `scontrol show topology`, topology.conf, topology.yaml, `kubectl get
            nodes -o json`, or a sheet of node, rack, state and job.
        events: When nodes were down: `sacctmgr -P show event Event=Node Start=DATE`, or another
            outage log. It needs topology.
        start: When the period begins: sacct's DATE. Default: the first run's start.
        end: When it ends; a date alone is the midnight that begins it. Default: the last time in
            the file.
        by: What a row adds up. One of outcome, account, user, partition, job, week. Default:
            outcome.
        timezone: The cluster's time zone, for Unix times such as those of sacct --json. Default:
            UTC.
        save: Save the failure rates and the job mix in this folder.
        name: Their name, as a system and as a job mix.
        system: The hardware, from `rackcost show systems`. Default: gb200-nvl72.
        price: USD for a GPU-hour, or a name from `rackcost show prices`. Default: reserved.
        slice: The slice that a waiting job wants, if it asked for no segment. Default: the largest
            power of two that a rack holds. Also segment.
        rack_label: The Kubernetes label, or the sheet's column, whose value is a node's rack.
            Default: NVIDIA's, CoreWeave's, Topograph's or AWS's label.
        planned: Words that mark a reason or state as planned, with commas between; none counts all.
            Default: maint,planned,scheduled,upgrade,reboot asap,reboot requested,powered
            down,future.
        date_order: How to read a date such as 01/02/2026, where the log does not show it. One of
            dmy, mdy, ymd.
        throughput_loss: What a split run loses of its speed, for an estimate of the tax. Or give
            model.
        interval_s: Time between checkpoints, for the work lost; 0 if jobs never save. Default:
            3600.
        checkpoint_s: Time to write one checkpoint. Default: 60.
        restart_s: Time from a failure until training runs again, with a healthy node at hand.
            Default: 600.
        backfill: Share of the idle nodes' cost that preemptible work wins back. Default: 0.
        model: A name from `rackcost show models`, a Hugging Face config.json or its folder, or a
            hub id.
        precision: The format of the matrix multiplies. One of bf16, fp8, mxfp8, nvfp4. Default: as
            in `step-time`.
        seq_len: Tokens in a sequence; 8k is 8,192. Default: as in `step-time`.
        global_batch: Sequences in a step. Default: as in `step-time`.
        mtp_layers: Multi-token prediction layers. Default: as in `step-time`.
        imbalance: Tokens at the busiest GPU's experts over the mean, such as 1.3 for real routing.
            Default: as in `step-time`.
        stack: The training software, from `rackcost show stacks`. Default: as in `step-time`.
        tp: Tensor parallelism. Default: as in `step-time`.
        cp: Context parallelism. Default: as in `step-time`.
        pp: Pipeline stages. Default: as in `step-time`.
        ep: Expert parallelism. Default: as in `step-time`.
        etp: Tensor parallelism inside each expert. Default: as in `step-time`.
        vpp: Interleaved chunks in each pipeline stage. Default: as in `step-time`.
        micro_batch: Sequences in a micro-batch. Default: as in `step-time`.
        table: A second table in place of the answers. "summary": The period's totals. "advice": The
            changes that would have saved most. "splits": Each split run. "nodes": Each node that
            failed. "waits": Each wait for whole slices. "rates": The fitted failure rates. "mix":
            The job mix. "timeline": GPU-hours by outcome over time.
        data: A folder of your own tables.
    """
    return _answer("history", locals())


def calibrate_nccl(
    logs: Paths | None = None,
    *,
    system: Names | None = None,
    op: Names | None = None,
    gpus_per_domain: Numbers | None = None,
    nic_gbps: Numbers | None = None,
    include_slow: Switch | None = None,
    rows: Switch | None = None,
    save: Path | None = None,
    name: Path | None = None,
    table: str | None = None,
    data: Path | None = None,
    **unknown: Never,
) -> DataFrame:
    """Fit your fabric's latency and efficiency to nccl-tests logs.

    Args:
        logs: Output of nccl-tests or rccl-tests, as text or JSON.
        system: The hardware that ran the tests, from `rackcost show systems`. Default: the system
            whose GPU the logs name.
        op: The collective of a log that does not show it: all-reduce, all-gather, reduce-scatter,
            all-to-all or send-recv.
        gpus_per_domain: A run's GPUs in each NVLink domain, which a log does not show. If left out,
            its nodes are spread evenly over the fewest domains.
        nic_gbps: The network rate of one GPU, in gigabits a second and one direction, in place of
            the system's own. Default: the system's own NIC.
        include_slow: Fit the runs that are flagged as slow, too.
        rows: List each timing that was read, in place of the fit.
        save: Save the fit as a system in this folder, for --data.
        name: The name of the saved system.
        table: A second table in place of the answers. "runs": Each run in the logs: its health, and
            its error before and after the fit.
        data: A folder of your own tables.
    """
    return _answer("calibrate nccl", locals())


def calibrate_runs(
    files: Paths | None = None,
    *,
    save: Path | None = None,
    name: Path | None = None,
    model: Names | None = None,
    system: Names | None = None,
    gpus: Numbers | None = None,
    placement: Names | None = None,
    precision: Names | None = None,
    seq_len: Numbers | None = None,
    global_batch: Numbers | None = None,
    mtp_layers: Numbers | None = None,
    imbalance: Numbers | None = None,
    stack: Names | None = None,
    tp: Numbers | None = None,
    cp: Numbers | None = None,
    pp: Numbers | None = None,
    ep: Numbers | None = None,
    etp: Numbers | None = None,
    vpp: Numbers | None = None,
    micro_batch: Numbers | None = None,
    recompute: Names | None = None,
    recompute_layers: Numbers | None = None,
    dp_mode: Names | None = None,
    rank_order: Names | None = None,
    retune: Switch | None = None,
    searched: Names | None = None,
    nic_gbps: Numbers | None = None,
    oversubscription: Numbers | None = None,
    price: Numbers | None = None,
    layers: Numbers | None = None,
    hidden: Numbers | None = None,
    heads: Numbers | None = None,
    kv_heads: Numbers | None = None,
    head_dim: Numbers | None = None,
    ffn: Numbers | None = None,
    gated: Numbers | None = None,
    vocab: Numbers | None = None,
    tied: Numbers | None = None,
    experts: Numbers | None = None,
    top_k: Numbers | None = None,
    expert_ffn: Numbers | None = None,
    shared_experts: Numbers | None = None,
    dense_layers: Numbers | None = None,
    q_lora_rank: Numbers | None = None,
    kv_lora_rank: Numbers | None = None,
    rope_head_dim: Numbers | None = None,
    sliding_window: Numbers | None = None,
    sliding_layers: Numbers | None = None,
    sequence_parallel: Switch | None = None,
    flash_attention: Switch | None = None,
    grad_precision: Names | None = None,
    dispatcher: Names | None = None,
    ep_overlap: Switch | None = None,
    cuda_graphs: Switch | None = None,
    shard_gpus: Numbers | None = None,
    memory_margin: Numbers | None = None,
    filled_in: Names | None = None,
    segment: Names | None = None,
    table: str | None = None,
    data: Path | None = None,
    **unknown: Never,
) -> DataFrame:
    """Fit a training stack of your own to your measured runs.

    Args:
        files: Sheets of step-time's inputs with measured_step_time_s, or logs: one for each run.
        save: Save the fit as a stack in this folder, for --data.
        name: The name of the saved stack.
        model: A name from `rackcost show models`, a Hugging Face config.json or its folder, or a
            hub id.
        system: The hardware, from `rackcost show systems`. Default: what the files say, or else as
            in `diagnose`.
        gpus: The GPUs of one job, such as 256. Default: what the files say, or else as in
            `diagnose`.
        placement: Where the nodes land: packed (the fastest arrangement), in-order (racks filled
            one after another), scattered (a node a rack), N nodes in each rack, or a split such as
            18+14. Default: what the files say, or else as in `diagnose`. Also segment.
        precision: The format of the matrix multiplies. One of bf16, fp8, mxfp8, nvfp4. Default:
            what the files say, or else as in `diagnose`.
        seq_len: Tokens in a sequence; 8k is 8,192. Default: what the files say, or else as in
            `diagnose`.
        global_batch: Sequences in a step. Default: what the files say, or else as in `diagnose`.
        mtp_layers: Multi-token prediction layers. Default: what the files say, or else as in
            `diagnose`.
        imbalance: Tokens at the busiest GPU's experts over the mean, such as 1.3 for real routing.
            Default: what the files say, or else as in `diagnose`.
        stack: The training software, from `rackcost show stacks`. Default: what the files say, or
            else as in `diagnose`.
        tp: Tensor parallelism. Default: what the files say, or else as in `diagnose`.
        cp: Context parallelism. Default: what the files say, or else as in `diagnose`.
        pp: Pipeline stages. Default: what the files say, or else as in `diagnose`.
        ep: Expert parallelism. Default: what the files say, or else as in `diagnose`.
        etp: Tensor parallelism inside each expert. Default: what the files say, or else as in
            `diagnose`.
        vpp: Interleaved chunks in each pipeline stage. Default: what the files say, or else as in
            `diagnose`.
        micro_batch: Sequences in a micro-batch. Default: what the files say, or else as in
            `diagnose`.
        recompute: Activations that are rebuilt in the backward pass. One of none, selective, full.
            Default: what the files say, or else as in `diagnose`.
        recompute_layers: With full recompute: the layers of each stage that have it. The others are
            selective. Default: what the files say, or else as in `diagnose`.
        dp_mode: What data parallelism shards: nothing, the optimizer, or everything. One of ddp,
            zero1, fsdp. Default: what the files say, or else as in `diagnose`.
        rank_order: Parallel dimensions from the innermost, whose ranks are neighbours. Default:
            what the files say, or else as in `diagnose`.
        retune: Search the layout again for each placement, rather than hold the packed one.
        searched: For output that is fed back: the layout options that the search had chosen. With
            retune, the packed step to compare with searches these again.
        nic_gbps: The network rate of one GPU, in gigabits a second and one direction, in place of
            the system's own. Default: what the files say, or else as in `diagnose`.
        oversubscription: How many times the spine is slower than the NICs. It slows all traffic
            between racks; with 8-GPU nodes, only that of a scattered job, since packed nodes share
            their leaf switches. Default: what the files say, or else as in `diagnose`.
        price: USD for a GPU-hour, or a name from `rackcost show prices`. Default: what the files
            say, or else as in `diagnose`.
        layers: Transformer layers.
        hidden: Hidden size.
        heads: Attention heads.
        kv_heads: Key-value heads. Without a model: as many as heads.
        head_dim: Size of a head, less MLA's rope part. Without a model: hidden / heads.
        ffn: Width of a dense MLP. Without a model: 4 x hidden, or 8/3 x if gated.
        gated: 1 for a gated MLP (SwiGLU), 0 for a plain one. Without a model: 1.
        vocab: Vocabulary size. Without a model: 128256.
        tied: 1 if the output head shares the input embedding.
        experts: Routed experts in a MoE layer; 0 for a dense model.
        top_k: Routed experts that a token uses.
        expert_ffn: Width of one expert. If unknown: that of the dense MLP.
        shared_experts: Shared experts, in widths of a routed one.
        dense_layers: Layers of a MoE model that have a dense MLP.
        q_lora_rank: MLA's query rank; 0 for none.
        kv_lora_rank: MLA's key-value rank; 0 for GQA.
        rope_head_dim: MLA's rope dimension.
        sliding_window: Tokens in a sliding window; 0 for none.
        sliding_layers: Layers that use the window. If unknown: all.
        sequence_parallel: TP also splits the norms and the residual stream. Default: what the files
            say, or else as in `diagnose`.
        flash_attention: Attention scores stay out of memory. Default: what the files say, or else
            as in `diagnose`.
        grad_precision: The format in which gradients are summed and exchanged. One of fp32, bf16.
            Default: what the files say, or else as in `diagnose`.
        dispatcher: What sends tokens to their experts: NCCL's all-to-all, DeepEP or HybridEP. One
            of alltoall, deepep, hybridep. Default: what the files say, or else as in `diagnose`.
        ep_overlap: Expert traffic runs behind another micro-batch's compute. Unless given, it is
            off with full recompute or in a pipeline with vpp 1, where Megatron refuses it. Default:
            what the files say, or else as in `diagnose`.
        cuda_graphs: CUDA graphs replay the launches, as far as the stack can. Default: what the
            files say, or else as in `diagnose`.
        shard_gpus: The GPUs that share one copy of what dp_mode shards, as in hybrid FSDP (HSDP).
            Default: what the files say, or else as in `diagnose`.
        memory_margin: The share of a GPU's memory that a search leaves free. A layout with less
            gets a warning. Default: what the files say, or else as in `diagnose`.
        filled_in: Written by rackcost: the inputs that it worked out. When the sheet is fed back,
            those are worked out again unless you edited them. Clear this cell to keep them all as
            they are.
        table: A second table in place of the answers. "runs": Each run: its inputs, and its error
            before, after and left out.
        data: A folder of your own tables.
    """
    return _answer("calibrate runs", locals())


def calibrate_outages(
    files: Paths | None = None,
    *,
    fleet_nodes: Numbers | None = None,
    system: Names | None = None,
    since: Path | None = None,
    until: Path | None = None,
    planned: Path | None = None,
    date_order: Names | None = None,
    save: Path | None = None,
    name: Path | None = None,
    table: str | None = None,
    data: Path | None = None,
    **unknown: Never,
) -> DataFrame:
    """Fit MTBF, repair time and correlation to your outage log.

    Args:
        files: Outage logs: the output of `sacctmgr -P show event Event=Node Start=DATE`, a sheet of
            node, start and end, or a trace of fault_start and fault_end events.
        fleet_nodes: The number of nodes that the log watches, since those that never failed are not
            in it. Required.
        system: The hardware that the log is from: the base of the saved system. Default:
            gb200-nvl72.
        since: When the log begins: sacctmgr's Start. If left out, at its first record.
        until: When the log ends. If left out, at its last time.
        planned: Words that mark a reason or state as planned, with commas between; none counts all.
            Default: maint,planned,scheduled,upgrade,reboot asap,reboot requested,powered
            down,future.
        date_order: How to read a date such as 01/02/2026, where the log does not show it. One of
            dmy, mdy, ymd.
        save: Save the fit as a system in this folder, for --data.
        name: The name of the saved system.
        table: A second table in place of the answers. "replay": Usable capacity in the log and by
            the model.
        data: A folder of your own tables.
    """
    return _answer("calibrate outages", locals())


def validate(
    studies: Paths | None = None,
    *,
    rows: Switch | None = None,
    data: Path | None = None,
    **unknown: Never,
) -> DataFrame:
    """Error against published measurements, fitted and held out.

    Args:
        studies: Only these: collectives, training, memory, serving.
        rows: List each measurement, not the summary.
        data: A folder of your own tables.
    """
    return _answer("validate", locals())


def audit(
    scenarios: DataFrame | Path | None = None,
    *,
    data: Path | None = None,
    **unknown: Never,
) -> DataFrame:
    """The claims in circulation about NVL72, recomputed.

    Args:
        data: A folder of your own tables.
    """
    return _answer("audit", locals())


def show_systems(
    names: Paths | None = None,
    *,
    data: Path | None = None,
    **unknown: Never,
) -> DataFrame:
    """The systems in the catalog, with their chips and links.

    Args:
        names: Only these; all if none is named.
        data: A folder of your own tables.
    """
    return _answer("show systems", locals())


def show_models(
    names: Paths | None = None,
    *,
    data: Path | None = None,
    **unknown: Never,
) -> DataFrame:
    """The models in the catalog, or a config.json, with parameter counts.

    Args:
        names: Only these; all if none is named.
        data: A folder of your own tables.
    """
    return _answer("show models", locals())


def show_prices(
    names: Paths | None = None,
    *,
    data: Path | None = None,
    **unknown: Never,
) -> DataFrame:
    """Prices for a GPU-hour, with provider, date and source.

    Args:
        names: Only these; all if none is named.
        data: A folder of your own tables.
    """
    return _answer("show prices", locals())


def show_stacks(
    names: Paths | None = None,
    *,
    data: Path | None = None,
    **unknown: Never,
) -> DataFrame:
    """The training software stacks that the step was fitted for.

    Args:
        names: Only these; all if none is named.
        data: A folder of your own tables.
    """
    return _answer("show stacks", locals())
