"""``kubectl get nodes -o json`` and ``kubectl get pods -A -o json``."""

import math
import re
from datetime import UTC, datetime
from typing import Any

from rackcost.cluster.readers.json_values import as_list, as_text, dig
from rackcost.cluster.readers.scheduler_file import Job, Racks, SchedulerFile, State
from rackcost.errors import InputError

RACK_LABELS = (
    "nvidia.com/gpu.clique",
    "ds.coreweave.com/nvlink.domain",
    "accelerator.topograph.run/domain",
)

_GPU_RESOURCES = ("nvidia.com/gpu", "amd.com/gpu")
_GANG_LABELS = (  # the widest group first: its pods stop together
    "kueue.x-k8s.io/pod-group-name",
    "jobset.sigs.k8s.io/jobset-name",
    "training.kubeflow.org/job-name",
    "leaderworkerset.sigs.k8s.io/group-key",
    "scheduling.x-k8s.io/pod-group",
    "volcano.sh/job-name",
    "ray.io/cluster",
    "batch.kubernetes.io/job-name",
    "job-name",
)
_QUEUE_LABELS = ("kueue.x-k8s.io/queue-name", "kueue.x-k8s.io/local-queue-name")

_Placed = tuple[Any, str]  # an item, and where it is in its file


def read_kubectl_json(document: Any, name: str) -> SchedulerFile:
    """Nodes, pods, or both in one list."""
    items = as_list(document.get("items", document))
    list_kind = as_text(dig(document, "kind")).removesuffix("List")
    found: dict[str, list[_Placed]] = {"Node": [], "Pod": []}
    for number, item in enumerate(items, 1):
        kind = as_text(dig(item, "kind")) or list_kind
        found.get(kind, []).append((item, f"{name}, item {number}"))
    if items and not found["Node"] and not found["Pod"]:
        raise InputError(
            f"{name} lists neither nodes nor pods: give `kubectl get nodes -o json` or "
            "`kubectl get pods -A -o json`"
        )
    capture = (
        _nodes(found["Node"], name) if found["Node"] else SchedulerFile("kubectl's list of pods")
    )
    if found["Node"] and not found["Pod"]:
        return capture
    jobs = _jobs(found["Pod"])
    timed = f"{name} has no time of capture, so its jobs' ages are counted to its latest timestamp."
    return capture._replace(jobs=jobs, notes=(*capture.notes, timed) if jobs else capture.notes)


def _nodes(nodes: list[_Placed], name: str) -> SchedulerFile:
    """A node is usable if it is Ready, not cordoned, and has as many GPUs as any in its rack."""
    label = next((key for key in RACK_LABELS if any(_label(n, key) for n, _ in nodes)), "")
    most_gpus: dict[str, int] = {}
    for node, _ in nodes:
        gpus = max(_gpus(dig(node, "status", key)) for key in ("capacity", "allocatable"))
        most_gpus[_label(node, label)] = max(gpus, most_gpus.get(_label(node, label), 0))
    racks, states, unlabelled = Racks(), {}, []
    for node, where in nodes:
        host, rack = as_text(dig(node, "metadata", "name")), _label(node, label)
        if not host:
            raise InputError(f"{where}: this node has no name: capture the list again, whole")
        gpus = _gpus(dig(node, "status", "allocatable"))
        states[host] = State.FREE if _is_ready(node) and gpus >= most_gpus[rack] else State.DOWN
        if rack:
            racks.add(rack, [host], where)
        elif gpus:
            unlabelled.append(host)
    if not label:
        return SchedulerFile(f"a list of nodes without the label {RACK_LABELS[0]}", states=states)
    left_out = (
        f"{name}: GPU nodes without the label {label} are in no rack, and are left out: "
        f"{len(unlabelled):,}, such as {''.join(unlabelled[:1])}."
    )
    notes = (left_out,) if unlabelled else ()
    return SchedulerFile("kubectl's list of nodes", racks.nodes, states, notes=notes)


def _is_ready(node: Any) -> bool:
    return not dig(node, "spec", "unschedulable") and any(
        (dig(condition, "type"), dig(condition, "status")) == ("Ready", "True")
        for condition in as_list(dig(node, "status", "conditions"))
    )


def _jobs(pods: list[_Placed]) -> list[Job]:
    gangs: dict[tuple[str, str], list[_Placed]] = {}
    for pod, where in pods:
        if _holds_gpus(pod):
            gang = _label(pod, *_GANG_LABELS) or _owner(pod, "StatefulSet") or _name(pod)
            if not _name(pod):
                raise InputError(f"{where}: this pod has no name: capture the list again, whole")
            namespace = as_text(dig(pod, "metadata", "namespace")) or "default"
            gangs.setdefault((namespace, gang), []).append((pod, where))
    now = max((time for pod, _ in pods for time in _times(pod)), default=math.nan)
    return [_job(*key, members, now) for key, members in gangs.items()]


def _job(namespace: str, gang: str, members: list[_Placed], now: float) -> Job:
    pods = [pod for pod, _ in members]
    starts = [start for pod in pods for start in _epochs(dig(pod, "status", "startTime"))]
    deadline = dig(pods[0], "spec", "activeDeadlineSeconds")
    return Job(
        f"{namespace}/{gang}",
        tuple(as_text(dig(pod, "spec", "nodeName")) for pod in pods),
        members[0][1],
        name=gang,
        partition=_label(pods[0], *_QUEUE_LABELS),
        user=namespace,
        elapsed_s=now - min(starts, default=math.nan),
        time_limit_s=_whole(deadline) or math.nan,
        # Nothing would start a pod again that has no owner.
        protected=not all(dig(pod, "metadata", "ownerReferences") for pod in pods),
        pods=tuple(map(_name, pods)),
    )


def _holds_gpus(pod: Any) -> bool:
    asks = dig(pod, "spec", "resourceClaims") or any(
        _gpus(dig(container, "resources", key))
        for container in as_list(dig(pod, "spec", "containers"))
        for key in ("limits", "requests")
    )
    ended = dig(pod, "status", "phase") in ("Succeeded", "Failed")
    return bool(
        asks and dig(pod, "spec", "nodeName") and not ended and not _owner(pod, "DaemonSet")
    )


def _owner(pod: Any, kind: str) -> str:
    owners = as_list(dig(pod, "metadata", "ownerReferences"))
    return next((as_text(dig(owner, "name")) for owner in owners if dig(owner, "kind") == kind), "")


def _name(item: Any) -> str:
    return as_text(dig(item, "metadata", "name"))


def _label(item: Any, *keys: str) -> str:
    """The first of these labels that the item has."""
    return next(filter(None, (as_text(dig(item, "metadata", "labels", key)) for key in keys)), "")


def _gpus(resources: Any) -> int:
    return sum(_whole(dig(resources, key)) for key in _GPU_RESOURCES)


def _whole(quantity: Any) -> int:
    return int(quantity) if re.fullmatch(r"[0-9]{1,12}", as_text(quantity)) else 0


def _times(pod: Any) -> list[float]:
    conditions = as_list(dig(pod, "status", "conditions"))
    stamps = [dig(pod, "metadata", "creationTimestamp"), dig(pod, "status", "startTime")]
    stamps += [dig(condition, "lastTransitionTime") for condition in conditions]
    return [time for stamp in stamps for time in _epochs(stamp)]


def _epochs(stamp: Any) -> list[float]:
    """The time in a stamp, or nothing if it holds none."""
    try:
        time = datetime.fromisoformat(as_text(stamp))
        return [time.replace(tzinfo=time.tzinfo or UTC).timestamp()]
    except (ValueError, OverflowError):
        return []
