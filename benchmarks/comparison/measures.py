"""The columns of the comparison."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Measure:
    name: str
    label: str
    unit: str = "/s"
    higher_is_better: bool = True


SINGLE = Measure("single", "Single sends")
BULK = Measure("bulk", "Bulk send")
DRAIN_1 = Measure("drain-1", "Drain, one worker")
DRAIN_2 = Measure("drain-2", "Drain, two workers")
LATENCY = Measure("latency", "Idle send-to-start", "ms", higher_is_better=False)

MEASURES = (SINGLE, BULK, DRAIN_1, DRAIN_2, LATENCY)
