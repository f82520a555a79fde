import json
import re
from urllib.error import URLError
from urllib.request import urlopen

import pytest
from sqlalchemy.orm import Session

import mq
import taskmanager
from tests.support.examples import Example

on_sqlite = pytest.mark.databases("sqlite")


@pytest.fixture
def example(project, monkeypatch):
    example = Example("record_sync", project, monkeypatch)
    example.set("CRM_PORT", 0)
    return example


def start_crm(example):
    crm = example.project.start("python", "crm.py")
    crm.wait_for("/\n")
    example.set("CRM_PORT", re.search(r":(\d+)/", crm.output())[1])
    return crm


def in_crm(example):
    with urlopen(f"http://127.0.0.1:{example.project.env['CRM_PORT']}/") as response:
        return json.load(response)


@pytest.fixture
def crm(example):
    return start_crm(example)


@pytest.fixture
def contacts(example, crm, queue):
    contacts = example.module("contacts")
    contacts.Base.metadata.create_all(contacts.engine)
    queue.subscribe("contact.changed", "sync.push")
    yield contacts
    contacts.queue.close()
    contacts.engine.dispose()


def change(contacts, action, *arguments):
    with Session(contacts.engine) as session, session.begin():
        action(session, *arguments)


@on_sqlite
def test_the_readme(example, crm):
    example.follow_readme()
    assert in_crm(example) == {"/contacts/1": {"name": "Acme Ltd"}}


def test_only_committed_changes_are_synced(example, contacts, queue):
    change(contacts, contacts.save, 1, "Acme")
    with Session(contacts.engine) as session:
        contacts.save(session, 2, "Globex")
        session.rollback()
    assert taskmanager.run_until_empty(queue) == 1
    assert in_crm(example) == {"/contacts/1": {"name": "Acme"}}
    change(contacts, contacts.delete, 1)
    taskmanager.run_until_empty(queue)
    assert in_crm(example) == {}


@on_sqlite
def test_an_outage_is_retried_and_the_newest_state_wins(example, crm, contacts, queue):
    crm.kill()
    crm.wait()
    change(contacts, contacts.save, 1, "Acme")
    with pytest.raises(URLError):
        taskmanager.run_until_empty(queue)
    change(contacts, contacts.save, 1, "Acme Ltd")
    start_crm(example)
    taskmanager.run_until_empty(queue, deferred=True)
    assert in_crm(example) == {"/contacts/1": {"name": "Acme Ltd"}}


@on_sqlite
def test_a_refused_contact_is_a_dead_letter(contacts, queue):
    change(contacts, contacts.save, 1, "")
    taskmanager.run_until_empty(queue)
    assert "needs a name" in queue.get(mq.INVALID).reason
