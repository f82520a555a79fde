"""A filter, a router and a translator, each a plain handler between two channels."""

import csv
import io

HOME = "ES"


def drop_tests(message):
    """The filter. Returning without sending drops the message."""
    try:
        order = message.json()
        valid = isinstance(order["id"], int) and isinstance(order["country"], str)
    except (ValueError, KeyError, TypeError):
        valid = False
    if not valid:
        message.reject('an order looks like {"id": 7, "country": "ES"}')
    elif not order.get("test"):
        forward(message, "orders.real", message.body)


def route(message):
    """The router."""
    forward(message, "orders.home" if message.json()["country"] == HOME else "orders.abroad", message.body)


def to_customs_csv(message):
    """The translator."""
    order, line = message.json(), io.StringIO()
    csv.writer(line).writerow([order["id"], order["country"], order.get("item")])
    forward(message, "customs", line.getvalue())


def forward(message, channel, body):
    # The send and the ack commit together, so a crash between two steps neither loses nor doubles an order.
    with message.transaction():
        message.queue.send(channel, body)
