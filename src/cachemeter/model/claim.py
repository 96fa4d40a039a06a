"""A figure that is either measured or says why it is not."""

import re
from dataclasses import dataclass
from typing import ClassVar, Generic, Literal, NoReturn, TypeAlias, TypeGuard, TypeVar

T = TypeVar("T")
_FOR_TEXT = re.compile(r"(.?[<>^])?([1-9]\d*)?s?")  # A precision would cut the text short, and pass for rounding.


def _how_to_get_the_value(use: str, spec: str) -> str:
    return (
        f"a Claim cannot be {use}, since it may be unknown: check .is_known and take its .value, "
        f'as in f"{{claim.value{spec}}}" if claim.is_known else claim.describe()'
    )


class _NotANumber:
    def __bool__(self) -> NoReturn:
        raise TypeError("a Claim is neither true nor false: check .is_known, or match on Known(value)")

    def __format__(self, spec: str) -> str:
        if not _FOR_TEXT.fullmatch(spec):
            raise TypeError(_how_to_get_the_value(f"formatted with {spec!r}", f":{spec}"))
        return format(str(self), spec)

    def _refuse(self, *_: object) -> NoReturn:
        raise TypeError(_how_to_get_the_value("used as a number", ""))

    __float__ = __int__ = __round__ = _refuse


@dataclass(frozen=True)
class Known(_NotANumber, Generic[T]):
    """A measured value, and what it was measured from."""

    value: T
    evidence: str = ""
    is_known: ClassVar[Literal[True]] = True

    def describe(self) -> str:
        shown = f"{self.value:.6g}" if isinstance(self.value, float) else str(self.value)
        return f"{shown} ({self.evidence})" if self.evidence else shown

    __str__ = describe


@dataclass(frozen=True)
class Unknown(_NotANumber):
    """Nobody measured it."""

    reason: str
    is_known: ClassVar[Literal[False]] = False

    def describe(self) -> str:
        return f"unknown ({self.reason})"

    __str__ = describe


@dataclass(frozen=True)
class NotApplicable(_NotANumber):
    """There is nothing to measure, by a declared capability."""

    evidence: str
    is_known: ClassVar[Literal[False]] = False

    def describe(self) -> str:
        return f"not applicable ({self.evidence})"

    __str__ = describe


Claim: TypeAlias = Known[T] | Unknown | NotApplicable


def is_known(claim: Claim[T]) -> TypeGuard[Known[T]]:
    return isinstance(claim, Known)
