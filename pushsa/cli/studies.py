"""The commands that compare runs."""

import typer

commands = typer.Typer()
