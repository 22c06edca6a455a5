"""The command that checks an experiment."""

import typer

commands = typer.Typer()
