"""The numerical kernels, which take arrays and write arrays.

`reference/` defines them in NumPy, `native/` makes them fast in C++, and `device.py` runs them on a GPU.
"""

from seq2seq.kernels.reference import Array, Ids, KernelSet, Packed
from seq2seq.kernels.sets import active, available, copy_into, gpus, named, of, on_devices, release_memory, to_host
from seq2seq.kernels.workers import Workers, workers_for

__all__ = [
    "Array",
    "Ids",
    "KernelSet",
    "Packed",
    "Workers",
    "active",
    "available",
    "copy_into",
    "gpus",
    "named",
    "of",
    "on_devices",
    "release_memory",
    "to_host",
    "workers_for",
]
