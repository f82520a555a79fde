"""The application. `python contacts.py ID NAME` saves a contact, and `python contacts.py ID` deletes it."""

import os
import sys
from pathlib import Path

from sqlalchemy import String, create_engine
from sqlalchemy.orm import DeclarativeBase, Mapped, Session, mapped_column

import mq

engine = create_engine(os.environ.get("MQ_URL") or f"sqlite:///{Path(__file__).with_name('mq.db')}")
queue = mq.connect(engine)


class Base(DeclarativeBase):
    pass


class Contact(Base):
    __tablename__ = "contacts"
    id: Mapped[int] = mapped_column(primary_key=True, autoincrement=False)
    name: Mapped[str] = mapped_column(String(200))


def save(session, id, name):
    session.merge(Contact(id=id, name=name))
    announce_change(session, id)


def delete(session, id):
    if contact := session.get(Contact, id):
        session.delete(contact)
        announce_change(session, id)


def announce_change(session, id):
    # The message commits with the change, or not at all. Its key keeps two syncs of one contact from overlapping.
    queue.send("contact.changed", json={"id": id}, coalesce=str(id), connection=session)


if __name__ == "__main__":
    Base.metadata.create_all(engine)
    with Session(engine) as session, session.begin():
        match sys.argv[1:]:
            case [id, name] if id.isdecimal():
                save(session, int(id), name)
            case [id] if id.isdecimal():
                delete(session, int(id))
            case _:
                sys.exit(__doc__)
