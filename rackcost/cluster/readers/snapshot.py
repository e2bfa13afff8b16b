"""A cluster at one moment, from up to three files, each recognised by its content."""

import re
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from rackcost.cluster.readers import node_states, topology
from rackcost.cluster.readers.jobs import SQUEUE_COMMAND, read_squeue_json
from rackcost.cluster.readers.json_values import as_list
from rackcost.cluster.readers.kubernetes import KubectlReader
from rackcost.cluster.readers.node_states import SINFO_COMMAND
from rackcost.cluster.readers.printed_tables import read_printed_table
from rackcost.cluster.readers.scheduler_file import Job, SchedulerFile, State, combined
from rackcost.cluster.readers.sheet_columns import KNOWN_HEADERS
from rackcost.cluster.readers.sheets import read_cluster_table
from rackcost.errors import InputError, listing, quote
from rackcost.inputs.files.text_files import COLOUR_CODE, decode, parse_json, read_bytes, shown_name
from rackcost.inputs.sheets.sheet import parse_sheet

HOW_TO_GET = {
    "racks": "`scontrol show topology`, `kubectl get nodes -o json` or a sheet of node and rack",
    "states": f"{SINFO_COMMAND}, `kubectl get nodes -o json` or a sheet of node and state",
    "jobs": f"{SQUEUE_COMMAND}, `kubectl get pods -A -o json` or a sheet of job and node",
}

_FLAGS = {"racks": "--topology", "states": "--node-states", "jobs": "--jobs"}
_WORKBOOK_START = b"PK\x03\x04"
_PADDING = re.compile(r"(?<!\d)0+(?=\d)")
_WORD = re.compile(r"\d+|[^\W\d_]+")
_COMPONENT = re.compile(r"([0-9]+)\+[0-9]+")  # of a heterogeneous job
_DECORATION = re.compile(f"^```.*|{COLOUR_CODE.pattern}", re.M)  # a chat's fences, too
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
    waiting: list[int] | None = None  # this and the rest are as in SchedulerFile
    plan_notes: tuple[str, ...] = ()
    plan_refusal: str = ""


def read_snapshot(
    topology_path: str, states_path: str, jobs_path: str, rack_label: str = ""
) -> Snapshot:
    """Any path may be "". A file also serves for the other parts that it has."""
    paths = dict(zip(_FLAGS, (topology_path, states_path, jobs_path), strict=True))
    kubectl = KubectlReader(rack_label)
    files = {p: read_scheduler_file(p, kubectl) for p in dict.fromkeys(paths.values()) if p}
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
    all_jobs = jobs_file.jobs or []
    node_lists = (*racks.values(), states_file.states or {}, *(job.nodes for job in all_jobs))
    _check_spelling("node", (node for nodes in node_lists for node in nodes))
    _check_spelling("rack", racks)
    _check_spelling("job", (job.id for job in all_jobs))
    notes = [note for file in files.values() for note in file.notes]
    if empty := len(racks_file.racks or {}) - len(racks):
        notes.append(f"Blocks without nodes are left out: {empty:,}.")
    states = _states_in_racks(racks, states_file.states, shown_name(sources["states"]), notes)
    outside = len((states_file.states or {}).keys() - states.keys())
    if outside and states_file is not racks_file:
        notes.append(f"Nodes that are in no rack are left out: {outside:,}.")
    jobs = _jobs_in_racks(all_jobs, states, states_file.states or {}, notes)
    _mark_taken(states, racks, jobs)
    knows_jobs = jobs_file.jobs is not None
    notes += _on_missing_jobs(states, jobs, knows_jobs)
    return Snapshot(
        racks,
        states,
        jobs,
        knows_jobs,
        racks_file.block_nodes,
        tuple(notes),
        jobs_file.waiting,
        (*jobs_file.plan_notes, *states_file.plan_notes),
        jobs_file.plan_refusal,
    )


def read_scheduler_file(path: str, kubectl: KubectlReader) -> SchedulerFile:
    """Whatever one file says."""
    data, name = read_bytes(path), shown_name(path)
    notes: list[str] = []
    if not data.startswith(_WORKBOOK_START) and (
        printed := _read_printed(decode(data, name, notes.append), name, kubectl)
    ):
        return printed._replace(notes=(*notes, *printed.notes))
    return read_cluster_table(parse_sheet(data, name, KNOWN_HEADERS), False, kubectl.rack_label)


def _read_printed(text: str, name: str, kubectl: KubectlReader) -> SchedulerFile | None:
    """What a scheduler wrote; None for anything else, which may be a sheet."""
    text = _DECORATION.sub("", text.replace("\xa0", " "))
    if not text.strip():
        raise InputError(f"{name} is empty: capture it again, with its header line")
    if start := _JSON_OBJECT.match(text):
        return _read_json("\n" * start[0].count("\n") + text[start.end() :], name, kubectl)
    if topology.BLOCK_LINES.search(text):
        return topology.read_blocks(text, name)
    if topology.YAML_LINES.search(text):
        return topology.read_topology_yaml(text, name)
    if node_states.NODE_LINES.search(text):
        return node_states.read_scontrol_nodes(text, name)
    table = read_printed_table(text, name)
    return read_cluster_table(table, True, kubectl.rack_label) if table else None


