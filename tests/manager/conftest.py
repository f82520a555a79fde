from contextlib import ExitStack, closing
from typing import NamedTuple

import pytest

import mq
from mq.cli.app import run
from taskmanager.cli import taskmanager
from tests.manager.scene import Scene
from tests.support.databases import throwaway_database
from tests.support.project import Project


@pytest.fixture
def scene(project, queue):
    """No manager runs here until the test starts one."""
    return Scene(project, queue)


@pytest.fixture(scope="module")
def served_scenes(request, tmp_path_factory):
    scenes = {}

    def scene_on(kind, server):
        if kind not in scenes:
            folder = tmp_path_factory.mktemp("served")
            url = stack.enter_context(throwaway_database(kind, server)) if server else f"sqlite:///{folder}/queue.db"
            queue = stack.enter_context(mq.connect(url))
            scene = Scene(stack.enter_context(closing(Project(folder, url))), queue)
            request.module.set_up(scene)
            scenes[kind] = scene
        return scenes[kind]

    with ExitStack() as stack:
        yield scene_on


@pytest.fixture
def served(served_scenes, kind, server):
    """One scene for all of a module's tests, since managers are slow to start. Its `set_up` starts them."""
    scene = served_scenes(kind, server)
    yield scene
    scene.release(*(event.id for event in scene.events() if event.body.startswith("hold")))


class Result(NamedTuple):
    out: str
    err: str


@pytest.fixture
def command(capfd):
    """Runs `taskmanager` in this process, which saves starting one, and checks its exit code."""

    def call(*arguments, expect=0):
        capfd.readouterr()
        with pytest.raises(SystemExit) as exit:
            run(taskmanager, list(map(str, arguments)))
        result = Result(*capfd.readouterr())
        assert expect in (None, exit.value.code), result
        return result

    return call
