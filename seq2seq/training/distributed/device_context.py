"""The kernels and the threads with which one rank computes."""

from collections.abc import Sequence
from typing import NamedTuple

from seq2seq import kernels, machine
from seq2seq.config import sizing
from seq2seq.config.settings import Settings
from seq2seq.errors import InputError
from seq2seq.kernels import KernelSet, Workers
from seq2seq.training.distributed.process_group import ProcessGroup


class DeviceContext(NamedTuple):
    """Where one member of a team computes."""

    group: ProcessGroup
    kernels: KernelSet
    workers: Workers
    threads: int  # of the whole team
    sharing_memory: int  # members, this one included

    @classmethod
    def find(cls, group: ProcessGroup, settings: Settings) -> "DeviceContext":
        """By the leader's settings, and this member's machine."""
        failure = None
        try:
            sets = kernels.on_devices(settings.device)
            workers = Workers(settings.threads or max(1, machine.usable_cores() // group.sharing_cores))
            workers = workers if settings.device == "cpu" else Workers(1)
            workers.warm_up()
        except InputError as error:
            failure = error
        _raise_first(group.gather(failure))
        chosen = sets[group.rank_on_host % len(sets)]
        names, counts = zip(*group.gather((chosen.name.partition(":")[0], workers.count)), strict=True)
        if len(set(names)) > 1:
            raise InputError(
                f"The ranks have different kernels ({', '.join(sorted(set(names)))}), so their copies of the model "
                "would drift apart. Set S2S_KERNELS to one that all of them have."
            )
        on_gpu = chosen.name.startswith("cuda")
        return cls(group, chosen, workers, sum(counts), -(-group.on_host // len(sets)) if on_gpu else group.on_host)

    def describe(self, device: str) -> str:
        return self.kernels.name if device == "cpu" else device

    @property
    def power(self) -> int:
        """In threads of a CPU."""
        return sizing.power(self.threads, self.kernels.name)


def _raise_first(failures: Sequence[BaseException | None]) -> None:
    for failure in filter(None, failures):
        raise failure
