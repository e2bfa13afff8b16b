"""What the shell offers as the value of an option."""

from collections.abc import Callable, Iterable

import typer

from rackcost.catalog.tables import Catalog, open_catalog
from rackcost.cli.options import Shared
from rackcost.commands import Command
from rackcost.errors import InputError
from rackcost.inputs.options import Option

_CATALOG_NAMES: dict[str, Callable[[Catalog], Iterable[str]]] = {
    "model": lambda catalog: (name for name, model in catalog.models.items() if model.listed),
    "system": lambda catalog: catalog.systems,
    "stack": lambda catalog: catalog.stacks,
    "price": lambda catalog: dict.fromkeys(name for _, name in catalog.prices),
}


def completer(command: Command, option: Option) -> Callable[..., list[str]] | None:
    # `show models` takes the names of models.
    noun = command.name.split()[-1][:-1] if option.name == "names" else option.name
    names_columns = option in (Shared.columns, Shared.sort)
    if not (option.choices or names_columns or noun in _CATALOG_NAMES):
        return None

    def complete(ctx: typer.Context, incomplete: str) -> list[str]:
        names: Iterable[str] = option.choices
        if names_columns:
            names = sorted(command.calculator().names(command.advice().columns))
        elif noun in _CATALOG_NAMES:
            try:
                names = list(_CATALOG_NAMES[noun](open_catalog(*ctx.params["data_"] or ())))
            except InputError:  # the command will say what is wrong with the folder
                return []
        earlier = incomplete[: incomplete.rfind(",") + 1]
        return [earlier + name for name in names]

    return complete
