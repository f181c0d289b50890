"""The entry point. Results go to standard output, and messages to standard error."""

import os
import sys
import warnings
from collections.abc import Sequence

from jaxpso.cli.arguments import parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command. Bad input prints one message and returns 2."""
    options = vars(parser().parse_args(argv))
    from jaxpso.cli import commands  # after parsing, so that --help does not wait for pandas

    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: print(f"jaxpso: {message}", file=sys.stderr)
        try:
            getattr(commands, options.pop("command"))(options)
            sys.stdout.flush()
        except BrokenPipeError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return 1
        except (ValueError, OSError) as error:
            print(f"jaxpso: {error}", file=sys.stderr)
            return 2
        except KeyboardInterrupt:
            print("jaxpso: interrupted", file=sys.stderr)
            return 130
    return 0
