"""Which mentions are of the same call. They may come late, out of order and more than once.

Each mention waits for a window, and is then joined with all the others that have come for its call:

- by an id that the provider gave,
- or as a span around another, where a framework and a client both traced the call,
- or as two sources that saw the same counts at the same time.

A span around several calls only repeats them, and is dropped. So is a mention of a call that was given out already.
"""

from collections import OrderedDict, deque
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from typing import Any

from msgspec.structs import replace

from ...model import reasons
from ...model.tags import merged
from ...model.usage import Usage
from ...otel.other_spans import are_same_model
from .mention import Link, LoggedPrompt, Mention

_SHORTEST_UNIQUE_ID = 16  # Providers' ids are longer. Local servers and mocks give short ones, and repeat them.
_DEEPEST = 64  # An agent framework nests about ten spans around a call.
_MOST_CANDIDATES = 64  # of one size in one second, so that a flood of identical calls stays cheap
_CLOCK_SLACK_SECONDS = 1  # Some logs have whole seconds.
_ROUNDING_SECONDS = 0.001  # Stores keep a span's times to different precisions.
_ANY_SIZE = -1
_NO_USAGE, _NO_PROMPT = Usage(), LoggedPrompt()


@dataclass(slots=True, eq=False)
class _Node:
    mention: Mention
    last_block: int | None
    """It outlives the mention's prompt, which is let go once the call is given out."""
    sources: frozenset[str] | None = None
    """Set once it is dealt with, to those of all the mentions of its call."""
    indexed_by: tuple[Hashable, ...] = ()


