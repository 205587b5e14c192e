"""Processes that prepare side by side, and then measure one at a time. Any of them may crash or hang."""

import contextlib
import multiprocessing
import os
import signal
import time
from collections.abc import Callable
from multiprocessing.connection import Connection, wait
from typing import Any, Generic, TypeVar

T = TypeVar("T")
Preparation = Callable[[], Callable[[], T]]
"""Can be pickled. It builds what is needed, and returns the function that measures."""

TURN_SECONDS = 90


class Failure(Exception):
    pass


def serve(prepare: Preparation[Any], pipe: Connection) -> None:
    os.setpgid(0, 0)  # So that its compilers can be stopped with it.
    try:
        measure = prepare()
        pipe.send(None)
        pipe.recv()
        pipe.send(measure())
    except EOFError:
        pass  # The parent is gone.
    except Exception as error:
        pipe.send(Failure(f"{type(error).__name__}: {' '.join(str(error).split())[:300]}"))


class Worker(Generic[T]):
    def __init__(self, prepare: Preparation[T], effort: float) -> None:
        self.effort = effort
        self._prepare = prepare
        self._process: Any = None
        self._failure: Failure | None = None

    def start(self, seconds: float) -> None:
        context = multiprocessing.get_context("spawn")  # Neither CUDA nor ONNX Runtime survives a fork.
        self.pipe, other_end = context.Pipe()
        process = context.Process(target=serve, args=(self._prepare, other_end))
        process.start()
        other_end.close()
        self._process = process
        self.deadline = time.monotonic() + seconds

    def finish_preparing(self) -> None:
        try:
            self._receive(0, "out of time while compiling")
        except Failure as failure:
            self._failure = failure
            self.stop()

    def measure(self) -> T:
        """Raises `Failure`. Either way the process has ended, and has left the GPU."""
        if self._failure:
            raise self._failure
        try:
            with contextlib.suppress(ConnectionError):
                self.pipe.send(None)
            result: T = self._receive(TURN_SECONDS, "out of time while measuring")
            return result
        finally:
            self.stop()

    def stop(self) -> None:
        if self._process:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.kill()
            self._process.join()
            self._process = None

    def _receive(self, seconds: float, if_late: str) -> Any:
        try:
            message = self.pipe.recv() if self.pipe.poll(seconds) else Failure(if_late)
        except (EOFError, ConnectionError):
            self._process.join(5)
            message = Failure(f"its process ended with status {self._process.exitcode}")
        if isinstance(message, Failure):
            raise message
        return message


class Workers:
    def __init__(self) -> None:
        self._all: list[Worker[Any]] = []

    def add(self, prepare: Preparation[T], effort: float) -> Worker[T]:
        """The greatest efforts start first, so that none of them is left to run alone at the end."""
        worker = Worker(prepare, effort)
        self._all.append(worker)
        return worker

    def prepare(self, at_once: int, seconds_each: float) -> None:
        print(f"Preparing {len(self._all)} contenders, {at_once} at a time", flush=True)
        start = time.monotonic()
        waiting = sorted(self._all, key=lambda worker: -worker.effort)
        busy: list[Worker[Any]] = []
        while waiting or busy:
            while waiting and len(busy) < at_once:
                busy.append(waiting.pop(0))
                busy[-1].start(seconds_each)
            ready = wait([worker.pipe for worker in busy], timeout=1)
            for worker in [one for one in busy if one.pipe in ready or time.monotonic() > one.deadline]:
                worker.finish_preparing()
                busy.remove(worker)
        print(f"That took {time.monotonic() - start:.0f} s", flush=True)

    def close(self) -> None:
        for worker in self._all:
            worker.stop()
