"""Price placement, failures and spares on GPU clusters.

The public API is what ``__all__`` lists. Every submodule is private and may change.
"""

from rackcost.api import (
    audit,
    checkpoint,
    collective,
    cost,
    defrag,
    failures,
    fragmentation,
    plan,
    serve,
    spares,
    step_time,
)
from rackcost.errors import InputError
from rackcost.shipped import VERSION

__version__ = VERSION

__all__ = [
    "InputError",
    "__version__",
    "audit",
    "checkpoint",
    "collective",
    "cost",
    "defrag",
    "failures",
    "fragmentation",
    "plan",
    "serve",
    "spares",
    "step_time",
]
