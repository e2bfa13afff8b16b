"""Price placement, failures and spares on GPU clusters.

The public API is what ``__all__`` lists. Every submodule is private and may change.
"""

# ruff: noqa: F403, F405

from typing import TYPE_CHECKING

from rackcost.errors import InputError
from rackcost.shipped import VERSION

__version__ = VERSION

__all__ = [
    "InputError",
    "__version__",
    "audit",
    "calibrate_nccl",
    "calibrate_outages",
    "calibrate_runs",
    "checkpoint",
    "collective",
    "cost",
    "defrag",
    "diagnose",
    "failures",
    "fleet",
    "fragmentation",
    "history",
    "plan",
    "serve",
    "show_models",
    "show_prices",
    "show_stacks",
    "show_systems",
    "spares",
    "step_time",
    "validate",
]

if TYPE_CHECKING:
    from rackcost.api import *
else:  # the functions need pandas, which the command line does without

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module 'rackcost' has no attribute {name!r}")
        from rackcost import api

        return getattr(api, name)

    def __dir__() -> list[str]:
        return __all__