def _read_json(text: str, name: str, kubectl: KubectlReader) -> SchedulerFile:
    document = parse_json(text, name)
    if "jobs" in document:
        return read_squeue_json(document, name)
    if "sinfo" in document or "nodes" in document:
        entries = as_list(document.get("sinfo", document.get("nodes")))
        return node_states.read_sinfo_json(entries, name)
    if "items" in document or "kind" in document:
        return kubectl.read(document, name)
    raise InputError(
        f"{name} is JSON, but not from sinfo, squeue or kubectl: give the whole of their output"
    )


def _check_spelling(kind: str, names: Iterable[str]) -> None:
    """One name in two letter cases, a node with and without its domain, rack-1 and rack_01."""
    first: dict[str, str] = {}
    known = dict.fromkeys(names)
    for name in known:
        short = name.partition(".")[0]
        bare = short if kind == "node" and short in known else name
        # A scheduler's job ids and hosts are exact, and may differ in signs alone.
        words = _WORD.findall(_PADDING.sub(" ", bare)) if kind == "rack" else []
        key = " ".join(words) or "".join(bare.split())
        if (other := first.setdefault(key.casefold(), name)) != name:
            raise InputError(
                f"{quote(other)} and {quote(name)} may be one {kind}, in two spellings: "
                "write it the same way everywhere"
            )


def _no_racks(path: str, states: dict[str, State] | None) -> str:
    if path:
        return f"{shown_name(path)} puts no node in a rack: give {HOW_TO_GET['racks']}"
    counts = sorted(Counter((states or {}).values()).items())
    seen = listing(f"{count:,} {state.name.lower().replace('_', ' ')}" for state, count in counts)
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
    """The jobs on the racks.

    A job may run wholly outside them, as on CPU nodes, if the file of states knows its nodes.
    """
    seen: set[str] = set()
    parts: dict[str, list[Job]] = {}
    for job in jobs:
        _check_job(job, seen)
        seen.add(job.id)
        strays = [node for node in job.nodes if node not in states]
        if strays and not (len(strays) == len(job.nodes) and all(n in listed for n in strays)):
            raise InputError(
                f"{job.where}: job {quote(job.id)} runs on {quote(strays[0])}, which is in no "
                "rack: capture the files on the same cluster, uncut. For a job wholly outside the "
                "racks, give --node-states that lists its nodes"
            )
        whole = found[1] if (found := _COMPONENT.fullmatch(job.id)) else job.id
        parts.setdefault(whole, []).append(job._replace(nodes=()) if strays else job)
    joined = [_joined(whole, components) for whole, components in parts.items()]
    if outside := [job for job in joined if not job.nodes]:
        notes.append(
            f"Jobs that run outside the racks are left out: {len(outside):,}, such as "
            f"{quote(outside[0].id)} ({outside[0].where})."
        )
    return [job for job in joined if job.nodes]


def _joined(job_id: str, parts: list[Job]) -> Job:
    """The components of a heterogeneous job stop together, and Slurm takes only the whole id."""
    names = (n for p in parts for n in (p.id, p.name, p.partition, p.user, *p.other_names))
    return parts[0]._replace(
        id=job_id,
        nodes=tuple(dict.fromkeys(node for part in parts for node in part.nodes)),
        protected=any(part.protected for part in parts),
        other_names=tuple(names),
        in_reservation=any(part.in_reservation for part in parts),
        takes_racks=any(part.takes_racks for part in parts),
    )


def _mark_taken(states: dict[str, State], racks: dict[str, list[str]], jobs: list[Job]) -> None:
    for job in jobs:
        taken = State.RESERVED_BUSY if job.in_reservation else State.BUSY
        states.update({node: combined(states[node], taken) for node in job.nodes})
    exclusive = {node for job in jobs if job.takes_racks for node in job.nodes}
    for nodes in racks.values():
        if not exclusive.isdisjoint(nodes):
            states.update({node: combined(states[node], State.BLOCKED) for node in nodes})


def _on_missing_jobs(states: dict[str, State], jobs: list[Job], knows_jobs: bool) -> list[str]:
    held = {node for job in jobs for node in job.nodes}
    unknown = [node for node, state in states.items() if state.is_busy and node not in held]
    if knows_jobs and unknown:
        return [
            f"Busy nodes that run no listed job stay busy: {len(unknown):,}, such as "
            f"{quote(unknown[0])}. Is the list of jobs cut off, or limited to one user?"
        ]
    if not knows_jobs and not unknown:
        return ["No file says which nodes run jobs, so none counts as busy: add --jobs."]
    return []


def _check_job(job: Job, earlier: set[str]) -> None:
    if not job.id or not all(text.isprintable() for text in (job.id, *map("".join, job.objects))):
        raise InputError(f"{job.where}: {quote(job.id)} is no job id: correct it")
    if not job.nodes:
        raise InputError(f"{job.where}: job {quote(job.id)} runs, but names no nodes: add them")
    if job.id in earlier:
        raise InputError(f"{job.where}: job {quote(job.id)} is listed twice: keep one")
