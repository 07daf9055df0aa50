"""Times one job beside its peers."""

import multiprocessing
import os
import time
from contextlib import ExitStack, suppress
from functools import cached_property
from multiprocessing.pool import Pool
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np

from benchmarks.client import Covey, best_time
from benchmarks.harness import Finding, Race, all_cases
from benchmarks.stock import Stock, rested, stock_stack

QUICK_PEER_SECONDS = 0.05  # a quicker peer is timed behind the stock stack
_COMPILED_AT_RUN_TIME = {"fast_hdbscan"}  # would compile again in each forked job
_AT_AN_EQUAL_OBJECTIVE = ("faiss", "SuperKMeans")  # they stop early by design


class Entry(NamedTuple):
    peer: str
    seconds: float
    agreement: Finding
    finished: bool = True
    counts: bool = True


class Outcome(NamedTuple):
    seconds: float
    overhead: float
    """The share spent outside the core: queueing, transfer and storage."""
    rival: Entry
    others: list[Entry]

    @property
    def ratio(self) -> float:
        return self.rival.seconds / self.seconds


def _silence() -> None:
    for stream in (1, 2):
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream)


def _warm_peer(case: str, peer: str, rows: np.ndarray) -> None:
    with suppress(Exception):  # a real fault shows in the timed call
        all_cases()[case].peers[peer](rows)


def _time_peer(case: str, peer: str, path: str) -> tuple[float, Any]:
    data = np.load(path)
    return best_time(lambda: all_cases()[case].peers[peer](data), budget=1.5)


class Track(ExitStack):
    """Keeps a process for each peer, and the stock stack, from one race to the next."""

    def __init__(self, covey: Covey) -> None:
        super().__init__()
        self._covey = covey
        self._pools: dict[str, Pool] = {}
        self._data_path = self.enter_context(TemporaryDirectory(dir="/dev/shm")) + "/data.npy"

    @cached_property
    def _stock(self) -> Stock:
        return self.enter_context(stock_stack())

    def race(self, name: str, race: Race) -> Outcome:
        data = race.data()
        spec = {"metrics": []} | (race.spec(data) if callable(race.spec) else race.spec)
        spec = {field: value for field, value in spec.items() if (field, value) != ("metrics", None)}
        file = race.upload(data) if race.upload else [data]
        spec |= {"data": data} if race.inline else {"dataset": self._covey.upload(*file)}
        seconds, job = best_time(lambda: self._covey.run(spec), budget=1.5)
        if seconds < QUICK_PEER_SECONDS:  # as the stock stack is timed
            seconds = min(rested(lambda: self._covey.run(spec)) for _ in range(9))
        result = job["result"]
        in_core = sum(spent for stage, spent in result["timings"].items() if stage != "load")
        self._covey.forget()
        time.sleep(0.2 + data.nbytes / 2e8)  # Redis may still be rewriting its log
        np.save(self._data_path, data)
        entries: list[Entry] = []
        for peer in race.peers:
            # One that is far behind another need not be waited for.
            limit = min([race.peer_seconds, *(2 * entry.seconds + 2 for entry in entries if entry.counts)])
            if entry := self._enter(name, race, peer, data, result, limit):
                entries.append(entry)
        if not entries:
            raise ImportError("no peer is installed")
        entries.sort(key=lambda entry: (not entry.counts, entry.seconds))
        return Outcome(seconds, max(1 - in_core / seconds, 0), entries[0], entries[1:])

    def _enter(
        self, name: str, race: Race, peer: str, data: np.ndarray, result: dict, limit: float
    ) -> Entry | None:
        if peer not in self._pools:
            self._pools[peer] = self.enter_context(multiprocessing.get_context("fork").Pool(1, _silence))
        pool = self._pools[peer]
        try:
            pool.apply_async(_warm_peer, (name, peer, data[:1500])).get(300)
            seconds, answer = pool.apply_async(_time_peer, (name, peer, self._data_path)).get(limit + 2)
        except (ImportError, FileNotFoundError):
            return None
        except multiprocessing.TimeoutError:
            self._pools.pop(peer).terminate()
            return Entry(peer, limit, Finding("peer stopped", True), finished=False)
        agreement = race.agree(data, result, answer)
        if peer.startswith(_AT_AN_EQUAL_OBJECTIVE) and agreement.peer_is_worse:
            return Entry(peer, seconds, agreement, counts=False)
        if seconds >= QUICK_PEER_SECONDS:
            return Entry(peer, seconds, agreement)
        if peer in _COMPILED_AT_RUN_TIME:
            served = seconds + self._stock.seconds(name, None, data, race.inline)
        else:
            served = self._stock.seconds(name, peer, data, race.inline)
        return Entry(f"{peer}, served", served, agreement)
