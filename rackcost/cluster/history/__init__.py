"""Where the GPU-hours of a past period went, from Slurm's accounting."""
