"""How rank 0 sets up the other ranks, and how they follow it."""

import copy
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace
from typing import Any, cast

from seq2seq import console
from seq2seq.config.settings import Settings
from seq2seq.errors import InputError, TrainingError, memory_errors
from seq2seq.training.distributed.device_context import DeviceContext, _raise_first
from seq2seq.training.distributed.process_group import MPIGroup, ProcessGroup, ThreadGroup
from seq2seq.training.distributed.replica import _SHARED, Replica, ReplicaSpec, _SharedMemoryError
from seq2seq.training.signals import StopRequest


class RankZero:
    """The leader's side of setting the others up."""

    def __init__(self, group: ProcessGroup) -> None:
        self._group = group
        self.result: Any = None  # for the others, once it is done

    def find_context(self, settings: Settings) -> DeviceContext:
        with self._group.together(InputError):
            self._group.broadcast(("place", (settings,)))
            self.context = DeviceContext.find(self._group, settings)
        return self.context

    def build(self, spec: ReplicaSpec) -> Replica:
        with self._group.together(InputError, *_SHARED):
            self._group.broadcast(("build", (spec,)))
            return _build(self.context, spec, StopRequest())


def follow(group: ProcessGroup) -> Any:
    """Do as the leader says until it is done, and end as it does: with its result, or its error."""
    with StopRequest(deferred=False) as stop, console.silenced() if isinstance(group, MPIGroup) else nullcontext():
        while True:
            name, arguments = cast(tuple[str, Any], group.broadcast(None))
            if name == "done":
                _raise_first([arguments[1]] * isinstance(group, MPIGroup))
                return arguments[0]
            with group.together(), suppress(InputError, *_SHARED):
                if name == "place":
                    context = DeviceContext.find(group, arguments[0])
                elif name == "build":
                    replica = _build(context, arguments[0], stop)
                else:
                    getattr(replica, name)(*arguments)


@contextmanager
def leading(group: ProcessGroup, device: str) -> Iterator[RankZero]:
    """The others follow until the block ends. Several devices get a thread each."""
    threads, failure = [], None
    if group.size == 1 and "," in device:
        group, *others = ThreadGroup.of(device.count(",") + 1)
        threads = [threading.Thread(target=follow, args=[other], name="s2s-device", daemon=True) for other in others]
    for thread in threads:
        thread.start()
    rank_zero = RankZero(group)
    try:
        yield rank_zero
    except BaseException as error:
        ours = isinstance(error, InputError | TrainingError | KeyboardInterrupt | SystemExit)
        failure = error if ours else TrainingError(f"Rank 0 has failed: {error!r}")
        raise
    finally:
        with suppress(threading.BrokenBarrierError):
            group.broadcast(("done", (rank_zero.result, failure)))
        for thread in threads:
            thread.join()


def _build(context: DeviceContext, spec: ReplicaSpec, stop: StopRequest) -> Replica:
    group, failure = context.group, None
    if isinstance(group, ThreadGroup):  # a process has its own copy already
        network = copy.deepcopy(spec.loaded.network)
        spec = spec._replace(loaded=replace(spec.loaded, network=network))
    try:
        with memory_errors():
            replica = Replica(context, spec, stop)
    except (InputError, MemoryError) as error:
        failure = error if isinstance(error, InputError) else _SharedMemoryError()
    _raise_first(group.gather(failure))
    return replica
