"""Independent random streams, so that no draw depends on what else is being trained.

NumPy promises that its generators' raw bits never change. Everything else is made from those here,
so a draw is the same on every processor and with every release of NumPy and torch.
"""

import hashlib
import math

import numpy as np

from mlplab import portable

_CHUNK = 2**15  # of normal draws, which take many passes, and so should stay in the cache


def stream_seed(seed: int, purpose: str, epoch: int = 0) -> int:
    digest = hashlib.sha256(f"{seed}/{purpose}/{epoch}".encode()).digest()
    return int.from_bytes(digest[:7])


class Stream:
    def __init__(self, seed: int, purpose: str, epoch: int = 0) -> None:
        self.bits = np.random.PCG64(stream_seed(seed, purpose, epoch)).random_raw

    def uniform(self, *shape: int) -> np.ndarray:
        """float32, from 0 up to but not including 1."""
        count = math.prod(shape)
        halves = self.bits((count + 1) // 2).view(np.int32)[:count]
        return (halves & 0xFFFFFF).astype(np.float32).reshape(shape) * 2**-24

    def normal(self, *shape: int) -> np.ndarray:
        """float32, by the Box-Muller transform."""
        count, chunks = math.prod(shape), []
        for start in range(0, count, 2 * _CHUNK):
            first, second = self.uniform(2, min(_CHUNK, (count - start + 1) // 2))
            radius = np.sqrt(np.maximum(-2 * portable.log(1 - first), 0))
            chunks += [radius * side for side in portable.on_circle(second)]
        return np.concatenate(chunks)[:count].reshape(shape)

    def permutation(self, count: int) -> np.ndarray:
        """Sort by random keys. Each ends in its own index, so no two tie."""
        width = np.uint64(count.bit_length())
        keys = self.bits(count) << width | np.arange(count, dtype=np.uint64)
        return (np.sort(keys) & np.uint64(2 ** int(width) - 1)).view(np.int64)


def split_order(seed: int, purpose: str, count: int) -> np.ndarray:
    """The order in which rows are dealt to splits. Stored runs rely on it, so it cannot change.

    It is a Fisher-Yates shuffle, in which step i swaps place i with place `partner[i]`. A loop
    would be slow, so this works out for all steps at once what each finds at that place.
    """
    steps = np.arange(count)
    generator = np.random.RandomState(stream_seed(seed, purpose) % 2**32)
    partner = steps + generator.randint(2**32, size=count, dtype=np.uint32) % (count - steps)
    place, step = np.divmod(np.sort(partner * count + steps), max(count, 1))
    # What is at place i before step i: whatever the last earlier visitor brought there.
    held, visits = steps.copy(), step < place
    held[place[visits]] = step[visits]
    while not np.array_equal(held, further := held[held]):
        held = further
    # A step finds what the previous visitor to its partner's place left, or else the original.
    again = place[1:] == place[:-1]
    partner[step[1:][again]] = held[step[:-1][again]]
    return partner
