"""Finding a model's config.json: a file, a folder, or an id on the Hugging Face hub."""

import os

from rackcost.catalog.configs import hub
from rackcost.errors import InputError, quote, suggest

_MOST_BYTES = 16 * 2**20  # the largest real ones, which list every quantised tensor, hold a few MiB


def config_path(name: str) -> str:
    """The local file for ``name``. A hub id is downloaded into huggingface_hub's cache."""
    path = os.path.expanduser(name)
    if os.path.isdir(path):
        return _small(_in_folder(path))
    if os.path.exists(path):
        return _small(path)
    if address := hub.parse_address(name):
        return _small(hub.download(address))
    bare_id = hub.parse_bare_id(name)
    if not bare_id:
        raise InputError(f"there is no file or folder {quote(name)}: {_nearest(path)}")
    if os.path.isdir(os.path.dirname(path)):
        raise InputError(
            f"there is no file or folder {quote(name)}: {_nearest(path)} "
            f"(for a model on the hub, write hf://{name})"
        )
    return _small(hub.download(bare_id, "is no file or folder here, and "))


def quantization_path(config: str) -> str:
    """The file in which NVIDIA's checkpoints give their format, or "" if this one has none."""
    folder, file = os.path.split(config)
    path = os.path.join(folder, "hf_quant_config.json")
    return _small(path) if file == hub.CONFIG and os.path.isfile(path) else ""


def _in_folder(folder: str) -> str:
    for file in (hub.CONFIG, hub.MISTRAL_CONFIG):
        if os.path.isfile(path := os.path.join(folder, file)):
            return path
    if os.path.isfile(os.path.join(folder, "adapter_config.json")):
        raise InputError(f"{folder} holds an adapter, not a model: give its base model")
    raise InputError(
        f"the folder {folder} has no {hub.CONFIG}: name the file, or the folder with it"
    )


def _small(path: str) -> str:
    if os.path.getsize(path) > _MOST_BYTES:
        raise InputError(
            f"{path} is over {_MOST_BYTES // 2**20} MiB, too large for a {hub.CONFIG}: "
            "give the configuration, not the weights"
        )
    return path


def _nearest(path: str) -> str:
    folder, file = os.path.split(path)
    try:
        fix = suggest(file, sorted(os.listdir(folder or os.curdir)))
    except (OSError, ValueError):
        fix = ""
    return fix if fix.startswith("did you mean") else "check the path"
