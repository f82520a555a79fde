"""The handler that keeps the CRM's copy of each contact up to date."""

import json
import os
from urllib.error import HTTPError
from urllib.request import Request, urlopen

from contacts import Contact, engine
from sqlalchemy.orm import Session

CRM = f"http://127.0.0.1:{os.environ.get('CRM_PORT', 8081)}"


def push(message):
    """Send the contact as it is now, not as it was: a repeat or a late retry can then do no harm."""
    id = message.json()["id"]
    with Session(engine) as session:
        contact = session.get(Contact, id)

    method, body = ("PUT", json.dumps({"name": contact.name}).encode()) if contact else ("DELETE", None)
    request = Request(f"{CRM}/contacts/{id}", body, {"Content-Type": "application/json"}, method=method)
    try:
        urlopen(request, timeout=10).close()
    except HTTPError as error:
        if error.code == 422:
            message.reject(f"the CRM refuses contact {id}: {error.reason}")  # trying again would not help
        elif (method, error.code) != ("DELETE", 404):
            raise
