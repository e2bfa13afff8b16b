"""The lines that would carry out a plan of preemption, for an operator to review."""

import json
import shlex
from collections.abc import Sequence

from rackcost.cluster.readers.scheduler_file import Job

_KUBEFLOW = ("PyTorchJob", "MPIJob", "TFJob", "JAXJob", "PaddleJob", "XGBoostJob")
_SUSPENDED = ("Job", "JobSet", "RayCluster", *_KUBEFLOW)


def preemption_lines(jobs: Sequence[Job]) -> list[str]:
    """Each job is held, or it would start again at once on the nodes that it left.

    >>> preemption_lines([Job("24; ls", ("n1",), "")])[1]
    "scontrol requeuehold '24; ls'"
    """
    pairs = [_on_kubernetes(job, *each) for job in jobs for each in job.objects] or [
        (_line("scontrol requeuehold", job.id), _line("scontrol release", job.id)) for job in jobs
    ]
    stops, resumes = (list(filter(None, lines)) for lines in zip(*pairs, strict=True))
    later = ["# Once the waiting job has started:", *resumes] if resumes else []
    return ["# Queue the waiting job, and let each of these save if it can. Then:", *stops, *later]


def _on_kubernetes(job: Job, kind: str, name: str) -> tuple[str, str]:
    """How to stop an object, and to resume it. Deleting a Job's pods would count as failures."""
    namespace = f"--namespace={job.user}"
    if kind == "Workload" and name:
        stop, resume = (f"kueuectl {verb} workload" for verb in ("stop", "resume"))
        return _line(stop, name, namespace), _line(resume, name, namespace)
    if kind == "Pod":  # a replica, which its owner replaces without counting a failure
        return _line("kubectl delete pod", name, namespace), ""
    if kind in _SUSPENDED and name:
        patch = (f"kubectl patch {kind.lower()}", name, namespace, "--type=merge", "--patch")
        return _line(*patch, _suspend(kind, True)), _line(*patch, _suspend(kind, False))
    what = "its Workload with `kueuectl stop workload`" if kind == "Workload" else f"its {kind}"
    return (
        f"# {job.id}: stop {what}; deleting its pods can fail it. To see what there is:\n"
        + _line("kubectl get", kind.lower(), namespace),
        "",
    )


def _suspend(kind: str, suspend: bool) -> str:
    field = {"suspend": suspend}
    return json.dumps({"spec": {"runPolicy": field} if kind in _KUBEFLOW else field})


def _line(command: str, name: str, *flags: str) -> str:
    """A name that starts with a dash must not be read as an option."""
    words = [*flags, "--", name] if name.startswith("-") else [name, *flags]
    return f"{command} {shlex.join(words)}"
