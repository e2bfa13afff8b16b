"""A cluster at one moment, from up to three files, each recognised by its content."""

import re
from collections import Counter
from typing import NamedTuple

from rackcost.cluster.readers import kubernetes, node_states, topology
from rackcost.cluster.readers.jobs import SQUEUE_COMMAND, read_squeue_json
from rackcost.cluster.readers.json_values import as_list
from rackcost.cluster.readers.printed_tables import SINFO_COMMAND, read_printed_table
from rackcost.cluster.readers.scheduler_file import Job, SchedulerFile, State
from rackcost.cluster.readers.sheets import KNOWN_HEADERS, read_cluster_table
from rackcost.errors import InputError, listing, quote
from rackcost.inputs.files.text_files import decode, parse_json, read_bytes, shown_name
from rackcost.inputs.sheets.sheet import parse_sheet

HOW_TO_GET = {
    "racks": "`scontrol show topology`, `kubectl get nodes -o json` or a sheet of node and rack",
    "states": f"{SINFO_COMMAND}, `kubectl get nodes -o json` or a sheet of node and state",
    "jobs": f"{SQUEUE_COMMAND}, `kubectl get pods -A -o json` or a sheet of job and node",
}

_FLAGS = {"racks": "--topology", "states": "--node-states", "jobs": "--jobs"}
_WORKBOOK_START = b"PK\x03\x04"
_FENCE = re.compile(r"^```.*", re.M)  # around text that was pasted from a chat or a ticket
# The start of a JSON object, perhaps after a prompt or a comment.
_JSON_OBJECT = re.compile(r"\s*+(?:(?://|[^\n{$#>]*+[$#>] )[^\n]*+\s*+)?(?=\{)")


class Snapshot(NamedTuple):
    """Racks that have nodes, the state of each of those nodes, and the jobs on them."""

    racks: dict[str, list[str]]
    states: dict[str, State]
    jobs: list[Job]
    knows_jobs: bool = True
    block_nodes: int = 0
    notes: tuple[str, ...] = ()


def read_snapshot(topology_path: str, states_path: str, jobs_path: str) -> Snapshot:
    """Any path may be "". A file also serves for the other parts that it has."""
    paths = dict(zip(_FLAGS, (topology_path, states_path, jobs_path), strict=True))
    files = {path: read_scheduler_file(path) for path in dict.fromkeys(paths.values()) if path}
    for part, path in paths.items():
        if path and getattr(files[path], part) is None:
            raise InputError(
                f"{_FLAGS[part]} {shown_name(path)} is {files[path].what}, which has no {part}: "
                f"give {HOW_TO_GET[part]}"
            )
    sources = {
        part: path or next((p for p, file in files.items() if getattr(file, part) is not None), "")
        for part, path in paths.items()
    }
    racks_file, states_file, jobs_file = (files.get(p, SchedulerFile("")) for p in sources.values())
    racks = {name: nodes for name, nodes in (racks_file.racks or {}).items() if nodes}
    if not racks:
        raise InputError(_no_racks(sources["racks"], states_file.states))
    notes = [note for file in files.values() for note in file.notes]
    if empty := len(racks_file.racks or {}) - len(racks):
        notes.append(f"Blocks without nodes are left out: {empty:,}.")
    states = _states_in_racks(racks, states_file.states, shown_name(sources["states"]), notes)
    outside = len((states_file.states or {}).keys() - states.keys())
    if outside and states_file is not racks_file:
        notes.append(f"Nodes that are in no rack are left out: {outside:,}.")
    jobs = _jobs_in_racks(jobs_file.jobs or [], states, states_file.states or {}, notes)
    knows_jobs = jobs_file.jobs is not None
    notes += _on_missing_jobs(states, jobs, knows_jobs)
    return Snapshot(racks, states, jobs, knows_jobs, racks_file.block_nodes, tuple(notes))


def read_scheduler_file(path: str) -> SchedulerFile:
    """Whatever one file says."""
    data, name = read_bytes(path), shown_name(path)
    notes: list[str] = []
    if not data.startswith(_WORKBOOK_START) and (
        printed := _read_printed(decode(data, name, notes.append), name)
    ):
        return printed._replace(notes=(*notes, *printed.notes))
    return read_cluster_table(parse_sheet(data, name, KNOWN_HEADERS), printed=False)


