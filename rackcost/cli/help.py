"""The help pages, drawn by typer from the declared commands and options."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from typing import Any

import typer

from rackcost.cli.flags import SHORT_FLAGS, shared_options
from rackcost.commands import COMMANDS, GROUP_SUMMARIES, Command
from rackcost.inputs.options import Option, as_flag
from rackcost.inputs.quantities import plain

_ABOUT = "Price placement, failures and spares on GPU clusters, in seconds and dollars a day."
_LISTS = "Any input takes a list (64,128) or a range (1..18, 64..1024x2, 0.5..3+0.5)."
_METAVARS = {
    "switch": " ",
    "count": "N",
    "number": "X",
    "text": "PATH",
    "texts": "TEXT",
    "gb_s": "GB/S",
}


def show_help(path: Sequence[str]) -> None:
    """Print the page of the program, of a group of commands or of one command."""
    app = typer.Typer(
        help=_ABOUT,
        epilog=f"Each command has --help. Start with:\n\n{COMMANDS['step-time'].example}",
        add_completion=False,
    )
    version = typer.Option(False, "--version", metavar=" ", help="Print the version.")
    app.callback()(_with_parameters([("version", bool, version)]))
    groups: dict[str, typer.Typer] = {}
    for command in COMMANDS.values():
        group, _, name = command.name.rpartition(" ")
        if group and group not in groups:
            groups[group] = typer.Typer(help=GROUP_SUMMARIES[group], epilog=_example(command))
            app.add_typer(groups[group], name=group, rich_help_panel=command.question)
        wanted = command.name == " ".join(path)
        (groups[group] if group else app).command(
            name,
            help=command.summary,
            epilog=_epilog(command) if wanted else None,
            rich_help_panel=None if group else command.question,
        )(_with_parameters(_parameters(command) if wanted else []))
    page: Any = typer.main.get_command(app)
    context = typer.Context(page, info_name="rackcost", help_option_names=[])
    for name in path:
        page = page.commands[name]
        context = typer.Context(page, parent=context, info_name=name)
    print(context.get_help(), end="")


def describe(option: Option) -> str:
    """An option's help, with its choices and default."""
    choices = f" One of {', '.join(option.choices)}." if option.choices else ""
    if option.required:
        return f"{option.help}{choices} Required."
    if option.flag_default:
        return f"{option.help}{choices} Default: {','.join(map(plain, option.flag_default))}."
    if option.default is None:
        default = option.why_default
    else:
        default = "" if option.kind == "switch" else plain(option.default)
    return f"{option.help}{choices}" + (f" Default: {default}." if default else "")


def _example(command: Command) -> str:
    return f"Example: {command.example}"


def _epilog(command: Command) -> str:
    return (f"{_LISTS}\n\n" if command.calculator().takes_sheet else "") + _example(command)


def _parameters(command: Command) -> list[tuple[str, Any, Any]]:
    calculator = command.calculator()
    panels = [(option, option.panel or "Inputs") for option in calculator.options]
    panels += [(option, "Files and output") for option in shared_options(command, calculator)]
    parameters: list[tuple[str, Any, Any]] = []
    for option, panel in panels:
        if option.name == calculator.positional:
            parameters.append((option.name, list[str], typer.Argument(None, help=option.help)))
            continue
        flags = [as_flag(name) for name in (option.name, *option.aliases)]
        info = typer.Option(
            None,
            *flags,
            *([SHORT_FLAGS[option.name]] if option.name in SHORT_FLAGS else []),
            help=describe(option),
            metavar=_METAVARS.get(option.kind, option.kind.upper()),
            rich_help_panel=panel,
            show_default=False,
        )
        parameters.append((f"{option.name}_", bool if option.kind == "switch" else str, info))
    return parameters


def _with_parameters(parameters: Sequence[tuple[str, Any, Any]]) -> Callable[..., None]:
    """typer reads a command's options from a function's signature."""

    def page(**_: Any) -> None:
        pass

    keyword = inspect.Parameter.KEYWORD_ONLY
    page.__signature__ = inspect.Signature(  # type: ignore[attr-defined]
        [
            inspect.Parameter(n, keyword, default=info, annotation=kind)
            for n, kind, info in parameters
        ]
    )
    page.__annotations__ = {name: kind for name, kind, _ in parameters}
    return page
