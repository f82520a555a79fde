import pytest
import sqlalchemy as sa
from playwright.sync_api import expect

from tests.monitor.helpers import client_of, events_at
from tests.support.examples import Example

pytestmark = pytest.mark.databases("sqlite")


@pytest.fixture
def example(project, monkeypatch):
    return Example("mass_edit", project, monkeypatch)


@pytest.fixture
def site(example, serve):
    yield serve(example.module("web").app)
    example.module("shop").queue.close()


def labels(engine):
    with engine.connect() as connection:
        return connection.execute(sa.text("SELECT label, count(*) FROM products GROUP BY label")).all()


def test_the_readme(example, engine):
    example.follow_readme()
    assert labels(engine) == [("On sale", 1000)]


def test_the_page_shows_the_bar_as_the_job_goes(site, project, engine, page):
    page.goto(site)
    page.get_by_label("Label").fill("Last chance")
    page.get_by_role("button").click()
    expect(page.get_by_role("status")).to_have_text("Waiting for a worker")
    page.reload()
    page.evaluate("""() => {
        const bar = document.querySelector("progress");
        window.seen = [];
        new MutationObserver(() => seen.push(bar.value)).observe(bar, { attributes: true });
    }""")
    project.manager()
    expect(page.get_by_role("status")).to_have_text("Done: 1000 of 1000", timeout=90_000)
    seen = page.evaluate("seen")
    assert seen == sorted(seen) and any(0 < value < 1 for value in seen)
    assert labels(engine) == [("Last chance", 1000)]


def test_a_visitor_sees_only_their_own_job_and_no_traceback(site, queue):
    with client_of(site, {}) as visitor:
        key = visitor.post("/edits?label=Mine").json()["key"]
        (job,) = queue.peek()
        assert visitor.get(f"/edits/{job.id}/events").status_code == 404
        queue.reject(job, "Traceback, with the shop's secrets")
        with events_at(visitor, f"/edits/{key}/events") as events:
            assert [(event["state"], event["reason"]) for event in events] == [("invalid", None)]
