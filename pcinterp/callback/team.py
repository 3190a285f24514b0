"""The ranks of a training run, while they share an analysis."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

from pcinterp.callback.packages import is_a
from pcinterp.errors import InputError
from pcinterp.pipeline.ranks import Ranks

T = TypeVar("T")


class Team(Ranks):
    """Ranks that are still in step after a failure, wherever it struck, so that training can go on."""

    _all_were_told = False

    def each(self, work: Callable[[], T]) -> list[T]:
        try:
            return super().each(work)
        except Exception:
            self._all_were_told = True
            raise

    def together(self, work: Callable[[], T]) -> T:
        """``work`` may exchange results with the other ranks. It succeeds on all of them, or raises on all."""
        self._all_were_told = False
        try:
            result = work()
        except Exception as error:
            if not self._all_were_told:  # the others are waiting in their next exchange, or in the one below
                self.each(partial(_raise, error))
            raise
        self.each(lambda: None)
        return result

    def share_buffers(self, module: Any) -> None:
        """Each rank keeps BatchNorm statistics of its own. Checkpoints hold those of rank 0."""
        if self.size > 1:
            firsts = self.first(lambda: [buffer.cpu() for buffer in module.buffers()])
            for buffer, first in zip(module.buffers(), firsts, strict=True):
                buffer.data = first.to(buffer.device)


def _raise(error: Exception) -> None:
    raise error


def require_whole_model(strategy: Any) -> None:
    """The ranks score different clouds at their own pace, so none can wait for another's part of the weights."""
    if is_a(strategy, "FSDPStrategy", "XLAFSDPStrategy", "ModelParallelStrategy") or (
        is_a(strategy, "DeepSpeedStrategy") and strategy.zero_stage_3
    ):
        raise InputError(
            f"the analysis needs the whole model on each rank, and {type(strategy).__name__} splits it; "
            "turn the callback off (`every_n_epochs=0`) and analyse the checkpoints instead"
        )
