"""Safe replacement of output files. It lives below the catalog, which saves files too."""

from rackcost.scenarios.replacing import replacing

__all__ = ["replacing"]
