"""The order in which the batcher works, with a search that only records its rounds."""

import asyncio
import threading

import pytest

from seq2seq.documents.passages import Passage, Run
from seq2seq.serving import batcher
from seq2seq.serving.errors import RequestError


class Recorder:
    """Its first round waits until `go` is set."""

    def __init__(self):
        self.rounds, self.go = [], threading.Event()

    def run(self, passages):
        texts = [passage.text for passage in passages]
        self.rounds.append(texts)
        assert self.go.wait(60)
        if "bad" in texts:
            raise ValueError
        return [text.upper() for text in texts]


def submit(*requests, cancelled=()):
    """Send the first request, and the others while its first round runs. Return the outcomes and the rounds."""

    async def run():
        queue, search, tasks = batcher.Batcher(1), Recorder(), []

        async def request(texts):
            with queue.admitted(texts):
                return await queue.translate(search, [Passage([Run(text)]) for text in texts])

        for texts in requests:
            tasks.append(asyncio.create_task(request(texts)))
            await asyncio.sleep(0)
            await asyncio.sleep(0)
        for index in cancelled:
            tasks[index].cancel()
        await asyncio.sleep(0)
        search.go.set()
        return await asyncio.gather(*tasks, return_exceptions=True), search.rounds

    return asyncio.run(run())


def test_a_lone_request_starts_at_once_and_those_that_wait_go_together():
    assert submit(["a"], ["b"], ["c", "d"]) == ([["A"], ["B"], ["C", "D"]], [["a"], ["b", "c", "d"]])


def test_a_small_request_joins_the_next_round_of_a_large_one():
    large = [f"sentence {number}" for number in range(1000)]
    (of_large, of_small), rounds = submit(large, ["small"])
    assert (of_large, of_small) == ([text.upper() for text in large], ["SMALL"])
    assert len(rounds[0]) < 50
    assert "small" in rounds[1][:2]


def test_a_fault_or_a_hang_up_costs_the_others_nothing():
    (_, bad, good, _), rounds = submit(["a"], ["bad"], ["good"], ["gone"], cancelled=[3])
    assert isinstance(bad, ValueError)
    assert good == ["GOOD"]
    assert not any("gone" in texts for texts in rounds)


@pytest.mark.parametrize(("texts", "admitted"), [(["a"], batcher.MAX_REQUESTS), (["x" * 990] * 50, 10)])
def test_a_full_queue_refuses_at_once(texts, admitted):
    *taken, refused, small = submit(*[texts] * (admitted + 1), ["small"])[0]
    assert all(isinstance(one, list) for one in taken)
    assert refused.status == 429
    assert isinstance(small, RequestError) == (texts == ["a"])
