"""A list of calls, settled once and run for every chunk."""

from collections.abc import Callable
from typing import Any, NewType

Result = NewType("Result", int)  # stands for what a call returns when the schedule runs


class Schedule:
    """Its first results are the ``inputs`` of :meth:`run`."""

    def __init__(self, inputs: int) -> None:
        self.inputs = [Result(number) for number in range(inputs)]
        self._calls: list[tuple[Callable[..., Any], tuple[Result, ...]]] = []
        self._last_use: dict[Result, Result] = {}

    def add(self, function: Callable[..., Any], *arguments: Result) -> Result:
        result = Result(len(self.inputs) + len(self._calls))
        self._calls.append((function, arguments))
        self._last_use |= dict.fromkeys(arguments, result)
        return result

    def run(self, wanted: Result, *inputs: Any) -> Any:
        """Each result is let go after its last use, which keeps a chunk within the cache or the card."""
        results = list(inputs)
        for function, arguments in self._calls:
            results.append(function(*(results[argument] for argument in arguments)))
            for argument in arguments:
                if self._last_use[argument] == len(results) - 1 and argument != wanted:
                    results[argument] = None
        return results[wanted]
