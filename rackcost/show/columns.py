"""What ``show`` takes, and the columns of each of its tables."""

from rackcost.catalog.shape_options import LayerSizes
from rackcost.engine.calculator import Result
from rackcost.formulas.transformer import Shape
from rackcost.inputs.columns import Column, Columns
from rackcost.inputs.options import Option

Listed = Result[type[Columns]]  # its details are the group of the table that is listed

NAMES = Option("texts", "Only these; all if none is named.", name="names", echo="never")


class Entry(Columns):
    name = Column("text", "The name to use in other commands.")
    aliases = Column("text", "Other names for it.")
    source = Column("text", "Where the figures come from.")
    note = Column("text", "What to know about them.")


class Systems(Columns):
    accelerator = Column("text", "The GPU.")
    gpus_per_node = Column("count", "GPUs in a node.")
    nodes_per_domain = Column("count", "Nodes in an NVLink domain.")
    scale_up_gb_s = Column("number", "NVLink rate of one GPU, in one direction.")
    scale_up_topology = Column("text", "switch, or mesh: full rate only among all its GPUs.")
    switch_chips = Column("count", "NVLink switch chips in a domain.")
    nic_gbps = Column("number", "Network rate of one GPU, in gigabits a second.")
    power_kw_per_domain = Column("number", "Power of one domain.")
    bf16_tflops = Column("number", "Dense BF16 peak.")
    fp8_tflops = Column("number", "Dense FP8 peak; blank if the chip lacks it.")
    fp4_tflops = Column("number", "Dense FP4 peak; blank if the chip lacks it.")
    hbm_gib = Column("number", "Memory; nominal for some chips.")
    usable_gib = Column("number", "The part of it that software can use.", release=2)
    hbm_gb_s = Column("number", "Memory bandwidth.")


class Sizes(Columns):
    params = Column("count", "Weights of the text model, without MTP layers.")
    active_params = Column("count", "Weights that one token uses, with both embedding tables.")
    kv_bytes_per_token = Column("count", "KV cache of one token in bf16, over all layers.")


class Kinds(Columns, release=2):
    growing_kv_bytes_per_token = Column(
        "count", "What each further token adds to a long context's cache, in bf16: no windows."
    )
    state_bytes_per_sequence = Column(
        "count", "State of the linear-attention and Mamba layers: fp32, with convolutions in bf16."
    )
    layer_kinds = Column("text", "How many layers of each kind it has.")
    stored_precision = Column("text", "Format of its quantised weights, which serve defaults to.")
    stored_attention_precision = Column("text", "That of its attention, if it differs.")


class Models(Columns):
    seq_len = Column("count", "Sequence length of the published recipe.")
    global_batch = Column("count", "Global batch of the published recipe.")


class Prices(Columns):
    system = Column("text", "The system that is priced.")
    name = Entry.name
    usd_per_gpu_hour = Column("usd", "The price.")
    provider = Column("text", "Who quotes it.")
    kind = Column("text", "owned, reserved or on-demand.")
    as_of = Column("text", "Its date.")
    source, note = Entry.source, Entry.note


class Stacks(Columns):
    name = Entry.name
    flash_attention = Column("switch", "Whether attention scores stay out of memory.")
    sequence_parallel = Column("switch", "Whether TP also splits the norms.", release=2)
    grad_precision = Column("text", "The format in which gradients are summed.", release=2)
    dispatcher = Column("text", "What sends tokens to their experts.", release=2)
    ep_overlap = Column("switch", "Whether expert traffic runs behind compute.", release=2)
    cuda_graphs = Column("switch", "Whether CUDA graphs replay the launches.", release=2)
    note = Column("text", "The software that it stands for.")


_SHAPE = [
    Column("number" if name == "shared_experts" else "count", "As in models.csv.", name=name)
    for name in Shape._fields
    if name not in Shape._field_defaults
]
_LAYER_SIZES = [Column("count", size.help, name=size.name, release=2) for size in LayerSizes]
SYSTEM_COLUMNS = (Entry.name, *Systems, Entry.aliases, Entry.source, Entry.note)
MODEL_COLUMNS = (
    Entry.name,
    *Sizes,
    *_SHAPE,
    *Models,
    Entry.aliases,
    Entry.source,
    Entry.note,
    *Kinds,
    *_LAYER_SIZES,
)
