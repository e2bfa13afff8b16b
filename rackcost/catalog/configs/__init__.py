"""Hugging Face config.json files as models."""
