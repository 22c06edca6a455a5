"""The command line. Each command imports what it needs when it runs, so --help is quick."""

from typing import Annotated

import typer

from pushsa.cli import checking, deploying, predicting, processes, runs, studies
from pushsa_agent.cli import prepare_interpreter, with_exit_codes

_PANELS = (
    ("Run", runs),
    ("Study", studies),
    ("Before a run", checking),
    ("Before a run", predicting),
    ("Many machines", deploying),
    ("Many machines", processes),
)

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode="markdown",
    epilog="Start with: pushsa run frozenlake",
)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"pushsa {version('pushsa')}")
        raise typer.Exit


@app.callback()
def _before_any_command(
    _: Annotated[
        bool,
        typer.Option(
            "--version", callback=_print_version, is_eager=True, help="Print the version."
        ),
    ] = False,
) -> None:
    """Distributed linear stochastic approximation over changing directed graphs.

    Exit codes: 0 finished, 2 bad input, 3 diverged, 4 the cluster failed, 130 interrupted.
    """
    from pushsa.console import log_to_terminal

    log_to_terminal()


for _panel, _module in _PANELS:
    for _command in _module.commands.registered_commands:
        assert _command.callback
        app.command(epilog=_command.epilog, rich_help_panel=_panel)(
            with_exit_codes(_command.callback)
        )


def main() -> None:
    prepare_interpreter()
    app(prog_name="pushsa")
