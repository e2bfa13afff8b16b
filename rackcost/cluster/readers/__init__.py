"""What Slurm and Kubernetes print."""
