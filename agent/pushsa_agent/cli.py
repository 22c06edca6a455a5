"""`pushsa-agent`, and what it shares with `pushsa`: options, exit codes and the log."""

import atexit
import functools
import gc
import logging
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from pushsa_agent.errors import INTERRUPTED_EXIT_CODE, PushsaError
from pushsa_agent.limits import limit_threads
from pushsa_agent.logs import log_to

if TYPE_CHECKING:
    from pushsa_agent.site.agent import Planner

ProcessArgument = Annotated[
    Path,
    # Until --as-owner has acted, it may not be readable.
    typer.Argument(
        metavar="FILE", help="This process's file, from `pushsa deploy`.", readable=False
    ),
]
DataOption = Annotated[
    str | None,
    typer.Option(
        metavar="FILE",
        help="Its private rows, targets or rewards, which stay here; - for standard input.",
    ),
]
FollowOption = Annotated[bool, typer.Option("--follow", help="Keep reading the file as it grows.")]
KeyOption = Annotated[
    Path | None, typer.Option(metavar="FILE", help="This site's own key, from `pushsa keygen`.")
]
UnmaskedOption = Annotated[
    bool,
    typer.Option(
        "--unmasked", help="Accept a run in which others could work out this site's data."
    ),
]
OutOption = Annotated[
    Path | None, typer.Option(metavar="DIR", help="Keep the current answer in DIR/result.json.")
]
CoordinatorOption = Annotated[
    str | None,
    typer.Option(
        "--coordinator",
        metavar="HOST:PORT",
        help="Where the coordinator is.",
        show_default="as deployed",
    ),
]
ListenOption = Annotated[
    str | None,
    typer.Option(metavar="HOST:PORT", help="Where to listen. Either half may be left out."),
]
AdvertiseOption = Annotated[
    str | None,
    typer.Option(
        metavar="HOST:PORT",
        help="Where the others reach this process. Either half may be left out.",
        show_default="its address on the route to the coordinator",
    ),
]
AsOwnerOption = Annotated[
    bool,
    typer.Option("--as-owner", help="Started as root, as in a container: become FILE's owner."),
]


def with_exit_codes(command: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(command)
    def guarded(*args: Any, **kwargs: Any) -> None:
        try:
            command(*args, **kwargs)
        except PushsaError as error:
            print(f"pushsa: {error}", file=sys.stderr)
            raise typer.Exit(error.exit_code) from None
        except KeyboardInterrupt as interrupt:
            print(f"pushsa: {str(interrupt) or 'Interrupted.'}", file=sys.stderr)
            raise typer.Exit(INTERRUPTED_EXIT_CODE) from None

    return guarded


def agent_command(replan: "Planner | None") -> Callable[..., None]:
    """The light package cannot plan, and the full one can."""

    def agent(
        file: ProcessArgument,
        data: DataOption = None,
        follow: FollowOption = False,
        out: OutOption = None,
        key: KeyOption = None,
        unmasked: UnmaskedOption = False,
        address: CoordinatorOption = None,
        listen: ListenOption = None,
        advertise: AdvertiseOption = None,
        as_owner: AsOwnerOption = False,
    ) -> None:
        """Run one agent of a deployment.

        Exit codes: 0 finished, 2 bad input, 3 diverged, 4 the cluster failed, 130 interrupted.
        """
        from pushsa_agent.site.agent import serve_agent
        from pushsa_agent.site.launch import launched
        from pushsa_agent.site.result import print_and_exit

        addresses = {"coordinator": address, "listen": listen, "advertise": advertise}
        with launched(file, "agent", as_owner, data, key, **addresses) as node:
            ending = serve_agent(node, None, replan, follow=follow, out=out, unmasked=unmasked)
        print_and_exit(*ending)

    return agent


app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode="markdown")
app.command(no_args_is_help=True, epilog="Example: pushsa-agent agent-0.toml --data mine.csv")(
    with_exit_codes(agent_command(None))
)


def keygen(
    name: Annotated[str, typer.Argument(help="The site's name, as the experiment has it.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where the two files go.")] = Path(),
) -> None:
    """Make a site's own key, at the site. Only its public half goes to whoever deploys."""
    from pushsa_agent.site.keys import write_keys

    secret, public = write_keys(name, out)
    print(f"Keep {secret} here, for --key. Send {public} to whoever deploys, for --keys.")


def keygen_main() -> None:
    typer.run(with_exit_codes(keygen))


def prepare_interpreter() -> None:
    limit_threads()
    gc.set_threshold(50_000)  # at Python's own 700, collections take a tenth of a command's imports
    atexit.register(gc.freeze)  # and the last ones up to 0.2 s, to free what the system will


def main() -> None:
    prepare_interpreter()
    log_to(logging.StreamHandler())
    app(prog_name="pushsa-agent")
