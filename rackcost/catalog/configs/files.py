"""Finding a model's config.json: a file, a folder, or an id on the Hugging Face hub."""

import os
import re

from rackcost.errors import InputError, quote, suggest

_CONFIG = "config.json"
_MOST_BYTES = 16 * 2**20  # the largest real ones, which list every quantised tensor, hold a few MiB
_HUB_PREFIX = re.compile(r"hf://|https?://(?:www\.)?(?:huggingface\.co|hf\.co)/")
_HUB_ID = re.compile(
    r"(?P<repo>\w[\w.-]*/\w[\w.-]*)"
    r"(?:(?:@|/(?:tree|blob|resolve)/)(?P<revision>\w[\w.-]*)(?:/config\.json)?)?/?",
    re.ASCII,
)


def config_path(name: str) -> str:
    """The local file for ``name``. A hub id is downloaded into huggingface_hub's cache."""
    if prefix := _HUB_PREFIX.match(name):
        if not (hub_id := _HUB_ID.fullmatch(name, prefix.end())):
            raise InputError(f"{quote(name)} names no model on the hub: write hf://owner/model")
        return _download(hub_id["repo"], hub_id["revision"], "")
    path = os.path.expanduser(name)
    if os.path.isdir(path):
        return _small(_in_folder(path))
    if os.path.exists(path):
        return _small(path)
    hub_id = _HUB_ID.fullmatch(name)
    if not hub_id or name.lower().endswith((".json", "/")):
        raise InputError(f"there is no file or folder {quote(name)}: {_nearest(path)}")
    if os.path.isdir(os.path.dirname(path)):
        raise InputError(
            f"there is no file or folder {quote(name)}: {_nearest(path)} "
            f"(for a model on the hub, write hf://{name})"
        )
    return _download(hub_id["repo"], hub_id["revision"], "is no file or folder here, and ")


def quantization_path(config: str) -> str:
    """The file in which NVIDIA's checkpoints give their format, or "" if this one has none."""
    folder, file = os.path.split(config)
    path = os.path.join(folder, "hf_quant_config.json")
    return _small(path) if file == _CONFIG and os.path.isfile(path) else ""


def _in_folder(folder: str) -> str:
    for file in (_CONFIG, "params.json"):  # the second is Mistral's own format
        if os.path.isfile(path := os.path.join(folder, file)):
            return path
    if os.path.isfile(os.path.join(folder, "adapter_config.json")):
        raise InputError(f"{folder} holds an adapter, not a model: give its base model")
    raise InputError(f"the folder {folder} has no {_CONFIG}: name the file, or the folder with it")


def _small(path: str) -> str:
    if os.path.getsize(path) > _MOST_BYTES:
        raise InputError(
            f"{path} is over {_MOST_BYTES // 2**20} MiB, too large for a {_CONFIG}: "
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


def _download(repo: str, revision: str | None, preamble: str) -> str:
    """Only config.json is fetched, and it is only ever parsed as JSON."""
    lead = f"{quote(repo)} {preamble}"
    try:
        from huggingface_hub import errors, hf_hub_download
    except ImportError:
        raise InputError(
            f"{lead}needs huggingface_hub to be read as a hub id: check the path, "
            "or run `pip install huggingface_hub`"
        ) from None
    try:
        return _small(hf_hub_download(repo, _CONFIG, revision=revision))
    except InputError:
        raise
    except errors.GatedRepoError:
        cause = "is gated on the hub: accept its licence there and set HF_TOKEN"
    except (errors.RepositoryNotFoundError, errors.HFValidationError):
        cause = "is not on the hub, or is private: check the spelling and HF_TOKEN"
    except errors.RevisionNotFoundError:
        cause = f"has no revision {revision} on the hub: check the part after the @"
    except errors.LocalEntryNotFoundError:
        cause = "could not be fetched from the hub: check the spelling and the network"
    except errors.EntryNotFoundError:
        cause = f"has no {_CONFIG} on the hub: name a repository in the transformers format"
    except Exception as error:  # each release of the client brings its own HTTP library's errors
        cause = f"could not be fetched from the hub ({type(error).__name__}): try again"
    raise InputError(f"{lead}{cause}, or give a local {_CONFIG}")
