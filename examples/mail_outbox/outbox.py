"""Mail that commits with the application's data. `python outbox.py RECIPIENT SUBJECT TEXT` posts one."""

import os
import smtplib
import sys
from email import policy, utils
from email.message import EmailMessage
from pathlib import Path

from sqlalchemy import LargeBinary, String, Text, create_engine, select
from sqlalchemy.orm import DeclarativeBase, Mapped, Session, mapped_column

import mq

SENDER = "shop@example.com"
SMTP_SERVER = ("127.0.0.1", int(os.environ.get("SMTP_PORT", 8025)))

engine = create_engine(os.environ.get("MQ_URL") or f"sqlite:///{Path(__file__).with_name('mq.db')}")
queue = mq.connect(engine)


class Base(DeclarativeBase):
    pass


class Mail(Base):
    __tablename__ = "outbox"
    id: Mapped[int] = mapped_column(primary_key=True)
    recipient: Mapped[str] = mapped_column(String(320))
    content: Mapped[bytes] = mapped_column(LargeBinary(2**24))
    refusal: Mapped[str | None] = mapped_column(Text)


def post(session, recipient, subject, text):
    """Add a mail to the caller's transaction. It is built here, so that a bad header fails here."""
    if not recipient.isascii():
        raise ValueError(f"the address {recipient!r} must be ASCII")
    mail = EmailMessage(policy.SMTP)
    mail["From"], mail["To"], mail["Subject"] = SENDER, recipient, subject
    mail["Date"], mail["Message-ID"] = utils.formatdate(), utils.make_msgid(domain="example.com")
    mail.set_content(text, cte="quoted-printable")
    session.add(Mail(recipient=recipient, content=mail.as_bytes()))
    queue.trigger("outbox", connection=session)


def deliver(message):
    """Empty the outbox. The trigger never runs this twice at once, so no row needs a lock."""
    with Session(engine) as session:
        ids = session.scalars(select(Mail.id).where(Mail.refusal.is_(None)).order_by(Mail.id)).all()
    if not ids:
        return
    with smtplib.SMTP(*SMTP_SERVER, timeout=30) as smtp:
        for id in ids:
            with Session(engine) as session, session.begin():  # a commit for each, so a crash repeats at most one
                mail = session.get_one(Mail, id)
                code, reply = hand_over(smtp, mail)
                if code == 250:
                    session.delete(mail)
                elif code >= 500:
                    mail.refusal = f"{code} {reply!r}"
                else:  # "try later", which must not hold up other mail as raising would
                    queue.trigger("outbox", deliver_after="5m", connection=session)


def hand_over(smtp, mail):
    """The server's verdict on this one mail. Trouble that concerns all mail is raised, and so retried."""
    try:
        smtp.sendmail(SENDER, [mail.recipient], mail.content)
    except smtplib.SMTPRecipientsRefused as error:
        return error.recipients[mail.recipient]
    except smtplib.SMTPDataError as error:
        return error.smtp_code, error.smtp_error
    except smtplib.SMTPSenderRefused as error:
        if error.smtp_code != 552:  # too large
            raise
        return error.smtp_code, error.smtp_error
    return 250, b"accepted"


if __name__ == "__main__":
    if len(sys.argv) != 4:
        sys.exit(__doc__)
    Base.metadata.create_all(engine)
    with Session(engine) as session, session.begin():
        post(session, *sys.argv[1:])
