"""The commands that predict the error."""

import typer

commands = typer.Typer()
