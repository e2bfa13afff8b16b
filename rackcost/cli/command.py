"""One command for typer, built from its declared options.

typer splits the words and completes them; ``Option.parse`` reads the values, as it does for sheets.
"""

from collections.abc import Iterator, Sequence
from inspect import Parameter, Signature
from typing import Any

import typer
from typer.core import TyperCommand

from rackcost.cli.completion import completer
from rackcost.cli.options import SHORT_FLAGS, shared_options
from rackcost.cli.process import drop_output
from rackcost.cli.run import run
from rackcost.commands import Command
from rackcost.errors import InputError, quote, suggest
from rackcost.inputs.options import Option, as_flag

_LISTS = "Any input takes a list (64,128) or a range (1..18, 64..1024x2, 0.5..3+0.5).\n\n"
_METAVARS = {
    "switch": " ",
    "count": "N",
    "number": "X",
    "texts": "TEXT",
    "gb_s": "GB/S",
}
_OTHER_TOOLS_FLAGS = {
    "--nodes": "--gpus",
    "--batch-size": "--global-batch",
    **dict.fromkeys(("--rps", "--qps", "--request-rate", "--users"), "--requests-per-s"),
}
_AS_FLAG = "__flag"  # ends the name of the parameter that takes the bare words' option as a flag
_SWITCH_VALUE = "switch_value"  # typer refuses a value on a switch, so it comes in through this


def typer_command(command: Command, line: Sequence[str] | None = None) -> Any:
    """With every option, or with those that the words of ``line`` need."""
    calculator = command.calculator()
    options = [*calculator.options, *shared_options(command)]
    by_name = {name: option for option in options for name in (option.name, *option.aliases)}
    switches = {as_flag(name) for name, option in by_name.items() if option.kind == "switch"}
    short = {flag: as_flag(name) for name, flag in SHORT_FLAGS.items()}

    settings = {option.flag for option in options if _is_setting(option)}

    def joined(args: list[str]) -> list[str]:
        """A setting takes the word after it, if there is one, as its value."""
        words: list[str] = []
        for word in args:
            if words and words[-1].replace("_", "-") in settings and not _is_flag(word):
                words[-1] += f"={word}"
            else:
                words.append(word)
        return words

    def respelt(word: str) -> str:
        flag, equals, value = word.partition("=")
        if equals and flag.replace("_", "-") in switches:
            return f"{as_flag(_SWITCH_VALUE)}={flag[2:].replace('-', '_')}={value}"
        return short.get(flag, flag) + equals + value if equals else word

    class Parser(TyperCommand):
        def format_help(self, ctx: Any, formatter: Any) -> None:
            super().format_help(ctx, formatter)
            formatter.write(calculator.to_paste)

        def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
            try:
                return super().parse_args(ctx, list(map(respelt, joined(args))))
            except typer.TyperException:  # unknown words are let through, so this is all it can be
                name = short.get(args[-1], args[-1])[2:].replace("-", "_")
                if name not in by_name:
                    raise
                raise _lacks_value(args[-1], by_name[name]) from None

    def call(ctx: typer.Context, **parsed: Any) -> None:
        typed = _typed({name[:-1]: words for name, words in parsed.items() if words}, by_name)
        unknown = [word for word in typed.get(calculator.positional, []) if _is_flag(word)]
        for word in [*ctx.args, *unknown]:
            raise _unknown(command, word, [as_flag(n) for n in by_name] + list(short))
        try:
            run(command, typed)
        except BrokenPipeError:  # the reader has all it wants; typer would call it a failure
            drop_output()

    parameters = [Parameter("ctx", Parameter.KEYWORD_ONLY, annotation=typer.Context)]
    needed = options if line is None else _needed(options, line, calculator.positional)
    parameters += [each for option in needed for each in _parameters(command, option)]
    parameters.append(_parameter(_SWITCH_VALUE, _hidden(_SWITCH_VALUE)))
    vars(call)["__signature__"] = Signature(parameters)
    call.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    examples = "\n\n".join(f"Example: {line}" for line in command.examples)
    app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
    app.command(
        command.name.rpartition(" ")[2],
        cls=Parser,
        help=command.summary,
        epilog=_LISTS * calculator.takes_sheet + examples,
        context_settings={"ignore_unknown_options": True, "allow_extra_args": True},
    )(call)
    return typer.main.get_command(app)


