"""Fits that run side by side and meet at every pass, so that folds and draws share each read."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, Future
from contextvars import ContextVar, copy_context
from threading import Condition, Thread
from typing import Any, TypeVar

Result = TypeVar("Result")

# The caller's position in each enclosing group, with the group's size.
_SEAT: ContextVar[tuple[tuple[int, int], ...]] = ContextVar("moss_ooc_seat", default=())


def sharers() -> int:
    """The number of fits among which the caller shares memory and cores."""
    count = 1
    for _, size in _SEAT.get():
        count *= size
    return count


class Lockstep:
    """Each fit has a thread. When all of them wait for data, the outermost caller serves them in one go."""

    def __init__(self, serve: Callable[[Any, list[Any]], list[Any]]) -> None:
        self._serve = serve
        self._changed = Condition()
        self._busy = 0
        self._waiting: dict[Any, tuple[Any, Any, Future[Any]]] = {}
        self._failure: BaseException | None = None

    def request(self, server: Any, request: Any) -> Any:
        if not _SEAT.get():
            return self._serve(server, [request])[0]
        answer: Future[Any] = Future()
        with self._changed:
            if self._failure is not None:
                raise CancelledError
            self._waiting[_SEAT.get()] = server, request, answer
            self._busy -= 1
            self._changed.notify_all()
        return answer.result()

    def together(self, fits: Sequence[Callable[[], Result]]) -> list[Result]:
        if len(fits) < 2:
            return [fit() for fit in fits]
        outer = _SEAT.get()
        results: dict[int, Result] = {}
        unfinished = len(fits)

        def run(index: int) -> None:
            nonlocal unfinished
            _SEAT.set((*outer, (index, len(fits))))
            try:
                results[index] = fits[index]()
            except BaseException as error:
                self._fail(error)
            with self._changed:
                unfinished -= 1
                # The last of an inner group hands its place among the busy back to the fit that started it.
                self._busy -= 0 if outer and not unfinished else 1
                self._changed.notify_all()

        with self._changed:
            self._busy = self._busy - 1 + len(fits) if outer else len(fits)
            self._failure = self._failure if outer else None
        for index in range(len(fits)):
            Thread(target=copy_context().run, args=(run, index), daemon=True).start()
        if not outer:
            self._serve_until_idle()
        with self._changed:
            self._changed.wait_for(lambda: not unfinished)
        if self._failure is not None:
            raise self._failure
        return [results[index] for index in range(len(fits))]

    def _serve_until_idle(self) -> None:
        try:
            while self._failure is None and self._serve_waiting():
                pass
        except BaseException as error:
            self._fail(error)
            if not isinstance(error, Exception):
                raise

    def _serve_waiting(self) -> bool:
        with self._changed:
            self._changed.wait_for(lambda: self._busy <= 0 or self._failure is not None)
            # Seat order, not arrival order, so that a pass is the same on every run.
            waiting = [self._waiting[seat] for seat in sorted(self._waiting)]
        answers: list[tuple[Future[Any], Any]] = []
        for server in dict.fromkeys(server for server, _, _ in waiting):
            group = [(request, answer) for own, request, answer in waiting if own == server]
            served = self._serve(server, [request for request, _ in group])
            answers += zip([answer for _, answer in group], served, strict=True)
        with self._changed:
            if self._failure is None:
                self._waiting.clear()
                self._busy += len(answers)
                for answer, value in answers:
                    answer.set_result(value)
        return bool(waiting)

    def _fail(self, error: BaseException) -> None:
        with self._changed:
            self._failure = self._failure or error
            for _, _, answer in self._waiting.values():
                answer.cancel()
            self._waiting.clear()
            self._changed.notify_all()
