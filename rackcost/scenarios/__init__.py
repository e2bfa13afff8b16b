"""Options, quantities, lists and sheets, turned into columns."""
