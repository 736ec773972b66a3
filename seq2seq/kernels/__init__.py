"""Array in, array out. `reference` defines the kernels, and `native/` makes them fast."""

from seq2seq.kernels.reference import Array, Ids, KernelSet, Packed
from seq2seq.kernels.sets import active, available, named, of, release_memory
from seq2seq.kernels.workers import Workers

__all__ = ["Array", "Ids", "KernelSet", "Packed", "Workers", "active", "available", "named", "of", "release_memory"]
