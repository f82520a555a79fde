"""A stand-in for the other system: contacts in memory, behind PUT, DELETE and GET."""

import json
import os
from http.server import BaseHTTPRequestHandler, HTTPServer

contacts = {}


class Crm(BaseHTTPRequestHandler):
    def do_GET(self):
        self.answer(200, json.dumps(contacts) + "\n")

    def do_PUT(self):
        contact = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if contact["name"]:
            contacts[self.path] = contact
            self.answer(204)
        else:
            self.send_error(422, "a contact needs a name")

    def do_DELETE(self):
        self.answer(204 if contacts.pop(self.path, None) else 404)

    def answer(self, status, text=""):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(text.encode())


if __name__ == "__main__":
    server = HTTPServer(("127.0.0.1", int(os.environ.get("CRM_PORT", 8081))), Crm)
    print(f"listening on http://127.0.0.1:{server.server_port}/", flush=True)
    server.serve_forever()
