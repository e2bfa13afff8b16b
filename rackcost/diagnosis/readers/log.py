"""One file, streamed: its settings, its steps and its peak memory."""

from __future__ import annotations

import io
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from rackcost.diagnosis.readers import configs
from rackcost.diagnosis.readers.configs import Pairs
from rackcost.diagnosis.readers.steps import NO_STEPS, STEP_LINES, StepLine, joined, parse_steps
from rackcost.errors import InputError
from rackcost.formulas.arrays import GIB, GIGA
from rackcost.inputs.files.text_files import COLOUR_CODE, decode, encoding_of, opened, shown_name

_BLOCK_CHARACTERS = 2**21
_LARGEST_CONFIG = 2**18  # also what is kept of one block for the next, so that none is cut
_LONGEST_LINE = 2**16
_MOST_KEYS = 50_000
# Every rank may print the same thing, and the last holds: a block's latest few are enough.
_LATEST = 12

_PASTED_COLOUR = re.compile(r"(?:\^\[|\\x1b|\\033|\\u001b)?\[[0-9;]{1,24}m")  # without its escape
_ARGUMENT = re.compile(r" \.\.+ +(\[[^\]\n]*\]|\([^\n]*\)|\S+)")
_HEADING = re.compile(rf"(.*?)(?<![\w.-])\"?({'|'.join(configs.SECTIONS)})\"?: ?\{{?")
_MEMORY = re.compile(
    r"memory \(([MG])B\)[^\n\[]{0,600}?max[ _-]allocated[a-z_-]*: *(\d{1,9}(?:\.\d+)?)\s"
)
_SCRIPT = re.compile(r"\A\s*#!|^#SBATCH|^\s*(?:export +)?\w+=[(\"$]|^(?:import|from) \w+", re.M)
_SCRIPT_ENDINGS = (".sh", ".bash", ".sbatch", ".slurm", ".sub", ".py")
# If one of these changes in a restart, the steps before it were another job's.
_JOB_KEY = re.compile(
    r"(parallel_size|_degree|batch_size|world_size|seq_len|seq_length|granularity|\bnum_layers"
    r"|\bhidden_size|\bfp8|dispatcher_type|log\.(mesh|model|recompute|\w+_tokens))$"
)
_START = "log.start"

# What a line states, by text that is quick to look for. Named groups become keys under "log.".
_FACTS = {
    "using world size: ": r"size: (?P<gpus>\d+)(?:.*context-parallel size: (?P<cp>\d+))?"
    r"(?:.*, tensor-model-parallel size: (?P<tp>\d+), .*?pipeline-model-parallel size: "
    r"(?P<pp>\d+))?",
    "batches to constant ": r"constant (?P<micro_batches>\d+)",
    "dummy tokens (new size: ": r"new size: (?P<vocab>\d+)\)",
    "start of training step] ": r"(?P<start>start)",
    "| consumed tokens: ": r"samples: +(?P<samples>\d+) \| consumed tokens: +(?P<tokens>\d+) ",
    "mixed_precision: ": r"(?<![\w.])mixed_precision: (?P<mixed_precision>\w+)",
    "processes registered. ": r"(?P<start>Starting) with (?P<gpus>\d+) processes",
    " parallel group: [": r"has (?:tensor model parallel group: (?P<tp_group>.*)"
    r"|pipeline model parallel group: (?P<pp_group>.*)|context parallel group: (?P<cp_group>.*)"
    r"|expert model parallel group: (?P<ep_group>.*))",
    "| global_batch_size: ": r"global_batch_size: (?P<global_batch>\d+) ",
    "| peak_memory_usage: ": r"peak_memory_usage: (?P<reserved_bytes>\d+) ",
    "INFO - Building ": r"Building (?:\d-D )?device mesh with (?P<mesh>.*)"
    r"|Building (?P<model>[\w.]+ (?:\d[\w.-]*|debug\w*))(?: with (?P<model_args>.*))? ?$",
    "initialized with local batch size": r"local batch size (?P<local_batch>\d+)"
    r"(?:.*global batch size (?P<global_batch>\d+))?(?:.*sequence length (?P<seq_len>\d+))?",
    " tokens per DP rank, ": r"with (?P<local_tokens>\d+) tokens per DP rank, (?P<step_tokens>\d+) "
    r"tokens per train step.*maximum context length (?P<seq_len>\d+)",
    "Training starts at step": r"(?P<start>starts)(?:.*local batch size (?P<local_batch>\d+)"
    r".*global batch size (?P<global_batch>\d+).*sequence length (?P<seq_len>\d+))?",
    "INFO - Applied ": r"Applied (?:(?P<recompute>\w+) activation checkpointing"
    r"|.*?(?P<sharding>FSDP|HSDP|DDP)|.*sequence_parallel=(?P<sequence_parallel>\w+))",
    " microbatches and ": r"(?P<micro_batches>\d+) microbatches and (?P<stages>\d+) stages",
    " training active": r"(?P<quantized>Float8|MXFP8|NVFP4)[\w ]* training active",
    "INFO - Swapped to ": r"Swapped to (?P<quantized>Float8|MX)",
    "INFO - Converted ": r"Converted .* to (?:dynamic )?(?P<quantized>Float8|MXFP8|NVFP4)",
    " capacity: ": r"[A-Z]+ capacity: (?P<gpu>.*) with ",
    "GPU 0: NVIDIA ": r"GPU 0: (?P<gpu>[^(]*)",
    "_NODELIST": r"SLURM_(?:JOB_)?NODELIST ?[=:] ?'?(?P<nodelist>[\w.,\[\]-]+)",
}
_CONFIG_KEYS = {"mixed_precision": "mixed_precision"}  # a later section of that name replaces it
_COMMANDS = ("torchtitan.train ", "torchtitan/train.py ", "-parallel-size", "_parallel_size=")


