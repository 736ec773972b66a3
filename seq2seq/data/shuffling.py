"""Shuffling that needs no memory: where a pseudo-random permutation sends a position is computed on demand."""

import hashlib

import numpy as np
from numpy.typing import NDArray

Bits = NDArray[np.uint64]

_FEISTEL_ROUNDS = 6


def permute(
    values: NDArray[np.int64], size: int, key: str, tweaks: NDArray[np.int64] | None = None
) -> NDArray[np.int64]:
    """Return where a pseudo-random permutation of range(size) sends each value.

    `key` selects the permutation. With `tweaks`, each value goes through the permutation that its own tweak selects.
    A Feistel network permutes a range of 4^n numbers, and is applied again to any that land at `size` or beyond
    (cycle walking).
    """
    half = max(1, ((size - 1).bit_length() + 1) // 2)
    mask = np.uint64(2**half - 1)
    result = values.astype(np.uint64)
    salts = _mix(np.zeros_like(result) if tweaks is None else tweaks.astype(np.uint64))
    outside = np.arange(len(result))
    while len(outside):
        left, right = result[outside] >> np.uint64(half), result[outside] & mask
        for round in range(_FEISTEL_ROUNDS):
            round_key = np.uint64(hash_key(f"{key}/{round}"))
            left, right = right, left ^ (_mix(right + salts[outside] + round_key) & mask)
        result[outside] = left << np.uint64(half) | right
        outside = outside[result[outside] >= size]
    return result.astype(np.int64)


def hash_key(key: str) -> int:
    """Return a 64-bit hash of the key, which unlike `hash` is the same in every process."""
    return int.from_bytes(hashlib.blake2s(key.encode(), digest_size=8).digest())


def _mix(bits: Bits) -> Bits:
    """Scramble the bits, with the finaliser of SplitMix64."""
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))
