"""A call's site: the turn, agent or application function that it came from.

Most calls have an application function on their stack. A framework's own task or thread has none, so there we look
at who waits for it, and then at its origin: the function that handed the work over, or the view of the web request.
`handoffs` notes origins as they happen.
"""

import inspect
import itertools
import os
import sys
import threading
from collections.abc import Iterable
from contextvars import ContextVar
from pathlib import PurePath
from types import FrameType
from typing import Any

from msgspec import Struct

from ..bounded import BoundedDict
from ..guard import raise_if_interrupted
from ..model.labels import MAX_SITES, CappedLabels, clean
from ..otel import other_spans
from .awaiting import stack, waiting_frames
from .ownership import Owner, owner_of

# An agent framework under tracing puts about 80 frames between the application and the SDK.
_MAX_FRAMES = 200
# A large application has a few thousand functions that ever stand above a call or a hand-off.
_MAX_FUNCTIONS = 8192


class Function(Struct, frozen=True):
    owner: Owner
    name: str
    source: object
    """Its code or view. Holding it keeps the id that it is cached by from being reused."""
    file: str = ""
    """Empty for a library's."""

    def location(self, line: int | None = None) -> str | None:
        """With no line, it is the one on which the function starts."""
        line = line or getattr(getattr(self.source, "__code__", self.source), "co_firstlineno", None)
        return f"{self.file}:{line}" if self.file and line else self.file or None


class Origin(Struct, frozen=True):
    order: int
    """A thread and a context can both have an origin, and the later one is the nearer."""
    function: Function


class _ThreadState(threading.local):
    origin: Origin | None = None


context_origin: ContextVar[Origin | None] = ContextVar("cachemeter.origin", default=None)
this_thread = _ThreadState()
_origin_order = itertools.count()


def new_origin(function: Function) -> Origin:
    return Origin(next(_origin_order), function)


def inherited_origin() -> Function | None:
    of_context, of_thread = context_origin.get(), this_thread.origin
    if of_thread and (of_context is None or of_thread.order > of_context.order):
        return of_thread.function
    return of_context.function if of_context else None


def _relative_path(module: str, path: str) -> str:
    """From its package, or else from the working folder. An absolute path would give away a user's name."""
    file, names = PurePath(path), tuple(module.split("."))
    names += ("__init__",) * (file.stem == "__init__")
    if len(names) > 1 and (*file.parent.parts, file.stem)[-len(names) :] == names:
        return "/".join(file.parts[-len(names) :])
    try:
        folder = PurePath(os.getcwd())
    except OSError as error:
        raise_if_interrupted(error)
        return file.name
    return file.relative_to(folder).as_posix() if folder.name and file.is_relative_to(folder) else file.name


