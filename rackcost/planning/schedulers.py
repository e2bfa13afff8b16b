"""The lines that ask Slurm or Kueue for a job in whole slices."""

_CLIQUE_LABEL = "nvidia.com/gpu.clique"


def slurm_lines(nodes: int, slice_nodes: int, node_gpus: int, has_racks: bool) -> list[str]:
    """
    >>> slurm_lines(32, 16, 4, True)[:3]
    ['#SBATCH --nodes=32', '#SBATCH --gpus-per-node=4', '#SBATCH --segment=16']
    """
    lines = [f"#SBATCH --nodes={nodes}", f"#SBATCH --gpus-per-node={node_gpus}"]
    if not has_racks:
        return [*lines, "#SBATCH --requeue"]
    segment = min(slice_nodes, nodes)  # Slurm 25.11 rejects a segment larger than the job
    return [
        *lines,
        f"#SBATCH --segment={segment}",
        "#SBATCH --requeue",
        f"# Needs Slurm 24.05 with topology/block, and a first BlockSizes of at least {segment}:",
        "# a larger segment is refused or spans racks.",
        "# Slurm reserves no spares. Let only preemptible jobs onto the nodes left over.",
    ]


def kueue_lines(nodes: int, slice_nodes: int, node_gpus: int, has_racks: bool) -> list[str]:
    """Part of a Job, with a pod for each node.

    >>> print(*kueue_lines(32, 16, 4, True)[-2:], sep="\\n")
            kueue.x-k8s.io/podset-slice-required-topology: nvidia.com/gpu.clique
            kueue.x-k8s.io/podset-slice-size: "16"
    """
    pods = f"# Merge into your Job. Each pod takes a whole node, of {node_gpus} GPUs."
    spec = ["spec:", f"  parallelism: {nodes}", f"  completions: {nodes}"]
    if not has_racks:
        return [pods, *spec]
    return [
        pods,
        "# Needs Kueue 0.13, and a ResourceFlavor whose Topology has the label below as a",
        "# level. To swap a failed node, end the levels with kubernetes.io/hostname.",
        *spec,
        "  template:",
        "    metadata:",
        "      annotations:",
        f"        kueue.x-k8s.io/podset-slice-required-topology: {_CLIQUE_LABEL}",
        f'        kueue.x-k8s.io/podset-slice-size: "{min(slice_nodes, nodes)}"',
    ]
