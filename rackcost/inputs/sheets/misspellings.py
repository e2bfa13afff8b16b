"""Telling a misspelt option, whose cells would be ignored, from a label of the user's own."""

import re
from collections.abc import Sequence
from difflib import SequenceMatcher

from rackcost.inputs.options import Option
from rackcost.inputs.sheets.header_names import column_name, split_unit, squashed

_EVIDENCE_PREFIXES = ("measured_", "run_")
# Everyday labels that lie one slip away from some option.
_LABELS = (
    "case|code|job|label|name|notes?|player|project|ranks?|site|side|stock|time|top|tracks?|type"
    "|year"
)
# What other tools call an option, as squashed patterns.
_OTHER_NAMES = {
    "seq_len": "(seq|sequence|context|maxseq)(len|length)?",
    "global_batch": "gbs|(global)?batch(size)?",
    "micro_batch": "mbs",
    "batch": "batchsize",
    "tp": "tensor(model)?parallel(ism|size)?",
    "pp": "pipeline(model)?parallel(ism|size)?",
    "cp": "contextparallel(ism|size)?",
    "ep": "expert(model)?parallel(ism|size)?",
    "gpus": "worldsize",
    "system": "gpu(type|model)",
    "size": "(message|msg)size",
    "recompute": "recomputation",
    "input_len": "isl|(input|prompt)(tokens|len|length)",
    "output_len": "osl|outputtokens",
    "max_ttft_s": "(max)?(ttft|timetofirsttoken)(m?s)?",
    "min_tokens_per_s_per_user": "(min)?tok(en)?s?(per)?s(ec|econd)?(per)?user",
    "node_mtbf_days": "(node)?mt[bt]f(days|hours|years)?",
    "repair_days": "mttr(days|hours)?",
    "price": "priceper(gpu)?(h|hr|hour)",
    "usd_per_gpu_hour": "price|usd",
    "accelerator": "gpu|chip",
}
_FILLER = r"^(?:num|number_of|no_of|n|total)_|_(?:count|size|degree|time|name|usd|pct|percent)$"
_UNIT_ENDING = r"_(?:s|us|days|hours|gbps|gb_s|gib|tflops|w)$"
_SHORTEST_SLIP = 3  # any two letters are one slip away from tp, pp, cp or ep
_LONG_NAME = 6  # letters; in a shorter one, two slips make another word
_SIMILARITY = 0.8


def meant_option(header: str, options: Sequence[Option]) -> str:
    """The option that a header was probably meant to name, or "".

    >>> options = [Option("count", name=name) for name in ("nodes", "seq_len", "tp")]
    >>> [meant_option(header, options) for header in ("tpp", "seq_length", "notes", "id")]
    ['tp', 'seq_len', '', '']
    """
    typed = column_name(split_unit(header)[0])
    if re.fullmatch(_LABELS, typed) or typed.startswith(_EVIDENCE_PREFIXES):
        return ""
    near = [
        (similarity(typed, name), option.name)
        for option in options
        for name in (option.name, *option.aliases)
        if _is_other_name(typed, name) or is_misspelling(typed, name)
    ]
    return max(near, key=lambda each: each[0])[1] if near else ""


def is_misspelling(typed: str, name: str) -> bool:
    """One slip of the finger away, or a longer name with most of its letters.

    >>> is_misspelling("modle", "model"), is_misspelling("team", "tp")
    (True, False)
    """
    one, two = squashed(typed), squashed(name)
    if len(one) < _SHORTEST_SLIP or len(one) > 2 * len(two):
        return False
    if len(two) < _SHORTEST_SLIP:
        return re.sub(r"(.)\1+", r"\1", one) == re.sub(r"(.)\1+", r"\1", two)
    words, named = typed.split("_"), name.split("_")
    adds_word = len(words) > len(named) and set(named) <= set(words)  # model_id, old_gpus
    is_long = len(two) >= _LONG_NAME
    return _is_one_slip(one, two) or (
        is_long and not adds_word and similarity(one, two) >= _SIMILARITY
    )


def similarity(one: str, two: str) -> float:
    return SequenceMatcher(None, one, two).ratio()


def _is_other_name(typed: str, name: str) -> bool:
    """Such as num_gpus, gpu_count, repair_time and sequence_length."""
    if name in _OTHER_NAMES and re.fullmatch(_OTHER_NAMES[name], squashed(typed)):
        return True
    core = re.sub(_FILLER, "", typed).removesuffix("s")
    return core in (name.removesuffix("s"), re.sub(_UNIT_ENDING, "", name))


def _is_one_slip(one: str, two: str) -> bool:
    """A letter added, dropped or changed, or two swapped. Three letters are too few to change."""
    same = next((at for at, (a, b) in enumerate(zip(one, two, strict=False)) if a != b), None)
    if same is None:
        return abs(len(one) - len(two)) <= 1
    a, b = one[same:], two[same:]
    changed = a[1:] == b[1:] and len(one) > _SHORTEST_SLIP
    return a[1:] == b or a == b[1:] or changed or (a[:2] == b[1::-1] and a[2:] == b[2:])
