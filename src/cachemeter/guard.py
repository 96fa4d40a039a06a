"""What keeps our faults away from the application."""

import inspect
import logging
import os
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

from .model.labels import printable

logger = logging.getLogger("cachemeter")
_MOST_WARNINGS = 200  # Some name a model or an injection, and an application can have any number of those.
_said: set[str] = set()


def say_once(message: str) -> None:
    if message not in _said and len(_said) < _MOST_WARNINGS:
        _said.add(message)
        logger.warning("cachemeter: %s", printable(message))


def _is_signal_handler(frame: FrameType) -> bool:
    """Python hands a signal handler the very frame that it interrupts, which is also the frame beneath it."""
    given = inspect.getargvalues(frame)
    arguments = [given.locals.get(name) for name in given.args]
    if given.varargs and isinstance(rest := given.locals.get(given.varargs), tuple):
        arguments += rest
    is_ours = str(frame.f_globals.get("__name__")).partition(".")[0] == __package__
    return not is_ours and frame.f_back is not None and any(each is frame.f_back for each in arguments)


def raise_if_interrupted(error: BaseException) -> None:
    """A timeout that a signal handler raised while our code ran belongs to the application, so it must go on."""
    if any(_is_signal_handler(frame) for frame, _ in traceback.walk_tb(error.__traceback__)):
        raise error


def report_fault(stage: str, error: BaseException) -> None:
    """Log where a fault of ours happened, once. An exception's message can quote the prompt, so it is left out."""
    raise_if_interrupted(error)
    frames = traceback.extract_tb(error.__traceback__)
    where = f" at {os.path.basename(frames[-1].filename)}:{frames[-1].lineno}" if frames else ""
    say_once(f"{type(error).__name__}{where} while {stage}; the call is not affected")


@contextmanager
def guarded(stage: str) -> Iterator[None]:
    """For steps off a call's usual path, since it is slower than a `try`."""
    try:
        yield
    except Exception as error:
        report_fault(stage, error)