class Joiner:
    def __init__(self, remembered: int) -> None:
        """It keeps the latest `remembered` spans and entries. None waits for more than half as many to follow it."""
        self._remembered, self._added = remembered, 0
        self._known: OrderedDict[str, _Node | Link] = OrderedDict()
        self._children: dict[str, dict[str, None]] = {}
        self._index: dict[Hashable, list[_Node]] = {}
        self._sources: dict[str, None] = {}
        self._waiting: deque[tuple[float, int, _Node]] = deque()

    def add(self, item: Mention | Link, due: float) -> None:
        """`due` is when its window ends, on the clock that `ready` is told."""
        if known := self._known.get(item.key):
            if isinstance(item, Link) or not item.trace or abs(_item_of(known).start - item.start) < _ROUNDING_SECONDS:
                return
            self._forget(self._known.pop(item.key))  # Span ids come again in a program that seeds `random`.
        self._added += 1
        if item.parent:
            self._children.setdefault(item.parent, {})[item.key] = None
            if item.parent in self._known:
                self._known.move_to_end(item.parent)
        if isinstance(item, Link):
            self._known[item.key] = item
            return
        shape = item.prompt.shape
        node = self._known[item.key] = _Node(item, shape.blocks.fingerprints[-1] if shape else None)
        sizes = (_counts(item).input, _ANY_SIZE) if item.trace else (_counts(item).input,)
        node.indexed_by = tuple({*_unique_ids(item), *((item.source, *key) for key in _time_keys(item, sizes, (0,)))})
        for key in node.indexed_by:
            self._index.setdefault(key, []).append(node)
        self._sources[item.source] = None
        if len(self._sources) > _MOST_CANDIDATES:
            del self._sources[next(iter(self._sources))]
        self._waiting.append((due, self._added, node))

    def ready(self, now: float) -> Iterator[list[Mention]]:
        """The mentions of each call whose window has ended, in the order that they were added. Each has its site."""
        waiting = self._waiting
        while waiting and (waiting[0][0] <= now or self._added - waiting[0][1] > self._remembered // 2):
            node = waiting.popleft()[2]
            if node.sources is None and (call := self._settle(node)):
                yield call
        while len(self._known) > self._remembered:
            self._forget(self._known.popitem(last=False)[1])

    def _settle(self, node: _Node) -> list[Mention]:
        if self._only_repeats_others(node):
            _close([node], frozenset())
            return []
        group = self._surely_the_same(node)
        if len(self._sources) > 1:
            self._add_those_of_its_size(group)
        is_counted = any(each.sources for each in group) or any(map(self._is_inside_a_counted_sum, group))
        call = [] if is_counted else [self._with_site(each.mention) for each in group]
        _close(group, frozenset(source for each in group for source in each.sources or (each.mention.source,)))
        return call

    def _only_repeats_others(self, node: _Node) -> bool:
        """It is around several calls that were answered. Two sources that saw one size saw one call."""
        billed = [] if node.sources else [each.mention for each in self._inner(node) if not each.mention.answer.failed]
        if len(billed) < 2:
            return False
        sizes, sources = {_counts(each).input for each in billed} - {None}, {each.source for each in billed}
        return len(sizes) > 1 or len(sources) < len(billed)

    def _is_inside_a_counted_sum(self, node: _Node) -> bool:
        outer = self._outer(node)
        return bool(outer and outer.sources and not node.mention.answer.failed)

    def _surely_the_same(self, node: _Node) -> list[_Node]:
        group = [node]
        for member in group:
            for other in self._partners(member):
                if other not in group and len(group) < _MOST_CANDIDATES and not self._only_repeats_others(other):
                    group.append(other)
        return group

    def _partners(self, node: _Node) -> Iterator[_Node]:
        for given_id in _unique_ids(node.mention):
            for other in self._index.get(given_id, [])[:_MOST_CANDIDATES]:
                if other is not node and _id_means_the_same(node, other):
                    yield other
        if node.mention.trace is None:  # Only spans stand around each other.
            return
        yield from self._final_attempt(node)
        if (outer := self._outer(node)) and node in self._final_attempt(outer):
            yield outer

    def _final_attempt(self, node: _Node) -> list[_Node]:
        """What a span around retries describes: the attempt that was answered, or else the last."""
        inner = self._inner(node)
        answered = [each for each in inner if not each.mention.answer.failed]
        return answered or sorted(inner, key=lambda each: each.mention.end)[-1:]

    def _inner(self, node: _Node) -> list[_Node]:
        if node.mention.key not in self._children:
            return []
        found, level = [], [node.mention.key]
        for _ in range(_DEEPEST):
            children = [self._known.get(child) for key in level for child in self._children.get(key, ())]
            found += [child for child in children if isinstance(child, _Node) and _covers(node.mention, child.mention)]
            level = [child.key for child in children if isinstance(child, Link) and not child.runs_a_tool]
            if not level:
                break
        return found

    def _outer(self, node: _Node) -> _Node | None:
        for each in self._ancestors(node.mention):
            if isinstance(each, _Node):
                return each if _covers(each.mention, node.mention) else None
            if each.runs_a_tool:
                break
        return None

    def _ancestors(self, mention: Mention) -> Iterator[_Node | Link]:
        key = mention.parent
        for _ in range(_DEEPEST):
            if key is None or (found := self._known.get(key)) is None:
                return
            yield found
            key = _item_of(found).parent

    def _add_those_of_its_size(self, group: list[_Node]) -> None:
        """Such evidence is weak, so it adds at most one mention from each other source: the nearest in time."""
        sources = {each.mention.source for each in group}
        own = max((each.mention for each in group), key=lambda mention: _counts(mention).input or 0)
        size = _counts(own).input
        # In one process, a layer can miss the usage that another sees.
        keys = _time_keys(own, (size, _ANY_SIZE if size is None else None) if own.trace else (size,), (-1, 0, 1))
        for source in self._sources:
            if source in sources:
                continue
            near = (islice(self._index.get((source, *key), ()), _MOST_CANDIDATES) for key in keys)
            alike = [node for nodes in near for node in nodes if _may_be(own, node.mention)]
            for node in sorted(alike, key=lambda each: _distance(own, each.mention)):
                theirs = self._surely_the_same(node)
                their_sources = node.sources or {each.mention.source for each in theirs}
                conflicts = any(_ids_conflict(one.mention, other.mention) for one in group for other in theirs)
                if sources.isdisjoint(their_sources) and not (conflicts or self._only_repeats_others(node)):
                    group += theirs
                    sources |= their_sources
                    break

    def _with_site(self, mention: Mention) -> Mention:
        """The nearest agent around it, or else the nearest span that the application named. It inherits tags too."""
        if not (around := list(self._ancestors(mention))):
            return mention
        tags = mention.origin.tags
        for each in around:
            tags = merged(each.tags if isinstance(each, Link) else each.mention.origin.tags, tags)
        agents = (each.agent if isinstance(each, Link) else each.mention.origin.site for each in around)
        own_names = (each.name for each in around if isinstance(each, Link))
        site = mention.origin.site or next(filter(None, agents), None) or next(filter(None, own_names), None)
        return replace(mention, origin=replace(mention.origin, site=site, tags=tags))

    def _forget(self, known: _Node | Link) -> None:
        item = _item_of(known)
        if item.parent:
            del self._children[item.parent][item.key]
            if not self._children[item.parent]:
                del self._children[item.parent]
        if isinstance(known, Link):
            return
        for key in known.indexed_by:
            self._index[key].remove(known)  # It is among the oldest, so it is found at once.
            if not self._index[key]:
                del self._index[key]


def _item_of(known: _Node | Link) -> Mention | Link:
    return known if isinstance(known, Link) else known.mention


def _close(group: list[_Node], sources: frozenset[str]) -> None:
    """Tens of thousands are remembered, so they share the parts that they have in common."""
    for node in group:
        own = node.mention
        node.sources, origin, endpoint, spots = _shared((sources, own.origin, own.endpoint, own.blind_spots))
        node.mention = replace(own, origin=origin, endpoint=endpoint, prompt=_NO_PROMPT, blind_spots=spots)


@lru_cache(maxsize=1024)
def _shared(parts: tuple[Any, ...]) -> tuple[Any, ...]:
    return parts


def _counts(mention: Mention) -> Usage:
    return mention.answer.usage or _NO_USAGE


def _unique_ids(mention: Mention) -> list[str]:
    return [given for given in mention.answer.ids if len(given) >= _SHORTEST_UNIQUE_ID]


def _time_keys(mention: Mention, sizes: tuple[int | None, ...], offsets: tuple[int, ...]) -> list[tuple[object, ...]]:
    """A log's one time may be the call's start or its end."""
    seconds = sorted({int(time) + offset for time in (mention.start, mention.end) for offset in offsets})
    return [(size, mention.answer.failed, second) for size in sizes for second in seconds]


def _counts_agree(one: Mention, other: Mention, *, in_output_too: bool = True) -> bool:
    a, b = _counts(one), _counts(other)
    pairs = (a.input, b.input), (a.read, b.read), (a.write, b.write), (a.output if in_output_too else None, b.output)
    return all(x == y or x is None or y is None for x, y in pairs)


def _distance(one: Mention, other: Mention) -> tuple[bool, bool, float]:
    return _counts(one).input != _counts(other).input, not _counts_agree(one, other), abs(one.end - other.end)


def _overlap(one: Mention, other: Mention) -> bool:
    are_exact = one.trace and other.trace and reasons.COARSE_TIMES not in (*one.blind_spots, *other.blind_spots)
    slack = 0 if are_exact else _CLOCK_SLACK_SECONDS
    return max(one.start, other.start) <= min(one.end, other.end) + slack


def _ids_conflict(one: Mention, other: Mention) -> bool:
    """They have different ids of one kind, such as `msg_`."""
    ours, theirs = set(one.answer.ids), set(other.answer.ids)
    return any(a[:4] == b[:4] for a in ours - theirs for b in theirs - ours)


def _same_model(one: Mention, other: Mention) -> bool:
    models = one.endpoint.model, other.endpoint.model
    return "unknown" in models or are_same_model(*models)


def _id_means_the_same(node: _Node, other: _Node) -> bool:
    """Unless the server gives one id to different calls, as a mock may."""
    one, two = node.mention, other.mention
    if _ids_conflict(one, two):
        return False
    if one.source != two.source:
        return _counts_agree(one, two) or _overlap(one, two)
    prompts_agree = node.last_block == other.last_block or None in (node.last_block, other.last_block)
    return prompts_agree and _counts_agree(one, two) and one.origin.service == two.origin.service


def _covers(outer: Mention, inner: Mention) -> bool:
    """Some instrumentations leave an open stream's span current, so that later calls become its children."""
    if _counts(outer).input and _counts(inner).input and _counts_agree(outer, inner):
        return outer.source != inner.source or not _ids_conflict(outer, inner)
    is_in_time = inner.start <= outer.end + _CLOCK_SLACK_SECONDS  # A task can outlive the span that it started in.
    return outer.source != inner.source and is_in_time and _same_model(outer, inner)


def _process(mention: Mention) -> tuple[str | None, ...]:
    return mention.origin.service, mention.origin.release, mention.origin.instance


def _may_be(one: Mention, other: Mention) -> bool:
    """For two mentions that neither an id nor a parent ties together."""
    if not (one.trace and other.trace):
        counts_fit = _counts_agree(one, other) and _counts(one).input == _counts(other).input
    elif one.trace == other.trace or _process(one) == _process(other):
        counts_fit = _counts_agree(one, other, in_output_too=False)  # OpenLLMetry adds up a stream's running totals.
    else:
        return False
    return counts_fit and _overlap(one, other) and _same_model(one, other)
