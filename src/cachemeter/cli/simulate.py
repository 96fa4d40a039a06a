"""`cachemeter simulate`: the simulated provider as a server of its own, for programs in any language."""

import argparse
import sys
import time

from ..simulator import SimulatedProvider, serve

_DEFAULT_PORT = 8400
_REFUSED = 2  # as for any wrong argument


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--port", type=int, default=_DEFAULT_PORT, help="on 127.0.0.1; 0 takes a free one (default: %(default)s)"
    )


def main(arguments: argparse.Namespace) -> int:
    try:
        with serve(SimulatedProvider(), arguments.port) as url:
            print(
                "A simulated provider is listening, until Ctrl-C. To call it, set these in your program's shell:",
                f"export ANTHROPIC_BASE_URL={url} ANTHROPIC_API_KEY=dummy",
                f"export OPENAI_BASE_URL={url}/v1 OPENAI_API_KEY=dummy",
                sep="\n",
                flush=True,
            )
            while True:
                time.sleep(1)  # On Windows, Ctrl-C would not end a wait for an event.
    except (OSError, OverflowError) as error:
        print(f"cachemeter: cannot listen on port {arguments.port}: {error}", file=sys.stderr)
        return _REFUSED
