"""The commands that put a cluster on many machines."""

import typer

commands = typer.Typer()
