"""The lines that would carry out a plan of preemption, for an operator to review."""

import shlex
from collections.abc import Sequence

from rackcost.cluster.readers.scheduler_file import Job


def preemption_lines(jobs: Sequence[Job]) -> list[str]:
    """Slurm holds each job, or it would start again at once on the nodes that it left.

    >>> preemption_lines([Job("24; ls", ("n1",), "")])[1]
    "scontrol requeuehold '24; ls'"
    """
    if any(job.pods for job in jobs):
        return [
            "# Queue the waiting job first: the owners of these pods will make new ones.",
            *(
                shlex.join(
                    ["kubectl", "delete", "pod", f"--namespace={job.user}", *_words(job.pods)]
                )
                for job in jobs
            ),
        ]
    return [
        "# Let each job save, if it can. Then:",
        *(shlex.join(["scontrol", "requeuehold", *_words([job.id])]) for job in jobs),
        "# Once the waiting job has started:",
        *(shlex.join(["scontrol", "release", *_words([job.id])]) for job in jobs),
    ]


def _words(names: Sequence[str]) -> list[str]:
    """A name that starts with a dash must not be read as an option."""
    return ["--", *names] if any(name.startswith("-") for name in names) else list(names)
