"""The database's disk fills up. That disk is a small tmpfs, or a limit on file size where mounting is not allowed."""

import resource
import secrets
import shutil
import subprocess
from contextlib import contextmanager, suppress

import psutil
import pytest
import sqlalchemy as sa

import mq
from tests.support.databases import engine_for
from tests.support.servers import own_server

MEGABYTE = 1024 * 1024


class Disk:
    def __init__(self, folder, largest_file, server=None):
        self._folder, self._largest_file, self._server = folder, largest_file, server

    def __enter__(self):
        owner = self._folder.stat()
        options = f"size=32m,mode=700,uid={owner.st_uid},gid={owner.st_gid}"
        mount = subprocess.run(["mount", "-t", "tmpfs", "-o", options, "tmpfs", self._folder], capture_output=True)
        self.is_mounted = mount.returncode == 0
        return self

    def __exit__(self, *error):
        if self.is_mounted:
            subprocess.run(["umount", "--lazy", self._folder], check=True)

    @contextmanager
    def nearly_full(self):
        if self.is_mounted:
            ballast = self._folder / "ballast"
            ballast.write_bytes(bytes(shutil.disk_usage(self._folder).free - 2 * MEGABYTE))
            yield
            ballast.unlink()
            return
        try:
            self._limit_files(self._largest_file)
            yield
        finally:
            self._limit_files(resource.RLIM_INFINITY)

    def _limit_files(self, size):
        """The server and the manager both descend from this process."""
        for process in [psutil.Process(), *psutil.Process().children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                process.rlimit(resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))


@pytest.fixture
def storage(kind, folder):
    """A disk, and the URL of a database whose tables are on it."""
    if kind == "sqlite":
        (folder / "disk").mkdir()
        with Disk(folder / "disk", largest_file=2 * MEGABYTE) as disk:
            yield disk, f"sqlite:///{folder}/disk/queue.db"
    elif kind == "mysql":
        with own_server(kind) as server, Disk(server.folder / "data" / server.database, 33 * MEGABYTE) as disk:
            yield disk, server.url
    else:
        with own_server(kind) as server, Disk(server.folder / "data" / "pg_tblspc", 17 * MEGABYTE) as disk:
            with engine_for(server.url, isolation_level="AUTOCOMMIT", poolclass=sa.NullPool).connect() as admin:
                admin.exec_driver_sql("SET allow_in_place_tablespaces = on")
                admin.exec_driver_sql("CREATE TABLESPACE small LOCATION ''")
                admin.exec_driver_sql(f"ALTER DATABASE {server.database} SET default_tablespace = small")
            yield disk, server.url


@pytest.fixture
def url(storage):
    return storage[1]


def test_a_full_disk_is_a_clear_error_that_loses_nothing_and_work_resumes_with_space(scene, storage):
    disk, queue = storage[0], scene.queue
    scene.give("gated", "finishes meanwhile")
    manager = scene.manager()
    scene.wait_for("start")
    stored = {}

    with disk.nearly_full():
        # To PostgreSQL, a limit on file size is not a full disk.
        with pytest.raises(mq.DatabaseError, match=r"free some disk space|File too large"):
            for _ in range(10_000):
                body = secrets.token_urlsafe(4000)  # with much larger ones, MariaDB crashes instead of refusing
                stored[queue.send("bulk", body)[0]] = body
        scene.open_gate()
        scene.wait_for("end")

    scene.give("quick", "afterwards")
    scene.wait_until_done("gated", "quick")
    assert stored
    assert {message.id: message.body for message in queue.peek("bulk", limit=10_000)} == stored
    assert scene.runs() == [("afterwards", 1), ("finishes meanwhile", 1)]
    assert manager.poll() is None
