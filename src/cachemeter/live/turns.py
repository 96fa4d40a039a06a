"""A named block of calls, with its own declarations and its own report."""

import contextvars
import functools
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple, ParamSpec, Self, TypeVar

from ..engine import tuning
from ..model.labels import clean
from ..model.tags import Tags, merged
from ..report.report import Report, build_report
from ..report.tally import Ledger
from ..wires.prompt import Prompt
from . import ledgers
from .declared.injections import Injection, Texts, message_texts
from .declared.plan import Declarations, last_tool_name, last_user_text
from .declared.policies import Policy, PolicyContext, checked_policy
from .decorating import decorate, is_lazy
from .lock import STATE
from .options import Caching, check_caching, check_flag
from .tagging import checked_tags

DEFAULT_MAX_ITERATIONS = 10

P = ParamSpec("P")
R = TypeVar("R")

# Innermost last. A stack, not tokens, so that a turn can be left in another context than it was entered in.
open_turns: contextvars.ContextVar[tuple["Turn", ...]] = contextvars.ContextVar("cachemeter.turns", default=())


class Turn:
    """Made by `cachemeter.turn()`. Use it with `with`, `async with`, or as a decorator."""

    def __init__(
        self,
        name: str | None = None,
        *,
        tags: Mapping[Any, object] | None = None,
        injections: Iterable[Injection] = (),
        max_iterations: int = DEFAULT_MAX_ITERATIONS,
        caching: Caching | None = None,
        system_cache: Policy | None = "always",
        tools_vary: bool = False,
        request_only: Texts = (),
    ) -> None:
        check_caching(caching)
        if not isinstance(name, str | None):
            raise TypeError('a turn\'s name is a string: write @cachemeter.turn("name") or @cachemeter.turn()')
        if not isinstance(max_iterations, int) or max_iterations < 1:
            raise ValueError(f"max_iterations must be a whole number from 1, not {max_iterations!r}")
        system_cache = checked_policy(system_cache, f"system_cache in turn {clean(name)!r}" if name else "system_cache")
        check_flag("tools_vary", tools_vary)
        self.name = name
        self.caching = caching
        self._tags = checked_tags(tags)
        self.max_iterations = max_iterations
        self._declared = Declarations((), system_cache, tools_vary, message_texts(request_only))
        self._ledger = ledgers.new_ledger()
        self._iterations = 0
        self._input_tokens = 0
        self._user_message: str | None = None
        self._found: set[str] = set()
        self._recent_skills: deque[set[str]] = deque(maxlen=tuning.CHURN_ITERATIONS)
        self.declare(*injections)

    def declare(self, *injections: Injection) -> None:
        """Add injections, or replace those of the same name."""
        if not all(isinstance(injection, Injection) for injection in injections):
            raise TypeError("injections come from cachemeter.steering, fact, skill, memory or instruction")
        by_name = {injection.name: injection for injection in (*self._declared.injections, *injections)}
        self._declared = self._declared._replace(injections=tuple(by_name.values()))

    def request_only(self, *messages: Texts) -> None:
        """Name the lines that follow the conversation on the next calls and will not be kept in it."""
        self._declared = self._declared._replace(request_only=sum(map(message_texts, messages), ()))

    def report(self) -> Report:
        """The calls made inside this turn, and inside the turns nested in it."""
        never_found = tuple(repr(each) for each in self._declared.injections if each.name not in self._found)
        return build_report(ledgers.snapshot(self._ledger), never_found=never_found)

    def bind(self, function: Callable[P, R]) -> Callable[P, R]:
        """`function`, made to run inside this turn on any thread."""
        if is_lazy(function):  # Its body runs later, in whatever context drives it.
            return decorate(function, lambda: self)
        context = contextvars.copy_context()
        if self not in open_turns.get():
            context.run(self.__enter__)

        @functools.wraps(function)
        def bound(*args: P.args, **kwargs: P.kwargs) -> R:
            return context.copy().run(function, *args, **kwargs)

        return bound

    def __enter__(self) -> Self:
        outer = open_turns.get()
        try:
            open_turns.set((*outer, self))
        except BaseException:  # A signal handler raised, so no `__exit__` will follow.
            open_turns.set(outer)
            raise
        return self

    def __exit__(self, *_: object) -> None:
        turns = open_turns.get()
        if self in turns:
            last = len(turns) - 1 - turns[::-1].index(self)
            open_turns.set(turns[:last] + turns[last + 1 :])

    async def __aenter__(self) -> Self:
        return self.__enter__()

    async def __aexit__(self, *_: object) -> None:
        self.__exit__()

    def __call__(self, function: Callable[P, R]) -> Callable[P, R]:
        """Each call of `function` is a turn of its own, and this object's report sums them."""
        return decorate(function, self._another_run)

    def _another_run(self) -> "Turn":
        run = Turn(self.name, max_iterations=self.max_iterations, caching=self.caching)
        run._declared, run._ledger, run._found = self._declared, self._ledger, self._found
        run._tags = self._tags
        return run


class Iteration(NamedTuple):
    """One call's place in the open turns. An inner turn inherits what it does not set itself."""

    turns: tuple[Turn, ...]
    number: int
    name: str | None
    caching: str | None
    declarations: Declarations

    @staticmethod
    def begin(turns: tuple[Turn, ...]) -> "Iteration":
        turns = tuple(dict.fromkeys(turns))  # A turn can be entered twice.
        name, caching, declared = None, None, turns[0]._declared
        number = _count_iteration(turns)
        for turn in turns:
            name = turn.name or name
            caching = "off" if caching == "off" else turn.caching or caching
            own = turn._declared
            if own is not declared:
                declared = Declarations(
                    tuple({each.name: each for each in declared.injections + own.injections}.values()),
                    declared.system_cache if own.system_cache == "always" else own.system_cache,
                    own.tools_vary or declared.tools_vary,
                    own.request_only + declared.request_only,
                )
        return Iteration(turns, number, name, caching, declared)

    @property
    def remaining(self) -> int:
        return max(self.turns[-1].max_iterations - self.number, 0)

    @property
    def declares_anything(self) -> bool:
        return self.declarations != _NOTHING

    def policy_context(self, prompt: Prompt) -> PolicyContext:
        turn = self.turns[-1]
        if turn._user_message is None:
            turn._user_message = last_user_text(prompt)
        return PolicyContext(
            self.number, self.remaining, turn._user_message, last_tool_name(prompt), turn._input_tokens
        )

    @STATE.holding
    def note_found(self, found: list[Injection]) -> int:
        """Returns the number of distinct skills in the latest iterations, this one included."""
        for turn in self.turns:
            turn._found.update(injection.name for injection in found)
        recent = self.turns[-1]._recent_skills
        recent.append({injection.name for injection in found if injection.kind == "skill"})
        return len(set().union(*recent))


_NOTHING = Declarations()


@STATE.holding
def _count_iteration(turns: tuple[Turn, ...]) -> int:
    for turn in turns:
        turn._iterations += 1
    return turns[-1]._iterations


def tags_of(turns: tuple[Turn, ...]) -> Tags:
    """An inner turn adds to the tags of those around it, and wins where both have a name."""
    return functools.reduce(merged, [turn._tags for turn in turns]) if turns else ()


def ledgers_of(turns: tuple[Turn, ...]) -> set[Ledger]:
    """A turn can be entered twice, and the runs of a decorated function share one ledger."""
    return {turn._ledger for turn in turns}


def count_input(turns: tuple[Turn, ...], tokens: int) -> None:
    """The caller holds the state lock."""
    for turn in set(turns):
        turn._input_tokens += tokens
