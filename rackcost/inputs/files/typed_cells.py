"""Cells of a workbook that are more than their value."""

import re
from typing import Self


class Formatted(float):
    """A number with its format, which may hold its unit: 0.02 shown as 2%, or 36 as 36 h."""

    number_format: str

    def __new__(cls, value: float, number_format: str = "General") -> Self:
        cell = super().__new__(cls, value)
        cell.number_format = number_format
        return cell

    def padded(self) -> str:
        """The number with the zeros that its format adds, or "" if the format does more.

        >>> Formatted(7, "000").padded(), Formatted(25.1, "0.00").padded()
        ('007', '25.10')
        """
        if not re.fullmatch(r"0+(?:\.0+)?", self.number_format):
            return ""
        decimals = len(self.number_format.partition(".")[2])
        text = f"{self:0{len(self.number_format)}.{decimals}f}"
        return text if float(text) == self else ""


class UnsavedFormula(str):
    """A formula whose result the file does not hold."""
