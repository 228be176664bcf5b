"""Seeds keyed by what they are for, so that no random stream depends on what else is running."""

import hashlib


def derive_seed(seed: int, *labels: str | int) -> int:
    """A 63-bit seed that depends only on the run's seed and on `labels` (purpose, role, index)."""
    key = "/".join(map(str, (seed, *labels)))
    return int.from_bytes(hashlib.blake2b(key.encode(), digest_size=8).digest(), "big") >> 1
