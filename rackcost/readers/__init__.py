"""Other tools' files: model configs, nccl-tests logs, Slurm, Kubernetes, outage logs."""
