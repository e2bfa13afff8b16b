"""``kubectl get pods -A -o json``: the pods that hold nodes, as jobs that stop together."""

import math
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

from rackcost.cluster.readers.json_values import as_list, as_text, dig
from rackcost.cluster.readers.kubernetes_values import (
    Placed,
    Size,
    gpu_parts_in,
    gpus_in,
    label_of,
    name_of,
    quantity,
    size_of,
)
from rackcost.cluster.readers.scheduler_file import Job
from rackcost.errors import InputError

_WORKLOAD = "kueue.x-k8s.io/workload"
_JOBSET = "jobset.sigs.k8s.io/jobset-name"
_GANGS = (  # the first that a pod has names its job
    "kueue.x-k8s.io/pod-group-name",
    _JOBSET,
    "training.kubeflow.org/job-name",
    "leaderworkerset.sigs.k8s.io/group-key",
    "scheduling.x-k8s.io/pod-group",
    "volcano.sh/job-name",
    "ray.io/cluster",
    "batch.kubernetes.io/job-name",
    "job-name",
    "pod-group-name",
    "scheduling.k8s.io/group-name",
    _WORKLOAD,
)
_WORKLOAD_REF = ("name", "podGroup", "podGroupReplicaKey")
_KUEUE_QUEUES = tuple(f"kueue.x-k8s.io/{kind}queue-name" for kind in ("", "local-", "cluster-"))
_QUEUES = (*_KUEUE_QUEUES, "kai.scheduler/queue", "volcano.sh/queue-name")
_MOST_TAKEN = 0.5  # of a node's CPUs or memory; with more gone, a job of whole nodes will not fit


def jobs_of(pods: list[Placed], sizes: dict[str, Size]) -> list[Job]:
    """``sizes`` is what each node in a rack offers, if that is known."""
    running = [(pod, where) for pod, where in pods if _is_running(pod)]
    large = _large_pods([pod for pod, _ in running if not _asks_for_gpus(pod)], sizes)
    holding = [(pod, where) for pod, where in running if id(pod) in large or _asks_for_gpus(pod)]
    now = max((time for pod, _ in pods for time in _times(pod)), default=math.nan)
    return [_job(gang, members, now) for gang, members in _gangs(holding).items()]


def _is_running(pod: Any) -> bool:
    """A DaemonSet's pod is on every node, so jobs are sized to fit beside it."""
    ended = dig(pod, "status", "phase") in ("Succeeded", "Failed")
    return bool(_node(pod)) and not ended and _owner(pod)[0] != "DaemonSet"


def _asks_for_gpus(pod: Any) -> bool:
    """An init container's GPUs stay with the pod for its whole life."""
    containers = (c for key in ("containers", "initContainers") for c in _listed(pod, key))
    asked = (dig(each, "resources", key) for each in containers for key in ("limits", "requests"))
    return bool(_listed(pod, "resourceClaims")) or any(gpus_in(a) or gpu_parts_in(a) for a in asked)


def _large_pods(pods: list[Any], sizes: dict[str, Size]) -> set[int]:
    """The ``id`` of each pod that must go before its node has room: the largest go first."""
    shares: dict[str, list[tuple[list[float], int]]] = {}
    for pod in (pod for pod in pods if _node(pod) in sizes):
        pairs = zip(_requests(pod), sizes[_node(pod)], strict=True)
        share = [asked / offered if offered else 0.0 for asked, offered in pairs]
        shares.setdefault(_node(pod), []).append((share, id(pod)))
    large = set()
    for on_node in shares.values():
        taken = [0.0] * len(Size._fields)
        for share, pod_id in sorted(on_node, key=lambda each: max(each[0])):
            taken = [before + more for before, more in zip(taken, share, strict=True)]
            if max(taken) > _MOST_TAKEN:
                large.add(pod_id)
    return large


def _requests(pod: Any) -> Size:
    """The most of its own request, any init container's, and the sum over those that last."""
    inits = _listed(pod, "initContainers")
    sidecars = [each for each in inits if dig(each, "restartPolicy") == "Always"]
    lasting = [Size(0, 0), *map(_asked, (*_listed(pod, "containers"), *sidecars))]
    total = Size(*map(sum, zip(*lasting, strict=True)))
    return Size(*map(max, total, _asked(dig(pod, "spec")), *map(_asked, inits)))


def _asked(container: Any) -> Size:
    requests, limits = (size_of(dig(container, "resources", k)) for k in ("requests", "limits"))
    return Size(*(request or limit for request, limit in zip(requests, limits, strict=True)))


