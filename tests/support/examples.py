"""An example, copied into a test's project as a user would copy it."""

import importlib
import shutil
import sys

from tests.support import pages
from tests.support.databases import engine_for

_LEFT_BY_RUNS = shutil.ignore_patterns("*.db*", "taskmanager.*", "incoming", "__pycache__")


class Example:
    def __init__(self, name, project, monkeypatch):
        self.name, self.project, self._monkeypatch = name, project, monkeypatch
        shutil.copytree(pages.ROOT / "examples" / name, project.folder, ignore=_LEFT_BY_RUNS, dirs_exist_ok=True)
        self.set("MQ_URL", with_driver(project.env["MQ_URL"]))
        sys.path.insert(0, str(project.folder))

    def set(self, variable, value):
        """Set a variable both for commands and for the modules that the test imports."""
        self.project.env[variable] = str(value)
        self._monkeypatch.setenv(variable, str(value))

    def module(self, name):
        return importlib.import_module(name)

    def follow_readme(self):
        # A reader has set nothing, and so uses mq.db. Here that leads to the test's own file.
        (self.project.folder / "mq.db").symlink_to(self.project.env.pop("MQ_URL").removeprefix("sqlite:///"))
        (block,) = pages.blocks(pages.read(f"examples/{self.name}/README.md"), "console")
        return pages.follow(self.project, block)


def with_driver(url):
    """The URL as an application would give it to SQLAlchemy."""
    return engine_for(url).url.render_as_string(hide_password=False)
