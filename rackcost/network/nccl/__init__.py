"""``calibrate nccl``."""
