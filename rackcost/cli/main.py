"""The typer app."""

import gc
import sys
from collections.abc import Sequence
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from rackcost.cli.process import guarded, prepare
from rackcost.commands import COMMANDS, GROUP_SUMMARIES
from rackcost.errors import InputError, quote, suggest
from rackcost.shipped import VERSION


class _LazyGroup(TyperGroup):
    """Lists its commands by name alone, and builds only the one that is called."""

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        name = f"{self.name} {args[0]}".strip()
        if name in COMMANDS:
            from rackcost.cli.command import typer_command

            line = None if ctx.resilient_parsing else args[1:]  # completion offers every option
            return args[0], typer_command(COMMANDS[name], line), args[1:]
        if name in GROUP_SUMMARIES or ctx.resilient_parsing:
            return super().resolve_command(ctx, args)
        if args[0].startswith("-"):
            raise InputError(
                f"{quote(args[0])} comes before any command: name one first; --help lists them"
            )
        fix = suggest(name, COMMANDS, "--help lists them")
        raise InputError(f"{quote(name)} is not a command: {fix}")


def _help_without_command(ctx: typer.Context) -> None:
    if not ctx.invoked_subcommand:
        print(ctx.get_help(), end="")


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"rackcost {VERSION}")
        raise typer.Exit


def _program(
    ctx: typer.Context,
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    _help_without_command(ctx)


def _group(**settings: Any) -> typer.Typer:
    return typer.Typer(
        cls=_LazyGroup,
        invoke_without_command=True,
        pretty_exceptions_enable=False,
        context_settings={
            "help_option_names": ["--help", "-h"],
            "ignore_unknown_options": True,
            "token_normalize_func": lambda word: word.replace("_", "-"),
        },
        **settings,
    )


def _app() -> typer.Typer:
    program = _group(
        callback=_program,
        help="Price placement, failures and spares on GPU clusters, in seconds and dollars a day.",
        epilog=f"Each command has --help. Start with:\n\n{COMMANDS['step-time'].example}",
    )
    groups = {"": program}
    for command in COMMANDS.values():
        group, _, name = command.name.rpartition(" ")
        if group not in groups:
            groups[group] = _group(
                callback=_help_without_command,
                help=GROUP_SUMMARIES[group],
                epilog=f"Example: {command.example}",
            )
            program.add_typer(groups[group], name=group, rich_help_panel=command.question)
        panel = None if group else command.question
        groups[group].command(name, help=command.summary, rich_help_panel=panel)(lambda: None)
    return program


app = _app()


def main() -> None:
    gc.disable()  # imports make no garbage to speak of; run() turns it on again
    prepare()
    sys.exit(exit_code(sys.argv[1:]))


def exit_code(words: Sequence[str]) -> int:
    """Run a command line, less the program's name."""
    return guarded(lambda: app(list(words), prog_name="rackcost", standalone_mode=False) or 0)
