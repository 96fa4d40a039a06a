"""Real worker processes, each with its own cachemeter, that share the parent's provider and clock."""

import multiprocessing
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from multiprocessing.connection import Connection

from benchmarks.harness import Clock, instrumented
from benchmarks.placement.workloads import Arrival
from benchmarks.prompts import Call
from benchmarks.targets import Target
from cachemeter.simulator import LedgerRow, Reply, SimulatedProvider


def replay_on_workers(target: Target, arrivals: Sequence[Arrival]) -> list[LedgerRow]:
    clock = Clock()
    start, provider = clock.now, SimulatedProvider(clock)
    with _workers(target, 1 + max(arrival.process for arrival in arrivals)) as pipes:
        for arrival in arrivals:
            clock.now = start + arrival.seconds
            pipe = pipes[arrival.process]
            pipe.send((clock.now, Call(arrival.prompt)))
            while request := pipe.recv():
                pipe.send(provider.handle(*request))
    return provider.ledger


@contextmanager
def _workers(target: Target, count: int) -> Iterator[list[Connection]]:
    context = multiprocessing.get_context("spawn")
    pipes, processes = [], []
    try:
        for _ in range(count):
            ours, theirs = context.Pipe()
            process = context.Process(target=_work, args=(target, theirs))
            process.start()
            theirs.close()
            pipes.append(ours)
            processes.append(process)
        yield pipes
    finally:
        for process in processes:
            process.terminate()
            process.join()


def _work(target: Target, pipe: Connection) -> None:
    def relay(url: str, body: bytes) -> Reply:
        pipe.send((url, body))
        reply: Reply = pipe.recv()
        return reply

    clock, send = Clock(), target.connect(relay)
    with instrumented(clock, "apply"):
        while True:
            clock.now, call = pipe.recv()
            send(call)
            pipe.send(None)
