"""Answers as a terminal table, CSV, TSV, JSON, Markdown, xlsx or scheduler lines."""
