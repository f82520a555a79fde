"""What cbmq's workers run. They import only this and the ledger, so their memory is their own."""

import time

from benchmarks.harness.ledger import NUMBER_DIGITS, body, record

CHANNEL = "bench"
SLOW_SECONDS = 0.1
BUSY_SECONDS = 0.001
SUBSCRIBERS = 100


def handle(message):
    record(message.body)


def handle_slowly(message):
    record(message.body)
    time.sleep(SLOW_SECONDS)


def keep_busy(message):
    record(message.body)
    time.sleep(BUSY_SECONDS)


def handle_copy(message):
    """Give each subscriber's copy a slot of its own. Consumers are named by number."""
    number = int(message.body[:NUMBER_DIGITS])
    record(body(number * SUBSCRIBERS + int(message.consumer), len(message.body)))
