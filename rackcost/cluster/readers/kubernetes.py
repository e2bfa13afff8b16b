"""``kubectl get nodes -o json``, and the lists in which nodes and pods come."""

from collections import Counter
from typing import Any

from rackcost.cluster.readers.json_values import as_list, as_text, dig
from rackcost.cluster.readers.kubernetes_values import (
    GPU_RESOURCES,
    Placed,
    Size,
    gpu_parts_in,
    gpus_in,
    label_of,
    name_of,
    size_of,
)
from rackcost.cluster.readers.pods import jobs_of
from rackcost.cluster.readers.scheduler_file import Racks, SchedulerFile, State
from rackcost.errors import InputError, listing, quote, suggest

RACK_LABELS = (
    "nvidia.com/gpu.clique",
    "ds.coreweave.com/nvlink.domain",
    "accelerator.topograph.run/domain",
    "network.topology.nvidia.com/accelerator",
    "topology.k8s.aws/ultraserver-id",
)

_PRODUCT = "nvidia.com/gpu.product"
_FAULT_TAINTS = "node.kubernetes.io/"  # not ready, short of disk and so on


class KubectlReader:
    """Reads the files of one snapshot, nodes first: a pod is large only against its node."""

    def __init__(self, rack_label: str = "") -> None:
        self.rack_label = rack_label
        self._sizes: dict[str, Size] = {}

    def read(self, document: Any, name: str) -> SchedulerFile:
        """Nodes, pods, or both in one list."""
        items = as_list(document.get("items", document))
        list_kind = as_text(dig(document, "kind")).removesuffix("List")
        found: dict[str, list[Placed]] = {"Node": [], "Pod": []}
        for number, item in enumerate(items, 1):
            kind = as_text(dig(item, "kind")) or list_kind
            found.setdefault(kind.capitalize(), []).append((item, f"{name}, item {number}"))
        nodes, pods = found.pop("Node"), found.pop("Pod")
        if items and not nodes and not pods:
            raise InputError(
                f"{name} lists neither nodes nor pods: give `kubectl get nodes -o json` or "
                "`kubectl get pods -A -o json`"
            )
        file = self._nodes(nodes, name) if nodes else SchedulerFile("kubectl's list of pods")
        if found:
            kinds = listing(map(quote, list(found)[:5]))
            left_out = f"{name}: items of the kind {kinds} are left out."
            file = file._replace(notes=(*file.notes, left_out))
        if nodes and not pods:
            return file
        jobs = jobs_of(pods, self._sizes)
        timed = f"{name} has no time of capture, so jobs' ages are counted to its latest timestamp."
        return file._replace(jobs=jobs, plan_notes=(timed,))

    def _nodes(self, placed: list[Placed], name: str) -> SchedulerFile:
        nodes = [node for node, _ in placed]
        label, racks = self._label(nodes, name), Racks()
        for node, where in placed:
            if not name_of(node):
                raise InputError(f"{where}: this node has no name: capture the list again, whole")
            if rack := label_of(node, label):
                racks.add(rack, [name_of(node)], where)
        with_gpus = [node for node in nodes if gpus_in(dig(node, "status", "allocatable"))]
        in_racks = [node for node in nodes if label_of(node, label)] or with_gpus or nodes
        self._sizes |= {name_of(n): size_of(dig(n, "status", "allocatable")) for n in in_racks}
        why_out = _why_out(in_racks, label)
        states = {
            name_of(node): State.FREE if _is_ready(node) else State.DOWN for node in nodes
        } | dict.fromkeys(why_out, State.DOWN)
        notes = [
            f"{name}: nodes {why} count as down: {len(hosts):,}, such as {hosts[0]}."
            for why in dict.fromkeys(why_out.values())
            if (hosts := [host for host in why_out if why_out[host] == why])
        ]
        if not label:
            what = "a list of nodes without a known rack label (name yours with --rack-label)"
            return SchedulerFile(what, states=states, notes=tuple(notes))
        if unlabelled := [name_of(node) for node in with_gpus if not label_of(node, label)]:
            notes.append(
                f"{name}: GPU nodes without the label {label} are in no rack, and are left out: "
                f"{len(unlabelled):,}, such as {unlabelled[0]}."
            )
        return SchedulerFile("kubectl's list of nodes", racks.nodes, states, notes=tuple(notes))

    def _label(self, nodes: list[Any], name: str) -> str:
        labels = (dig(node, "metadata", "labels") for node in nodes)
        keys = {key for each in labels if isinstance(each, dict) for key in each if each[key]}
        if self.rack_label and self.rack_label not in keys:
            printable = sorted(key for key in keys if key.isprintable())
            fix = suggest(self.rack_label, printable, "see `kubectl get nodes --show-labels`")
            raise InputError(
                f"--rack-label {quote(self.rack_label)} is on no node of {name}: {fix}"
            )
        return self.rack_label or next((key for key in RACK_LABELS if key in keys), "")


def _is_ready(node: Any) -> bool:
    return not dig(node, "spec", "unschedulable") and any(
        (dig(condition, "type"), dig(condition, "status")) == ("Ready", "True")
        for condition in as_list(dig(node, "status", "conditions"))
    )


def _why_out(nodes: list[Any], label: str) -> dict[str, str]:
    """The nodes that are Ready, but on which a job of whole nodes could not run."""
    offers = [dig(node, "status", "allocatable") for node in nodes]
    # Where GPUs are claimed through DRA, no node lists any.
    lists_gpus = any(dig(offer, key) is not None for offer in offers for key in GPU_RESOURCES)
    most: Counter[str] = Counter()
    for node in (node for node in nodes if not _is_split(node)):
        gpus = max(gpus_in(dig(node, "status", key)) for key in ("capacity", "allocatable"))
        most |= Counter({label_of(node, _PRODUCT, label): gpus})
    usual, why = _usual_taints(nodes), {}
    for node, offer in zip(nodes, offers, strict=True):
        taints = [key for key, value in _taints(node).items() if usual.get(key) != value]
        if not _is_ready(node):
            continue
        if _is_split(node):
            why[name_of(node)] = "that MIG splits"
        elif lists_gpus and gpus_in(offer) < max(most[label_of(node, _PRODUCT, label)], 1):
            why[name_of(node)] = "that lack some or all of their GPUs"
        elif taints:
            why[name_of(node)] = f"with the taint {listing(map(quote, taints))}"
    return why


def _is_split(node: Any) -> bool:
    """MIG devices are resources of their own, or else pass for GPUs of a product named so."""
    return bool(gpu_parts_in(dig(node, "status", "allocatable"))) or (
        "-MIG-" in label_of(node, _PRODUCT)
    )


def _taints(node: Any) -> dict[str, str]:
    """Those that keep a pod off. A pod that asks for GPUs tolerates the one named after them."""
    return {
        key: as_text(dig(taint, "value"))
        for taint in as_list(dig(node, "spec", "taints"))
        if dig(taint, "effect") in ("NoSchedule", "NoExecute")
        and (key := as_text(dig(taint, "key"))) not in GPU_RESOURCES
    }


def _usual_taints(nodes: list[Any]) -> dict[str, str]:
    """Jobs must tolerate a taint that every node has, in its commonest value."""
    taints = [_taints(node) for node in nodes]
    return {
        key: Counter(each[key] for each in taints).most_common(1)[0][0]
        for key in taints[0]
        if all(key in each for each in taints) and not key.startswith(_FAULT_TAINTS)
    }
