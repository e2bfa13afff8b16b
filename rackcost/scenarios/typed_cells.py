"""Cells of a workbook that are more than their value."""

from typing import Self


class Formatted(float):
    """A number with its format, which may hold its unit: 0.02 shown as 2%, or 36 as 36 h."""

    number_format: str

    def __new__(cls, value: float, number_format: str = "General") -> Self:
        cell = super().__new__(cls, value)
        cell.number_format = number_format
        return cell


class UnsavedFormula(str):
    """A formula whose result the file does not hold."""
