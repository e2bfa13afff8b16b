"""A model on the Hugging Face hub: its id or address as people paste it, and its config.json."""

import posixpath
import re
from typing import NamedTuple
from urllib.parse import unquote

from rackcost.errors import InputError, quote

CONFIG, MISTRAL_CONFIG = "config.json", "params.json"

_NAME = r"\w[\w.-]*"
_REVISION = rf"(?P<revision>refs/(?:pr|convert)/{_NAME}|\w[\w.%-]*)"
_VIEW = r"(?:tree|blob|raw|blame|resolve|commits?)"
_SITE = re.compile(
    r"(?:hf://|(?:https?://)?(?:www\.)?(?:huggingface|hf)\.co/)(?:models/)?", re.IGNORECASE
)
# The oldest models have no owner, as in huggingface.co/gpt2.
_ADDRESS = re.compile(
    rf"(?!(?:datasets|spaces|collections|papers|blog|docs|models)(?:/|$))"
    rf"(?P<repo>{_NAME}(?:/(?!{_VIEW}/){_NAME})?)"
    rf"(?:/discussions(?:/\d+)?|(?:(?:@|/(?P<view>{_VIEW})/){_REVISION})?(?P<path>(?:/{_NAME})*))/?",
    re.ASCII,
)
_BARE_ID = re.compile(rf"(?P<repo>{_NAME}/{_NAME})(?:(?:@|/{_VIEW}/){_REVISION})?", re.ASCII)


class HubFile(NamedTuple):
    repo: str
    revision: str | None = None
    path: str = CONFIG


def parse_address(name: str) -> HubFile | None:
    """The config beside whatever an address shows; None if ``name`` is no address on the hub.

    >>> parse_address("hf.co/lab/m/blob/refs%2Fpr%2F1/text/model.safetensors?download=true")
    HubFile(repo='lab/m', revision='refs/pr/1', path='text/config.json')
    """
    if not (site := _SITE.match(name)):
        return None
    if not (found := _ADDRESS.fullmatch(re.split(r"[?#]", name[site.end() :])[0])):
        raise InputError(f"{quote(name)} names no model on the hub: write hf://owner/model")
    folder, file = (found["path"] or "").lstrip("/"), ""
    if found["view"] != "tree" and re.search(r"\.[a-z]+$", folder):
        folder, file = posixpath.split(folder)
    path = posixpath.join(folder, file if file == MISTRAL_CONFIG else CONFIG)
    return HubFile(found["repo"].removesuffix(".git"), _revision(found), path)


def parse_bare_id(name: str) -> HubFile | None:
    """owner/model, unless it is likelier a mistyped path."""
    found = None if name.lower().endswith(".json") else _BARE_ID.fullmatch(name)
    return HubFile(found["repo"], _revision(found)) if found else None


def _revision(found: re.Match[str]) -> str | None:
    return unquote(found["revision"]) if found["revision"] else None


def download(file: HubFile, preamble: str = "") -> str:
    """Its path in huggingface_hub's cache. Only the config is fetched, and only parsed as JSON."""
    lead = f"{quote(file.repo)} {preamble}"
    try:
        from huggingface_hub import errors, hf_hub_download
    except ImportError:
        raise InputError(
            f"{lead}needs huggingface_hub to be read as a hub id: check the path, "
            "or run `pip install huggingface_hub`"
        ) from None
    try:
        return hf_hub_download(file.repo, file.path, revision=file.revision)
    except errors.GatedRepoError:
        cause = "is gated on the hub: accept its licence there and set HF_TOKEN"
    except (errors.RepositoryNotFoundError, errors.HFValidationError):
        cause = "is not on the hub, or is private: check the spelling and HF_TOKEN"
    except errors.RevisionNotFoundError:
        cause = f"has no revision {quote(str(file.revision))} on the hub: check its spelling"
    except errors.LocalEntryNotFoundError as error:  # also offline mode, 403, 429 and 5xx
        if isinstance(error.__cause__, errors.OfflineModeIsEnabled):
            cause = "is not in the hub's cache, and HF_HUB_OFFLINE is set: unset it"
        else:
            cause = _refusal(error.__cause__) or (
                "could not be fetched from the hub: check the spelling and the network"
            )
    except errors.EntryNotFoundError:
        cause = f"has no {file.path} on the hub: name a repository in the transformers format"
    except Exception as error:  # each release of the client brings its own HTTP library's errors
        cause = _refusal(error) or (
            f"could not be fetched from the hub ({type(error).__name__}): try again"
        )
    raise InputError(f"{lead}{cause}, or give a local {CONFIG}")


def _refusal(error: BaseException | None) -> str:
    """What the hub's status code means, if the error has one."""
    status = getattr(getattr(error, "response", None), "status_code", 0)
    if status in (401, 403):
        return f"was refused by the hub ({status}): set HF_TOKEN to a valid token that may read it"
    if status == 429:
        return "was refused at the hub's rate limit (429): wait a few minutes"
    return f"met a fault of the hub ({status}): try again later" if status >= 500 else ""
