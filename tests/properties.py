"""What the property tests share: seeded random cases."""

import os
import random
import secrets
import time


def for_random_cases(count, check):
    """Call `check(chance)` with `count` generators of fixed seeds.

    With S2S_FUZZ_SECONDS set, it goes on with fresh seeds for that long. A failure names its seed, and S2S_FUZZ_SEED
    runs that one case again.
    """
    for seed in _seeds(count):
        try:
            check(random.Random(seed))
        except BaseException as error:
            error.add_note(f"To run this case again, set S2S_FUZZ_SEED={seed}")
            raise


def _seeds(count):
    if "S2S_FUZZ_SEED" in os.environ:
        yield int(os.environ["S2S_FUZZ_SEED"])
        return
    yield from range(count)
    end = time.monotonic() + float(os.environ.get("S2S_FUZZ_SECONDS", "0"))
    while time.monotonic() < end:
        yield secrets.randbits(48)