def _gangs(pods: list[Placed]) -> dict[str, list[Placed]]:
    """Pods that share any group, directly or through others, are one job."""
    joined: dict[str, str] = {}

    def root(group: str) -> str:
        while group in joined:
            group = joined[group]
        return group

    groups = [[f"{_namespace(pod)}/{group}" for group in _groups(pod)] for pod, _ in pods]
    for first, *others in groups:
        for other in others:
            if root(other) != root(first):
                joined[root(other)] = root(first)
    gangs: dict[str, list[Placed]] = {}
    for (pod, where), (first, *_) in zip(pods, groups, strict=True):
        if not name_of(pod):
            raise InputError(f"{where}: this pod has no name: capture the list again, whole")
        gangs.setdefault(root(first), []).append((pod, where))
    return gangs


def _groups(pod: Any) -> list[str]:
    """In no named group, a pod stops with those of its owner, unless they are mere replicas."""
    reference = (dig(pod, "spec", "workloadRef", key) for key in _WORKLOAD_REF)
    named = (
        *(label_of(pod, key) for key in _GANGS),
        as_text(dig(pod, "spec", "schedulingGroup", "podGroupName")),
        "-".join(filter(None, map(as_text, reference))),
    )
    kind, owner = _owner(pod)
    return list(filter(None, named)) or [owner if owner and kind != "ReplicaSet" else name_of(pod)]


def _job(gang: str, members: list[Placed], now: float) -> Job:
    pods = [pod for pod, _ in members]
    starts = [start for pod in pods for start in _epochs(dig(pod, "status", "startTime"))]
    names = (name for pod in pods for name in (*_groups(pod), *(label_of(pod, q) for q in _QUEUES)))
    return Job(
        gang,
        tuple(map(_node, pods)),
        members[0][1],
        name=gang.partition("/")[2],
        partition=label_of(pods[0], *_QUEUES),
        user=_namespace(pods[0]),
        elapsed_s=now - min(starts, default=math.nan),
        time_limit_s=quantity(dig(pods[0], "spec", "activeDeadlineSeconds")) or math.nan,
        protected=any(map(_must_stay, pods)),
        other_names=tuple(dict.fromkeys(names)),
        objects=tuple(dict.fromkeys(map(_to_stop, pods))),
    )


def _must_stay(pod: Any) -> bool:
    """Nothing would start a pod again that has no owner; or its scheduler is told to spare it."""
    return (
        _owner(pod)[0] in ("", "Node")
        or label_of(pod, "volcano.sh/preemptable") == "false"
        or label_of(pod, "kai.scheduler/preemptibility") == "non-preemptible"
    )


def _to_stop(pod: Any) -> tuple[str, str]:
    """The kind and name of the outermost object that is known to control the pod."""
    if label_of(pod, _WORKLOAD, *_KUEUE_QUEUES):
        return "Workload", label_of(pod, _WORKLOAD)
    if jobset := label_of(pod, _JOBSET):
        return "JobSet", jobset
    kind, owner = _owner(pod)
    return ("Pod", name_of(pod)) if kind in ("ReplicaSet", "StatefulSet") else (kind, owner)


def _owner(pod: Any) -> tuple[str, str]:
    owners = as_list(dig(pod, "metadata", "ownerReferences"))
    owner = max(owners, key=lambda each: dig(each, "controller") is True, default=None)
    kind, group = as_text(dig(owner, "kind")), as_text(dig(owner, "apiVersion")).partition("/")[0]
    is_other_job = kind == "Job" and group not in ("", "batch")  # Volcano has a Job of its own
    return f"{kind}.{group}" if is_other_job else kind, as_text(dig(owner, "name"))


def _node(pod: Any) -> str:
    return as_text(dig(pod, "spec", "nodeName"))


def _namespace(pod: Any) -> str:
    return as_text(dig(pod, "metadata", "namespace")) or "default"


def _listed(pod: Any, key: str) -> list[Any]:
    return as_list(dig(pod, "spec", key))


def _times(pod: Any) -> Iterator[float]:
    conditions = as_list(dig(pod, "status", "conditions"))
    stamps = [dig(pod, "metadata", "creationTimestamp"), dig(pod, "status", "startTime")]
    stamps += [dig(condition, "lastTransitionTime") for condition in conditions]
    return (time for stamp in stamps for time in _epochs(stamp))


def _epochs(stamp: Any) -> list[float]:
    """The time in a stamp, or nothing if it holds none."""
    try:
        time = datetime.fromisoformat(as_text(stamp))
        return [time.replace(tzinfo=time.tzinfo or UTC).timestamp()]
    except (ValueError, OverflowError):
        return []
