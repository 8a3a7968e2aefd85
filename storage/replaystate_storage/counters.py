"""What a replica counts as it reads and writes threads."""

from dataclasses import dataclass


@dataclass(slots=True)
class Counters:
    cache_hits: int = 0
    cache_misses: int = 0
    damaged_records: int = 0
    sent_batches: int = 0
    failed_batches: int = 0