class SiteFinder:
    def __init__(self) -> None:
        self._labels = CappedLabels(MAX_SITES)
        self.pass_over(())

    def pass_over(self, skip_modules: tuple[str, ...]) -> None:
        self._skipped = tuple(f"{name}." for name in skip_modules)
        # By id, because hashing a code object walks all of it.
        self._functions: BoundedDict[int, Function] = BoundedDict(_MAX_FUNCTIONS)

    def site(self, turn_name: str | None, ancestors: list[Any]) -> str:
        """The label of the call being made now. `ancestors` are the open spans around it, nearest first."""
        return self.site_and_location(turn_name, ancestors)[0]

    def site_and_location(self, turn_name: str | None, ancestors: list[Any]) -> tuple[str, str | None]:
        name = turn_name or other_spans.agent_name(ancestors)
        calling, line, is_serving = self._on_stack()
        found: Function | str | None = calling
        if not calling or calling.owner < Owner.INSTALLED:
            found = (inherited_origin() or calling) if name else self._function_or_span(calling, is_serving, ancestors)
        if not isinstance(found, Function):
            return self._labels[str(name or found or "unknown")], None
        return self._labels[str(name or found.name)], found.location(line if found is calling else None)

    def _function_or_span(
        self, calling: Function | None, is_serving: bool, ancestors: list[Any]
    ) -> Function | str | None:
        """For a call that has none of the application's functions on its stack."""
        # An LLM span's name only repeats the model.
        span = next((span for span in ancestors if not other_spans.is_inference(span)), None)
        span_name = getattr(span, "name", None)
        if span_name and not (calling or is_serving or other_spans.is_named_by_a_framework(span, ancestors)):
            return str(span_name)
        waiting = None if is_serving else self.nearest(waiting_frames())
        found = [function for function in (calling, waiting, inherited_origin()) if function]
        likely = [function for function in found if function.owner >= Owner.INSTALLED] or found
        return likely[0] if likely else span_name

    def _on_stack(self) -> tuple[Function | None, int | None, bool]:
        """The function likeliest to be the application's, its line, and whether a web framework ended the search."""
        frame, best, line, functions = inspect.currentframe(), None, None, self._functions
        for _ in range(_MAX_FRAMES):
            if frame is None:
                break
            function = functions.get(id(frame.f_code)) or self.of_frame(frame)
            if function.owner:  # Most frames are a library's, and this is the cheapest way past them.
                if function.owner is Owner.APPLICATION:
                    return function, frame.f_lineno, False
                if function.owner in (Owner.DISPATCHER, Owner.WEB):
                    return best, line, function.owner is Owner.WEB
                if best is None or function.owner > best.owner:
                    best, line = function, frame.f_lineno
            frame = frame.f_back
        return best, line, False

    def nearest(self, frames: Iterable[FrameType]) -> Function | None:
        """The first function that may be the application's. One of a published package is the last resort."""
        published = None
        for frame in itertools.islice(frames, _MAX_FRAMES):
            function = self._functions.get(id(frame.f_code)) or self.of_frame(frame)
            if function.owner >= Owner.INSTALLED:
                return function
            if function.owner is Owner.PUBLISHED:
                published = published or function
            elif function.owner:
                break
        return published

    def origin_of_work(self, handing_over: FrameType | None) -> Function | None:
        """Where work that this frame hands to another task or thread comes from."""
        calling = self.nearest(stack(handing_over))
        if calling and calling.owner >= Owner.INSTALLED:
            return calling
        return inherited_origin() or calling

    def of_frame(self, frame: FrameType) -> Function:
        code = frame.f_code
        return self._functions.get(id(code)) or self._judge(
            code, str(frame.f_globals.get("__name__", "")), code.co_qualname, code.co_filename
        )

    def of_view(self, view: Any) -> Function:
        """A web framework's view: a function, or a class when the view was made from one."""
        if known := self._functions.get(id(view)):
            return known
        named = getattr(view, "view_class", None) or getattr(view, "cls", None) or view
        named = inspect.unwrap(getattr(named, "func", named))
        named = named if hasattr(named, "__qualname__") else type(named)
        module = str(named.__module__)
        code = getattr(named, "__code__", None)
        path = code.co_filename if code else getattr(sys.modules.get(module), "__file__", None) or ""
        return self._judge(view, module, named.__name__ if isinstance(named, type) else named.__qualname__, path)

    def _judge(self, source: object, module: str, qualified_name: str, path: str) -> Function:
        # A lambda or a comprehension goes by the function that it is written in.
        written_in = [part for part in qualified_name.split(".") if not part.startswith("<")]
        function = written_in[-1] if written_in else "<module>"
        name, owner = f"{module}.{function}", owner_of(module, function, path)
        if owner >= Owner.PUBLISHED and f"{name}.".startswith(self._skipped):
            owner = Owner.LIBRARY
        file = clean(_relative_path(module, path)) if owner >= Owner.PUBLISHED else ""
        judged = self._functions[id(source)] = Function(owner, name, source, file)
        return judged
