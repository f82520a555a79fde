"""The demo's handlers. Each is a plain function that takes a message."""


def ship(message):
    print("shipping order", message.json()["id"])


def bill(message):
    print("billing order", message.json()["id"])


def remind(message):
    waited = message.deliver_at - message.sent_at
    print(f"reminder, held back for {waited.total_seconds():.0f}s:", message.body)


def poll(message):
    page = message.json()
    print("polled page", page)
    if page < 3:
        message.reschedule("1s", json=page + 1)
