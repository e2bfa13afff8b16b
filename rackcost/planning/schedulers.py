"""The batch header or the manifest that asks Slurm or Kueue for a job in whole slices."""

import re
from typing import NamedTuple

_CLIQUE_LABEL = "nvidia.com/gpu.clique"
_CPUS_PER_GPU = 8  # on part of a node; a DGX H100, among the leanest, has 14 cores a GPU
_RESTARTS = 100  # Kubernetes counts every pod of a failed attempt, and by default allows 6 in all
_LONGEST_MODEL = 32  # a pod's host name, with its index, may have 63 characters


class JobRequest(NamedTuple):
    model: str
    chip: str
    gpus: int
    node_gpus: int
    slice_nodes: int  # 1 asks for none
    has_racks: bool

    @property
    def nodes(self) -> int:
        return -(-self.gpus // self.node_gpus)

    @property
    def gpus_per_node(self) -> int:
        return min(self.gpus, self.node_gpus)

    @property
    def spans_nvlink(self) -> bool:
        return self.has_racks and self.nodes > 1

    @property
    def segment(self) -> int:
        """0 for none. Slurm 25.11 rejects a segment larger than the job."""
        wanted = self.spans_nvlink and self.slice_nodes > 1
        return min(self.slice_nodes, self.nodes) if wanted else 0

    @property
    def name(self) -> str:
        """A DNS label, which needs no quotes in a shell, in Slurm or in YAML.

        >>> JobRequest("My model/$(v2).json", "h100", 64, 8, 1, False).name
        'train-my-model-v2-json-64'
        """
        words = re.findall("[a-z0-9]+", self.model.lower()[-_LONGEST_MODEL:])
        return "-".join(["train", *words, str(self.gpus)])


def slurm_lines(job: JobRequest) -> list[str]:
    """A task for each GPU. Unless asked for more, Slurm gives a node one task and one CPU."""
    whole_nodes = job.gpus >= job.node_gpus
    even = job.gpus % job.gpus_per_node == 0  # else Slurm ignores --ntasks-per-node, and balances
    options = [
        f"--job-name={job.name}",
        f"--nodes={job.nodes}",
        f"--ntasks={job.gpus}",
        *([f"--ntasks-per-node={job.gpus_per_node}"] if even else []),
        f"--gpus-per-node={job.gpus_per_node}",
        *(("--exclusive", "--mem=0") if whole_nodes else (f"--cpus-per-task={_CPUS_PER_GPU}",)),
        *([f"--segment={job.segment}"] if job.segment else []),
        "--distribution=block" if even else f"--distribution=plane={job.gpus_per_node}",
        "--requeue",
        "--open-mode=append",
    ]
    lines = [
        "#!/bin/bash",
        *(f"#SBATCH {option}" for option in options),
        "# Add your --partition, --account and --time. Start the program with srun, and take",
        "# each rank from SLURM_PROCID.",
    ]
    if job.segment:
        lines += [
            "# The segment needs Slurm 24.05 with topology/block: without it, --segment is",
            f"# accepted and ignored. The first of BlockSizes must be at least {job.segment}, or",
            "# the segment is refused or spans racks.",
            "# Ranks follow racks from Slurm 26.05, or with TopologyParam=BlockAsNodeRank (25.11).",
            "# Otherwise they follow node names, which must then not alternate between racks.",
            "# Slurm reserves no spares. Let only preemptible jobs onto the nodes left over.",
        ]
    return lines


def kueue_lines(job: JobRequest) -> list[str]:
    """An indexed Job with a pod for each node, and the objects that it needs."""
    name, gpu = job.name, "amd.com/gpu" if re.match(r"mi\d", job.chip) else "nvidia.com/gpu"
    domain = f"""\
---
# NVLink between nodes needs an IMEX channel, from NVIDIA's DRA driver.
apiVersion: resource.nvidia.com/v1beta1
kind: ComputeDomain
metadata:
  name: {name}
spec:
  numNodes: {job.nodes}
  channel:
    resourceClaimTemplate:
      name: {name}-channel
"""
    claim = f"""\
          claims:
          - name: channel
      resourceClaims:
      - name: channel
        resourceClaimTemplateName: {name}-channel
"""
    slices = f"""\
    metadata:
      # Needs Kueue 0.13, and a ResourceFlavor whose Topology has this label as a level.
      # To swap a failed node, end the levels with kubernetes.io/hostname.
      annotations:
        kueue.x-k8s.io/podset-slice-required-topology: {_CLIQUE_LABEL}
        kueue.x-k8s.io/podset-slice-size: "{job.segment}"
"""
    extra_gpus = job.nodes * job.gpus_per_node - job.gpus
    uneven = f"# Pods are all alike, so this starts {extra_gpus} more ranks than the plan has.\n"
    manifest = f"""\
{uneven if extra_gpus else ""}\
---
# Set the three values that are marked "yours", then: kubectl apply -f FILE
apiVersion: batch/v1
kind: Job
metadata:
  name: {name}
  labels:
    kueue.x-k8s.io/queue-name: user-queue  # yours: a LocalQueue
spec:
  suspend: true  # until Kueue admits it
  completionMode: Indexed  # so that ranks follow the pods' placement
  parallelism: {job.nodes}
  completions: {job.nodes}
  backoffLimit: {_RESTARTS * job.nodes}  # {_RESTARTS} restarts of every pod
  template:
{slices if job.segment else ""}\
    spec:
      subdomain: {name}
      restartPolicy: Never
      tolerations:
      - key: {gpu}
        operator: Exists
      volumes:
      - name: shared-memory
        emptyDir:
          medium: Memory
      containers:
      - name: train
        image: your-image  # yours
        command:
        - torchrun
        - --nnodes={job.nodes}
        - --nproc-per-node={job.gpus_per_node}
        - --node-rank=$(JOB_COMPLETION_INDEX)
        - --master-addr={name}-0.{name}
        - train.py  # yours
        volumeMounts:
        - name: shared-memory
          mountPath: /dev/shm
        resources:
          limits:
            {gpu}: {job.gpus_per_node}
{claim + domain if job.spans_nvlink else ""}\
---
# Gives the first pod the name at which the others find it.
apiVersion: v1
kind: Service
metadata:
  name: {name}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    batch.kubernetes.io/job-name: {name}
"""
    return manifest.splitlines()
