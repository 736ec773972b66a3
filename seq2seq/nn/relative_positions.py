"""T5's relative position bias (Raffel et al., 2020): a learnt term in each attention score, by head and distance."""

import math

import numpy as np

from seq2seq import autodiff
from seq2seq.autodiff import Tensor
from seq2seq.kernels import Ids
from seq2seq.nn.layers import lookup_table
from seq2seq.nn.module import Module


class RelativePositions(Module):
    """All the self-attention layers of a stack share one of these."""

    def __init__(self, heads: int, buckets: int, max_distance: int, causal: bool) -> None:
        self.weight = lookup_table(buckets, heads)
        self._bucket_of_distance = bucket_of_distance(buckets, max_distance, causal)

    def __call__(self) -> Tensor:
        """Return the `position_bias` of SelfAttention: [2 * max_distance + 1, heads]."""
        return autodiff.embedding(self.weight, self._bucket_of_distance)


def bucket_of_distance(buckets: int, max_distance: int, causal: bool) -> Ids:
    """Return the bucket of a key that stands d tokens after its query, for each d from -max_distance to max_distance.

    Half of a direction's buckets hold one distance each, and the others ranges that grow geometrically.
    """
    signed = np.arange(-max_distance, max_distance + 1)
    per_direction = buckets if causal else buckets // 2
    distance, exact = np.maximum(-signed, 0) if causal else np.abs(signed), per_direction // 2
    share = np.log(np.maximum(distance, 1) / exact) / math.log(max_distance / exact)
    # A distance such as 32 lies on the very edge of its bucket, and rounding must not move it into the one before.
    ranged = np.minimum(exact + (share * (per_direction - exact) + 1e-9).astype(int), per_direction - 1)
    bucket = np.where(distance < exact, distance, ranged)
    return (bucket if causal else bucket + per_direction * (signed > 0)).astype(np.int32)
