"""A program that logs to the queue. Logging never waits for the database, and exit sends what is left."""

import logging

import mq

logging.basicConfig(level=logging.INFO, handlers=[mq.LogHandler("logs")])
log = logging.getLogger("shop")

for order in range(1, 1001):
    log.info("order %d placed", order, extra={"order": order})
log.warning("stock is low")
