"""One copy of the model in training, and how the copies of a team keep in step.

The leader alone has the corpus, the run folder and the trainer. Whatever it asks of its replica, it first tells the
others, who do the same on theirs. So they cannot disagree on when to stop, save or skip, and need none of its files.
"""

import copy
import math
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np

from seq2seq import console, kernels, machine
from seq2seq.config import sizing
from seq2seq.config.settings import Settings
from seq2seq.data.batch import Batch, Carry
from seq2seq.errors import InputError, TrainingError, memory_errors
from seq2seq.inference.evaluation import Scores
from seq2seq.inference.folder import Bundle
from seq2seq.inference.perplexity import TextScores
from seq2seq.kernels import Array, KernelSet, Workers
from seq2seq.models.network import Regularization
from seq2seq.training.learner import Learner
from seq2seq.training.signals import StopRequest
from seq2seq.training.splitting import Computed, Splitter
from seq2seq.training.tasks import Examiner
from seq2seq.training.team import MPITeam, Team, ThreadTeam

Task = TypeVar("Task")
Result = TypeVar("Result")


class Place(NamedTuple):
    """Where one member of a team computes."""

    team: Team
    kernels: KernelSet
    workers: Workers
    threads: int  # of the whole team
    sharing_memory: int  # members, this one included

    @classmethod
    def find(cls, team: Team, settings: Settings) -> "Place":
        """By the leader's settings, and this member's machine."""
        failure = None
        try:
            sets = kernels.on_devices(settings.device)
            workers = Workers(settings.threads or max(1, machine.usable_cores() // team.sharing_cores))
            workers = workers if settings.device == "cpu" else Workers(1)
            workers.warm_up()
        except InputError as error:
            failure = error
        _raise_first(team.gather(failure))
        chosen = sets[team.rank_on_host % len(sets)]
        names, counts = zip(*team.gather((chosen.name.partition(":")[0], workers.count)), strict=True)
        if len(set(names)) > 1:
            raise InputError(
                f"The ranks have different kernels ({', '.join(sorted(set(names)))}), so their copies of the model "
                "would drift apart. Set S2S_KERNELS to one that all of them have."
            )
        on_gpu = chosen.name.startswith("cuda")
        return cls(team, chosen, workers, sum(counts), -(-team.on_host // len(sets)) if on_gpu else team.on_host)

    def describe(self, device: str) -> str:
        return self.kernels.name if device == "cpu" else device

    @property
    def power(self) -> int:
        """In threads of a CPU."""
        return sizing.power(self.threads, self.kernels.name)


class Blueprint(NamedTuple):
    settings: Settings
    bundle: Bundle
    make_examiner: Callable[[Bundle, Workers], Examiner]


class Replica:
    def __init__(self, place: Place, blueprint: Blueprint, stop: StopRequest) -> None:
        settings, bundle, self.team, self.stop = blueprint.settings, blueprint.bundle, place.team, stop
        bundle.network.move_to(place.kernels)
        self.learner, self._per_token = Learner(settings, bundle, place.workers), settings.train.gradient_per == "token"
        self.examiner = blueprint.make_examiner(
            self.learner.bundle, _TeamWorkers(place) if self.team.size > 1 else place.workers
        )
        limit, sharing = settings.train.memory_limit, place.sharing_memory
        self._splitter = Splitter(self.learner.network, self.learner.update, place.workers.count, limit, sharing)

    def step(self, batch: Batch, regularization: Regularization, learning_rate: float) -> Computed:
        """One update. Raises FloatingPointError, and changes nothing, if the loss or the gradient is not finite."""
        if self.team.size == 1:
            computed = self._splitter.compute(batch, regularization)
        else:
            computed = self._lead("_compute_share", _on_host(batch), regularization, learning_rate)
            if batch.carry:
                kernels.copy_into(batch.carry.after, self._carried)
        self._apply(computed, len(batch), learning_rate)
        return computed

    def score(self, batch_tokens: int) -> Scores | TextScores:
        scores: Scores | TextScores = self._lead("_score", batch_tokens)
        return scores

    def restore(self, name: str, array: Array, optimizer_steps: int) -> None:
        """One array of the learner's state at a time, which spares memory."""
        self._lead("_restore", name, array, optimizer_steps)

    def search_tokens(self) -> int:
        return self._splitter.search_tokens()

    def _lead(self, name: str, *arguments: Any) -> Any:
        with self.team.together(*_SHARED):
            self.team.broadcast((name, arguments))
            return getattr(self, name)(*arguments)

    def _restore(self, name: str, array: Array, optimizer_steps: int) -> None:
        kernels.copy_into(self.learner.state()[name], array)
        self.learner.optimizer._steps = optimizer_steps

    def _score(self, batch_tokens: int) -> Scores | TextScores:
        try:
            return self.examiner.score(batch_tokens)
        finally:
            kernels.release_memory()

    def _compute_share(self, batch: Batch, regularization: Regularization, learning_rate: float) -> Computed:
        """Each member splits its own share as its own memory demands, and then they meet once."""
        team = self.team
        shares = batch.split(team.size)[team.rank :][:1]
        own = self._splitter.compute(shares[0], regularization) if shares else Computed(0.0, 0, 1, 0)
        self.learner.update.combine(bool(own.tokens), team.all_reduce)
        carried = [share.carry.after for share in shares if share.carry]
        results, signals, states = zip(*team.gather((own, self.stop.signal, carried)), strict=True)
        self.stop.signal = self.stop.signal or next(filter(None, signals), None)  # a launcher may signal any rank
        if batch.carry:
            self._carried = np.concatenate([rows for state in states for rows in state])
        losses, tokens, factors, dropped = zip(*results, strict=True)
        computed = Computed(sum(losses), sum(tokens), max(factors), sum(dropped))
        if team.rank:
            self._apply(computed, len(batch), learning_rate)
        return computed

    def _apply(self, computed: Computed, sentences: int, learning_rate: float) -> None:
        if not math.isfinite(computed.loss):
            raise FloatingPointError("the loss is not finite")
        if computed.tokens:
            self.learner.optimizer.learning_rate = learning_rate
            self.learner.apply(1 / (computed.tokens if self._per_token else sentences))


class Leader:
    """The leader's side of setting the others up."""

    def __init__(self, team: Team) -> None:
        self._team = team
        self.result: Any = None  # for the others, once it is done

    def find_place(self, settings: Settings) -> Place:
        with self._team.together(InputError):
            self._team.broadcast(("place", (settings,)))
            self.place = Place.find(self._team, settings)
        return self.place

    def build(self, blueprint: Blueprint) -> Replica:
        with self._team.together(InputError, *_SHARED):
            self._team.broadcast(("build", (blueprint,)))
            return _build(self.place, blueprint, StopRequest())


def follow(team: Team) -> Any:
    """Do as the leader says until it is done, and end as it does: with its result, or its error."""
    with StopRequest(deferred=False) as stop, console.silenced() if isinstance(team, MPITeam) else nullcontext():
        while True:
            name, arguments = cast(tuple[str, Any], team.broadcast(None))
            if name == "done":
                _raise_first([arguments[1]] * isinstance(team, MPITeam))
                return arguments[0]
            with team.together(), suppress(InputError, *_SHARED):
                if name == "place":
                    place = Place.find(team, arguments[0])
                elif name == "build":
                    replica = _build(place, arguments[0], stop)
                else:
                    getattr(replica, name)(*arguments)


@contextmanager
def leading(team: Team, device: str) -> Iterator[Leader]:
    """The others follow until the block ends. Several devices get a thread each."""
    threads, failure = [], None
    if team.size == 1 and "," in device:
        team, *others = ThreadTeam.of(device.count(",") + 1)
        threads = [threading.Thread(target=follow, args=[other], name="s2s-device", daemon=True) for other in others]
    for thread in threads:
        thread.start()
    leader = Leader(team)
    try:
        yield leader
    except BaseException as error:
        ours = isinstance(error, InputError | TrainingError | KeyboardInterrupt | SystemExit)
        failure = error if ours else TrainingError(f"Rank 0 has failed: {error!r}")
        raise
    finally:
        with suppress(threading.BrokenBarrierError):
            team.broadcast(("done", (leader.result, failure)))
        for thread in threads:
            thread.join()


def _build(place: Place, blueprint: Blueprint, stop: StopRequest) -> Replica:
    team, failure = place.team, None
    if isinstance(team, ThreadTeam):  # a process has its own copy already
        network = copy.deepcopy(blueprint.bundle.network)
        blueprint = blueprint._replace(bundle=replace(blueprint.bundle, network=network))
    try:
        with memory_errors():
            replica = Replica(place, blueprint, stop)
    except (InputError, MemoryError) as error:
        failure = error if isinstance(error, InputError) else _SharedMemoryError()
    _raise_first(team.gather(failure))
    return replica


class _SharedMemoryError(MemoryError):
    """One member has run out of memory, and all know it."""


_SHARED = (FloatingPointError, _SharedMemoryError)  # errors that all members raise at the same point


class _TeamWorkers(Workers):
    """All members call `map` with the same tasks. Each does some, and all get every result or the same error."""

    def __init__(self, place: Place) -> None:
        self.count, self._place = place.threads, place

    def map(self, function: Callable[[Task], Result], tasks: Sequence[Task]) -> list[Result]:
        team, own, failure = self._place.team, [], None
        try:
            own = self._place.workers.map(function, tasks[team.rank :: team.size])
        except (MemoryError, FloatingPointError) as error:
            failure = _SharedMemoryError() if isinstance(error, MemoryError) else error
        results, failures = zip(*team.gather((own, failure)), strict=True)
        _raise_first(failures)
        return [results[index % team.size][index // team.size] for index in range(len(tasks))]


def _raise_first(failures: Sequence[BaseException | None]) -> None:
    for failure in filter(None, failures):
        raise failure


def _on_host(batch: Batch) -> Batch:
    return (
        replace(batch, carry=Carry(*(np.array(kernels.to_host(rows)) for rows in batch.carry)))
        if batch.carry
        else batch
    )