def _read_printed(text: str, name: str) -> SchedulerFile | None:
    """What a scheduler wrote; None for anything else, which may be a sheet."""
    text = _FENCE.sub("", text.replace("\xa0", " "))
    if not text.strip():
        raise InputError(f"{name} is empty: capture it again, with its header line")
    if start := _JSON_OBJECT.match(text):
        return _read_json("\n" * start[0].count("\n") + text[start.end() :], name)
    if topology.BLOCK_LINES.search(text):
        return topology.read_blocks(text, name)
    if topology.YAML_LINES.search(text):
        return topology.read_topology_yaml(text, name)
    if node_states.NODE_LINES.search(text):
        return node_states.read_scontrol_nodes(text, name)
    table = read_printed_table(text, name)
    return read_cluster_table(table, printed=True) if table else None


def _read_json(text: str, name: str) -> SchedulerFile:
    document = parse_json(text, name)
    if "jobs" in document:
        return read_squeue_json(document, name)
    if "sinfo" in document or "nodes" in document:
        entries = as_list(document.get("sinfo", document.get("nodes")))
        return node_states.read_sinfo_json(entries, name)
    if "items" in document or "kind" in document:
        return kubernetes.read_kubectl_json(document, name)
    raise InputError(
        f"{name} is JSON, but not from sinfo, squeue or kubectl: give the whole of their output"
    )


def _no_racks(path: str, states: dict[str, State] | None) -> str:
    if path:
        return f"{shown_name(path)} puts no node in a rack: give {HOW_TO_GET['racks']}"
    counts = sorted(Counter((states or {}).values()).items())
    seen = listing(f"{count:,} {state.name.lower()}" for state, count in counts)
    nodes = f"these {len(states):,} nodes ({seen})" if states else "the nodes"
    return (
        f"no file says which racks {nodes} are in, and names are no guide: add --topology with "
        + HOW_TO_GET["racks"]
    )


def _states_in_racks(
    racks: dict[str, list[str]], listed: dict[str, State] | None, name: str, notes: list[str]
) -> dict[str, State]:
    nodes = [node for members in racks.values() for node in members]
    if listed is None:
        notes.append("No file gives the nodes' states, so all count as up: add --node-states.")
        return dict.fromkeys(nodes, State.FREE)
    unlisted = [node for node in nodes if node not in listed]
    if len(unlisted) == len(nodes):
        raise InputError(
            f"{name} lists none of the racks' nodes, such as {quote(nodes[0])}: capture both "
            "files on the same cluster"
        )
    if unlisted:
        notes.append(
            f"{name} lacks {len(unlisted):,} of the racks' nodes, such as {quote(unlisted[0])}, "
            "so they count as down: is it cut off, or is a partition hidden?"
        )
    return {node: listed.get(node, State.DOWN) for node in nodes}


def _jobs_in_racks(
    jobs: list[Job], states: dict[str, State], listed: dict[str, State], notes: list[str]
) -> list[Job]:
    """The jobs on the racks, whose nodes are marked busy in ``states``.

    A job may run wholly outside them, as on CPU nodes, if the file of states knows its nodes.
    """
    inside: dict[str, Job] = {}
    outside: list[Job] = []
    for job in jobs:
        _check_job(job, inside)
        strays = [node for node in job.nodes if node not in states]
        if not strays:
            inside[job.id] = job._replace(nodes=tuple(dict.fromkeys(job.nodes)))
        elif len(strays) == len(job.nodes) and all(node in listed for node in strays):
            outside.append(job)
        else:
            raise InputError(
                f"{job.where}: job {quote(job.id)} runs on {quote(strays[0])}, which is in no "
                "rack: capture the files on the same cluster, uncut, or drop that job"
            )
    if outside:
        notes.append(
            f"Jobs that run outside the racks are left out: {len(outside):,}, such as "
            f"{quote(outside[0].id)} ({outside[0].where})."
        )
    for job in inside.values():
        states.update({node: max(states[node], State.BUSY) for node in job.nodes})
    return list(inside.values())


def _on_missing_jobs(states: dict[str, State], jobs: list[Job], knows_jobs: bool) -> list[str]:
    held = {node for job in jobs for node in job.nodes}
    unknown = [node for node, state in states.items() if state == State.BUSY and node not in held]
    if knows_jobs and unknown:
        return [
            f"Busy nodes that run no listed job stay busy: {len(unknown):,}, such as "
            f"{quote(unknown[0])}. Is the list of jobs cut off, or limited to one user?"
        ]
    if not knows_jobs and not unknown:
        return ["No file says which nodes run jobs, so none counts as busy: add --jobs."]
    return []


def _check_job(job: Job, earlier: dict[str, Job]) -> None:
    if not job.id or not all(text.isprintable() for text in (job.id, *job.pods)):
        raise InputError(f"{job.where}: {quote(job.id)} is no job id: correct it")
    if not job.nodes:
        raise InputError(f"{job.where}: job {quote(job.id)} runs, but names no nodes: add them")
    if job.id in earlier:
        raise InputError(f"{job.where}: job {quote(job.id)} is listed twice: keep one")