def _needed(options: list[Option], line: Sequence[str], positional: str) -> list[Option]:
    """typer takes longer to build them all than an estimate takes. Any other flag may ask for
    help, which lists them all."""
    typed = {word.partition("=")[0].replace("_", "-") for word in line if _is_flag(word)}
    flags = {o: {o.flag, SHORT_FLAGS.get(o.name), *map(as_flag, o.aliases)} for o in options}
    if typed.difference(*flags.values()):
        return options
    return [option for option in options if typed & flags[option] or option.name == positional]


def _parameters(command: Command, option: Option) -> Iterator[Parameter]:
    complete = completer(command, option)
    if option.name == command.calculator().positional:
        argument = typer.Argument(
            None, metavar=option.name.upper(), help=option.help, autocompletion=complete
        )
        yield _parameter(option.name, argument)
        yield _parameter(f"{option.name}{_AS_FLAG}", _hidden(option.name))
        return
    flag = typer.Option(
        False if option.kind == "switch" else None,
        option.flag,
        *([SHORT_FLAGS[option.name]] if option.name in SHORT_FLAGS else []),
        help=option.description + "".join(f" Also {as_flag(name)}." for name in option.aliases),
        metavar="[true|false]"
        if _is_setting(option)
        else _METAVARS.get(option.kind, option.kind.upper()),
        rich_help_panel=option.panel or "Inputs",
        show_default=False,
        autocompletion=complete,
    )
    yield _parameter(option.name, flag)
    # Apart from the option, so that two names which disagree are caught, not taken for a list.
    yield from (_parameter(name, _hidden(name, flag.default)) for name in option.aliases)


def _hidden(name: str, default: bool | None = None) -> Any:
    return typer.Option(default, as_flag(name), hidden=True)


def _parameter(name: str, info: Any) -> Parameter:
    """The underscore lets an option have the name of a Python keyword."""
    kind = bool if info.default is False else list[str] | None
    return Parameter(f"{name}_", Parameter.KEYWORD_ONLY, default=info, annotation=kind)


def _typed(parsed: dict[str, Any], options: dict[str, Option]) -> dict[str, list[str]]:
    """What was typed for each name. A flag that is repeated adds to its list."""
    valued = parsed.pop(_SWITCH_VALUE, [])
    typed: dict[str, list[str]] = {}
    for name, words in parsed.items():
        typed.setdefault(name.removesuffix(_AS_FLAG), []).extend(
            ["true"] if words is True else words
        )
    for name, _, value in (word.partition("=") for word in valued):
        typed.setdefault(name, []).append(value)
    for name, words in typed.items():
        if name not in options:
            raise InputError(f"there is no option {quote(as_flag(name))}: --help lists them")
        if options[name].kind != "texts" and any(word.startswith("--") for word in words):
            raise _lacks_value(as_flag(name), options[name])
        if options[name].kind in ("text", "switch") and not _is_setting(options[name]):
            if len(set(words)) > 1:
                raise InputError(f"{as_flag(name)} is given twice, with different values: keep one")
            del words[1:]
    return typed


def _is_setting(option: Option) -> bool:
    """A switch that may be on by default, so that people write it as --name false."""
    return option.kind == "switch" and option.default is None and bool(option.why_default)


def _is_flag(word: str) -> bool:
    return word.startswith("-") and word != "-"


def _lacks_value(flag: str, option: Option) -> InputError:
    return InputError(f"{flag} needs a value: {option.help}")


def _unknown(command: Command, word: str, flags: list[str]) -> InputError:
    if not _is_flag(word):
        return InputError(
            f"{quote(word)} has no flag before it: write lists without spaces (64,128), "
            f"as in `{command.example}`"
        )
    flag = word.partition("=")[0]
    fix = suggest(flag, flags, f"`rackcost {command.name} --help` lists them")
    if (ours := _OTHER_TOOLS_FLAGS.get(flag)) in flags:
        fix = f"give {ours} instead"
    return InputError(f"{command.name} has no option {quote(flag)}: {fix}")
