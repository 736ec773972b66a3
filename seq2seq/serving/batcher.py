"""Batching: whenever a thread is free, it translates what is waiting. So a lone request waits for nothing.

A round takes a passage from each request in turn, until it has about a quarter of a second of work. A large request
therefore goes through in many rounds, and a small one that arrives meanwhile is in the next.
"""

import asyncio
import time
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from http import HTTPStatus
from typing import NamedTuple

from seq2seq.documents.passages import MAX_PASSAGE_CHARACTERS, Passage
from seq2seq.inference.lines import Line
from seq2seq.inference.prose import translate_passages
from seq2seq.serving.errors import RequestError
from seq2seq.serving.pairs import Pair

MAX_REQUESTS = 256
MAX_WAITING_CHARACTERS = 500_000  # A request of one passage's length is let in even beyond this.

_ROUND_SECONDS = 0.25
_GATHERING_SECONDS = 0.001  # for each request that a round has answered
_PASSAGE_COST = 10  # in characters, besides its own
_LEAST_ROUND = 500  # characters


class Search(NamedTuple):
    """What the passages of one batch have in common."""

    pair: Pair
    nbest: int = 1
    alignment: bool = False
    split_sentences: bool = False

    def run(self, passages: Sequence[Passage]) -> list[Line]:
        options = self.pair.options
        splits = self.split_sentences or options.split_sentences
        options = replace(options, nbest=self.nbest, alignment=self.alignment, split_sentences=splits)
        return translate_passages(passages, self.pair.translator, options)


@dataclass(eq=False)
class _Job:
    search: Search
    passages: Sequence[Passage]
    done: asyncio.Future[None]
    taken: int = 0  # the number of passages that rounds have taken
    lines: dict[int, Line] = field(default_factory=dict)


class Batcher:
    """All its methods run on the event loop. Only `Search.run` runs on the threads."""

    def __init__(self, threads: int) -> None:
        self._threads, self._free_threads = ThreadPoolExecutor(threads, "s2s-serve"), threads
        self._waiting: deque[_Job] = deque()
        self._rounds: set[asyncio.Task[None]] = set()
        self._requests = self._characters = 0
        self._round_characters: dict[Search, float] = {}

    @contextmanager
    def admitted(self, texts: Sequence[str]) -> Iterator[None]:
        """Count a request as waiting, from before its texts are parsed. Refuse it if there is no room."""
        characters = sum(map(len, texts))
        is_large = characters > MAX_PASSAGE_CHARACTERS
        if self._requests >= MAX_REQUESTS or (is_large and self._characters + characters > MAX_WAITING_CHARACTERS):
            raise RequestError("Too many requests are waiting. Try again soon.", HTTPStatus.TOO_MANY_REQUESTS)
        self._requests, self._characters = self._requests + 1, self._characters + characters
        try:
            yield
        finally:
            self._requests, self._characters = self._requests - 1, self._characters - characters

    async def translate(self, search: Search, passages: Sequence[Passage]) -> list[Line]:
        """Return a finished line for each passage. If the caller is cancelled, those not yet begun are dropped."""
        if not passages:
            return []
        job = _Job(search, passages, asyncio.get_running_loop().create_future())
        self._waiting.append(job)
        self._start_threads()
        try:
            await job.done
        finally:
            if job in self._waiting:
                self._waiting.remove(job)
        return [job.lines[index] for index in range(len(passages))]

    def close(self) -> None:
        self._threads.shutdown(cancel_futures=True)

    def _start_threads(self) -> None:
        if self._free_threads and self._waiting:
            self._free_threads -= 1
            task = asyncio.create_task(self._work())
            self._rounds.add(task)  # The loop keeps only a weak reference.
            task.add_done_callback(self._rounds.discard)

    async def _work(self) -> None:
        try:
            while self._waiting:
                taken = self._take_round()
                self._start_threads()
                await self._run_round(taken)
                await self._gather(len({job for job, _ in taken if job.done.done()}))
        finally:
            self._free_threads += 1

    async def _gather(self, answered: int) -> None:
        """After answering many clients, give them a moment to send again, or the first would get a round to itself."""
        if answered > 2:
            wanted, deadline = len(self._waiting) + answered, time.perf_counter() + answered * _GATHERING_SECONDS
            while len(self._waiting) < wanted and time.perf_counter() < deadline:
                await asyncio.sleep(_GATHERING_SECONDS)

    def _take_round(self) -> list[tuple[_Job, int]]:
        """Take passages of the request that has waited longest, and of all others with the same search."""
        search = self._waiting[0].search
        turns = deque(job for job in self._waiting if job.search == search)
        taken, room = [], self._round_characters.get(search, _LEAST_ROUND)
        while turns and room > 0:
            job = turns.popleft()
            taken.append((job, job.taken))
            room -= _cost(job.passages[job.taken])
            job.taken += 1
            if job.taken < len(job.passages):
                turns.append(job)
        served = dict.fromkeys(job for job, _ in taken)
        others = (job for job in self._waiting if job not in served)
        self._waiting = deque([*others, *(job for job in served if job.taken < len(job.passages))])
        return taken

    async def _run_round(self, taken: list[tuple[_Job, int]]) -> None:
        jobs, passages = list(dict.fromkeys(job for job, _ in taken)), [job.passages[index] for job, index in taken]
        search, began = jobs[0].search, time.perf_counter()
        try:
            lines = await asyncio.get_running_loop().run_in_executor(self._threads, search.run, passages)
        except Exception as error:
            if len(jobs) > 1:  # One request's fault must not fail the others.
                for job in jobs:
                    await self._run_round([one for one in taken if one[0] is job])
            elif not jobs[0].done.done():
                jobs[0].done.set_exception(error)
            return
        self._adapt(search, sum(map(_cost, passages)), time.perf_counter() - began)
        for (job, index), line in zip(taken, lines, strict=True):
            job.lines[index] = line
            if len(job.lines) == len(job.passages) and not job.done.done():
                job.done.set_result(None)

    def _adapt(self, search: Search, characters: int, seconds: float) -> None:
        """Size the next round by this one. A small round is slow for its size, so it can only raise the limit.

        A round that the memory has answered takes no time, so the limit grows only to twice what has been tried.
        """
        fitting = characters * min(_ROUND_SECONDS / max(seconds, 1e-6), 2)
        old = self._round_characters.get(search, _LEAST_ROUND)
        self._round_characters[search] = max(_LEAST_ROUND, fitting if characters >= old else max(old, fitting))


def _cost(passage: Passage) -> int:
    return len(passage.text) + _PASSAGE_COST
