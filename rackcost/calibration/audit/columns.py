"""The answers of ``audit``."""

from rackcost.inputs.columns import Column, Columns


class Audit(Columns):
    claim = Column("text", "What is said.")
    source = Column("text", "Who says it.")
    evidence = Column("text", "measured, vendor-reported, modelled, arithmetic or unsourced.")
    claimed = Column("text", "Its figure.")
    computed = Column("text", "Ours.")
    verdict = Column("text", "holds, holds only if, or not supported.")
    conditions = Column("text", "What the claim depends on, and what else was found.")
    command = Column("text", "The command that reproduces our figure.")
