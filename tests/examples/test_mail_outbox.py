import socket
from email import message_from_bytes, policy

import pytest
from aiosmtpd.controller import Controller
from sqlalchemy import select
from sqlalchemy.orm import Session

import taskmanager
from tests.support.examples import Example


class MailServer:
    def __init__(self):
        self.mails, self.refusals = [], {}

    async def handle_RCPT(self, server, session, envelope, address, options):
        if address in self.refusals:
            return self.refusals[address]
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        self.mails.append(message_from_bytes(envelope.content, policy=policy.default))
        return "250 OK"

    def subjects(self):
        return [mail["Subject"] for mail in self.mails]


@pytest.fixture
def example(project, monkeypatch):
    return Example("mail_outbox", project, monkeypatch)


@pytest.fixture
def smtp(example):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    controller = Controller(MailServer(), "127.0.0.1", port, server_hostname="localhost", ready_timeout=30)
    controller.start()
    example.set("SMTP_PORT", port)
    yield controller.handler
    controller.stop()


@pytest.fixture
def outbox(example, smtp, queue):
    outbox = example.module("outbox")
    outbox.Base.metadata.create_all(outbox.engine)
    queue.subscribe("outbox", "outbox.deliver")
    yield outbox
    outbox.queue.close()
    outbox.engine.dispose()


def post(outbox, name, subject=None):
    with Session(outbox.engine) as session, session.begin():
        outbox.post(session, f"{name}@example.com", subject or name, "¡Hola!")


@pytest.mark.databases("sqlite")
def test_the_readme(example, smtp):
    example.follow_readme()
    assert smtp.subjects() == ["Order 7", "Invoice 7"]


def test_one_run_sends_what_was_committed_and_refusals_hold_up_nothing(outbox, smtp, queue):
    smtp.refusals.update({"gone@example.com": "550 no such user", "busy@example.com": "450 try later"})
    for name in ("gone", "busy", "sales"):
        post(outbox, name)
    with Session(outbox.engine) as session:
        outbox.post(session, "sales@example.com", "rolled back", "")
    assert taskmanager.run_until_empty(queue) == 1
    assert smtp.subjects() == ["sales"]
    assert smtp.mails[0].get_content().strip() == "¡Hola!"

    post(outbox, "support")
    taskmanager.run_until_empty(queue)
    assert smtp.subjects() == ["sales", "support"]

    smtp.refusals.clear()
    taskmanager.run_until_empty(queue, deferred=True)
    assert smtp.subjects() == ["sales", "support", "busy"]
    with Session(outbox.engine) as session:
        assert "no such user" in session.scalars(select(outbox.Mail.refusal)).one()


@pytest.mark.databases("sqlite")
def test_a_lost_connection_is_retried_without_repeating_what_was_sent(outbox, smtp, queue):
    smtp.refusals["second@example.com"] = "421 closing the connection"
    for name in ("first", "second", "third"):
        post(outbox, name)
    with pytest.raises(OSError, match="connect"):
        taskmanager.run_until_empty(queue)
    smtp.refusals.clear()
    taskmanager.run_until_empty(queue, deferred=True)
    assert smtp.subjects() == ["first", "second", "third"]


@pytest.mark.databases("sqlite")
def test_a_subject_cannot_add_headers(outbox, queue):
    with pytest.raises(ValueError, match="linefeed"):
        post(outbox, "sales", "Hello\r\nBcc: other@example.com")
    assert queue.peek() == []
