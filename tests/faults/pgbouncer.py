"""A throwaway PgBouncer in transaction mode, with its other settings at their defaults."""

import getpass

import sqlalchemy as sa

from chaos.ports import LOOPBACK
from chaos.servers import Server, find_program


class PgBouncer(Server):
    scheme, driver = "postgresql", "psycopg"

    def __init__(self, url):
        super().__init__()
        self._target = sa.make_url(url)
        self.user, self.database = "client", self._target.database

    def _create(self):
        self._program = find_program("pgbouncer", "pgbouncer")
        target = self._target
        login = {"host": target.host, "port": target.port, "user": target.username or getpass.getuser()}
        login["password"] = target.password
        route = " ".join(f"{name}='{value}'" for name, value in login.items() if value)
        (self.folder / "pgbouncer.ini").write_text(
            f"[databases]\n{self.database} = {route}\n"
            f"[pgbouncer]\npool_mode = transaction\nauth_type = any\n"
            f"listen_addr = {LOOPBACK}\nlisten_port = {self.port}\nunix_socket_dir =\n"
        )

    def _command(self):
        return [self._program, "pgbouncer.ini"]
