"""The kernels, the threads and the memory with which one rank computes.

What differs between a CPU and a GPU is settled here, so that the trainer never has to ask which it has.
"""

import math
from typing import NamedTuple

from seq2seq import kernels, machine
from seq2seq.config import sizing
from seq2seq.config.settings import Settings
from seq2seq.errors import InputError
from seq2seq.kernels import KernelSet, Workers
from seq2seq.training.distributed.process_group import ProcessGroup, raise_first

_HEADROOM = 24 * 2**20  # bytes for all but the step's arrays: the validation text, the logs, Python's own growth
_DEVICE_SLACK = 2  # a GPU's kernels keep several blocks of logits, and pad sentences for attention


class DeviceContext(NamedTuple):
    group: ProcessGroup
    kernels: KernelSet
    workers: Workers
    threads: int  # the workers of all ranks together
    ranks_sharing_memory: int  # the number of ranks that use this one's memory, itself included
    description: str  # for the log and run.json, such as "avx2" or "cuda:0,1"

    @classmethod
    def find(cls, group: ProcessGroup, settings: Settings) -> "DeviceContext":
        """Apply rank 0's settings to this rank's machine. All ranks call this, and all raise if any of them fails."""
        failure = None
        try:
            devices = kernels.on_devices(settings.device)
            kernel_set = devices[group.local_rank % len(devices)]
            workers = _start_workers(kernel_set, settings.threads, group)
        except InputError as error:
            failure = error
        raise_first(group.gather(failure))

        kinds, worker_counts = zip(*group.gather((kernel_set.kind, workers.count)), strict=True)
        if len(set(kinds)) > 1:
            raise InputError(
                f"The ranks have different kernels ({', '.join(sorted(set(kinds)))}), so their copies of the model "
                "would drift apart. Set S2S_KERNELS to one that all of them have."
            )
        has_own_memory = kernel_set.free_memory() is not None
        ranks_sharing_memory = math.ceil(group.local_size / len(devices)) if has_own_memory else group.local_size
        description = kernel_set.name if kernel_set.on_host else settings.device
        return cls(group, kernel_set, workers, sum(worker_counts), ranks_sharing_memory, description)

    @property
    def power(self) -> int:
        """The speed of all ranks together, counted in threads of a CPU. The size of a new model goes by it."""
        return sizing.power(self.threads, self.kernels.name)

    def memory_budget(self, limit: int | None) -> int:
        """Return the bytes that this rank's steps may use. `limit` is for one rank, whereas free memory is shared."""
        kernels.release_memory()
        device_memory = self.kernels.free_memory()
        if device_memory is not None:
            return min(device_memory // self.ranks_sharing_memory, limit or device_memory) // _DEVICE_SLACK
        if limit:
            return machine.free_memory(limit) - _HEADROOM
        return machine.free_memory(None) // self.ranks_sharing_memory - _HEADROOM


def _start_workers(kernel_set: KernelSet, threads: int | None, group: ProcessGroup) -> Workers:
    """Start the threads that were asked for, or else this rank's share of the cores. A device needs just one."""
    count = 1
    if kernel_set.on_host:
        count = threads or max(1, machine.usable_cores() // group.ranks_sharing_cores)
    workers = Workers(count)
    workers.warm_up()
    return workers
