"""The command line: arguments in, tables out."""

from jaxpso.cli.main import main

__all__ = ["main"]
