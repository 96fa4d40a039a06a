"""The comparison that users hold: findings that can render themselves."""

import json
from typing import Any, NoReturn

from ..report import plain
from .findings import Findings
from .text import render


class Comparison(Findings):
    def __bool__(self) -> NoReturn:
        raise TypeError("a Comparison is neither true nor false: check .passed")

    def __repr__(self) -> str:
        return f"<Comparison of {self.before} with {self.after}: passed={self.passed}>"

    def __str__(self) -> str:
        return render(self)

    def to_dict(self) -> dict[str, Any]:
        return {name: plain(value) for name, value in vars(self).items()}

    def to_json(self) -> str:
        return json.dumps(self.to_dict(), indent=1)
