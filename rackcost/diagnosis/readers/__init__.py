"""Logs and configs of Megatron-LM, Megatron-Bridge, NeMo and torchtitan, read as text alone."""