class RunFile:
    """What one file says. If the job changed within it, that is the last job."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.values: dict[str, Any] = {}
        self.is_config = False
        self.steps = NO_STEPS
        self.step_line: StepLine | None = None
        self.memory_gib: dict[str, float] = {}  # by kind: allocated or reserved
        self.dropped_steps = False
        self._places: dict[str, int] = {}
        self._job_of_steps: dict[str, str] = {}
        self._started = False

    def job(self) -> dict[str, str]:
        return {
            key: value.lower()
            for key, value in self.values.items()
            if isinstance(value, str) and _JOB_KEY.search(key)
        }

    def scan(self, text: str, earlier: str, offset: int) -> None:
        """A block of whole lines, which follows ``earlier`` and starts at ``offset``."""
        found = [*_arguments(text), *_facts(text), *_sections(earlier + text, len(earlier))]
        cursor = 0
        for place, pairs in sorted(found, key=lambda each: each[0]):
            for key, value in pairs:
                if place > cursor and (key == _START or _JOB_KEY.search(key)):
                    self._measurements(text[cursor:place])
                    cursor = place
                self._started |= key == _START
                if offset + place >= self._places.get(key, 0) and len(self.values) < _MOST_KEYS:
                    self.values[key], self._places[key] = value, offset + place
        self._measurements(text[cursor:])

    def forget_another_job(self) -> None:
        job = self.job()
        if any(job[key] != value for key, value in self._job_of_steps.items() if key in job):
            self.dropped_steps |= len(self.steps.number) > 0
            self.steps, self.memory_gib = NO_STEPS, {}
        self._job_of_steps = job

    def _measurements(self, text: str) -> None:
        reports = _MEMORY.findall(text) if "B) | " in text else []
        steps, kind, reserved_gib = NO_STEPS, self.step_line, 0.0
        for each in STEP_LINES[: STEP_LINES.index(kind) + 1 if kind else None]:
            if each.trigger in text:
                steps, reserved_gib = parse_steps(each, text, self.steps)
                if len(steps.number):
                    kind = each
                    break
        if not (reports or len(steps.number)):
            return
        self.forget_another_job()
        if len(steps.number):
            steps.starts[0], self._started = self._started, False
            self.steps = joined([self.steps if kind is self.step_line else NO_STEPS, steps])
            self.step_line = kind
        # Megatron's MB are MiB; Bridge's GB are decimal.
        sizes = (float(size) * (2**20 if unit == "M" else GIGA) / GIB for unit, size in reports)
        for name, gib in (("allocated", max(sizes, default=0)), ("reserved", reserved_gib)):
            self.memory_gib[name] = max(gib, self.memory_gib.get(name, 0))


def read_file(path: str) -> RunFile:
    file, earlier, offset, head = RunFile(shown_name(path)), "", 0, ""
    for text in _blocks(path):
        text = COLOUR_CODE.sub("", text).replace("\xa0", " ")
        text = _PASTED_COLOUR.sub("", text) if "[39m" in text or "[0m" in text else text
        head = head or text[: _LARGEST_CONFIG + 1]
        file.scan(text, earlier, offset)
        earlier, offset = (earlier + text)[-_LARGEST_CONFIG:], offset + len(text)
    file.forget_another_job()
    if file.step_line or {"world_size", "log.gpus", "log.mesh"} & file.values.keys():
        return file
    if path.lower().endswith(_SCRIPT_ENDINGS):
        raise _script(file.name)
    config = configs.read_config(head, file.name) if len(head) <= _LARGEST_CONFIG else {}
    if config.keys() & set(configs.SECTIONS) or "num_layers" in config:
        file.values, file.is_config = config, True
    elif _SCRIPT.search(head) and "model.num_layers" not in file.values:
        raise _script(file.name)
    return file


def _script(name: str) -> InputError:
    return InputError(
        f"{name} is a script, and rackcost runs nothing: give the job's log, which prints the "
        "arguments as they were resolved"
    )


def _blocks(path: str) -> Iterator[str]:
    with opened(path) as file:
        head, encoding = file.peek(), "utf-8"
        if b"\0" in head or not head.isascii():
            encoding = encoding_of(head)
            decode(head[:64], shown_name(path))  # refuses an archive; later NULs are a crash's
        reader = io.TextIOWrapper(file, encoding, "replace")
        while text := reader.read(_BLOCK_CHARACTERS):
            text += reader.readline(_LONGEST_LINE)
            yield text.replace("\ufeff", "").removesuffix("\n") + "\n"


def _latest(text: str, trigger: str, most: int = _LATEST) -> Iterator[tuple[int, str]]:
    """The last lines that hold ``trigger``, and where each starts."""
    end = len(text)
    for _ in range(most):
        if (at := text.rfind(trigger, 0, end)) < 0:
            return
        end = text.rfind("\n", 0, at) + 1
        yield end, text[max(end, at - _LONGEST_LINE) : text.find("\n", at)][: 2 * _LONGEST_LINE]


def _arguments(text: str) -> Iterator[tuple[int, Pairs]]:
    """Megatron's `name ..... value` lines. DeepSpeed's own have a world_size that is not one."""
    dumps = [place for place, _ in _latest(text, "-- arguments --", 3)]
    if " .." not in text:
        return
    for found in _ARGUMENT.finditer(text, dumps[-1] if len(dumps) == 3 else 0):
        before = text[max(found.start() - 200, 0) : found.start()].rpartition("\n")[2]
        key = before.rpartition(" ")[2]
        if key.isidentifier() and ("config.py" not in before or key.startswith("zero_")):
            yield found.start(), iter([(key, found[1])])


def _facts(text: str) -> Iterator[tuple[int, Pairs]]:
    for trigger, pattern in _FACTS.items():
        for place, line in _latest(text, trigger):
            if found := re.search(pattern, line[:2000].rstrip() + " " * ("|" in line)):
                stated = found.groupdict().items()
                yield place, ((_CONFIG_KEYS.get(k, f"log.{k}"), v) for k, v in stated if v)
    for trigger in _COMMANDS:
        for place, line in _latest(text, trigger, 2):
            if re.search(r"\.py |torchtitan", line) and "$" not in line:
                yield place, iter([("log.command", "true"), *configs.command_line(line)])
    for place, line in _latest(text, "Running with ", 2):
        with suppress(ValueError):
            yield place, configs.flattened(configs.parse_yaml("{" + line.partition("{")[2]))


def _sections(text: str, new_from: int) -> Iterator[tuple[int, Pairs]]:
    for heading in ("{}:\n", '"{}": {{\n'):  # of YAML, and of JSON
        for section in configs.SECTIONS if heading.format("")[-4:] in text else ():
            for place, line in _latest(text, heading.format(section), 3):
                if (found := _HEADING.fullmatch(line[-500:])) and found[2] == section:
                    body = text[place + len(line) + 1 : place + _LARGEST_CONFIG]
                    yield place - new_from, configs.printed_section(found[1], section, body)
