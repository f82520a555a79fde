"""Who is compared, and how each one's workers are started.

cbmq gets nothing but `--workers`. A peer gets the fastest settings found for it on two cores; the
comments name what was tried and lost.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from benchmarks.comparison import peer_environment
from benchmarks.comparison.measures import BULK, DRAIN_1, DRAIN_2, LATENCY, MEASURES, SINGLE, Measure
from benchmarks.harness.processes import PROGRAMS, manager_command

ADAPTERS = "benchmarks.comparison.adapters"

Commands = list[list[str]]


@dataclass(frozen=True)
class System:
    name: str
    label: str
    package: str
    store: str
    workers: Callable[[int], Commands]
    """The commands that start this many worker processes."""
    backlog: int
    singles: int
    """Both counts keep the system busy for about a second, or longer."""
    measures: tuple[Measure, ...] = MEASURES
    environment: Mapping[str, str] = field(default_factory=dict)

    @property
    def is_peer(self) -> bool:
        return self.package != "cbmq"

    @property
    def adapter(self) -> str:
        return f"{ADAPTERS}.{self.package}"

    @property
    def python(self) -> Path:
        return (peer_environment.PROGRAMS if self.is_peer else PROGRAMS) / "python"


def _peer(command: str) -> list[str]:
    program, *arguments = command.split()
    return [str(peer_environment.PROGRAMS / program), *arguments]


def _cbmq(count: int) -> Commands:
    return [manager_command(count)]


def _pgqueuer_defaults(count: int) -> Commands:
    return [_peer(f"python -m {ADAPTERS}.pgqueuer")] * count


def _pgqueuer(count: int) -> Commands:
    # Batches of 1,000 to 3,000 are close; 300 and 6,000 are slower.
    return [_peer(f"python -m {ADAPTERS}.pgqueuer 2000")] * count


def _procrastinate(count: int) -> Commands:
    # A concurrency of 1, 8 or 32 was slower; deleting finished jobs or not listening gained nothing.
    app = f"--app {ADAPTERS}.procrastinate.app --log-level warning"
    return [_peer(f"procrastinate {app} worker --concurrency 4")] * count


def _huey_defaults(count: int, options: str = "") -> Commands:
    # A second thread costs 40% of the rate, so a second worker is a process.
    kind = "thread" if count == 1 else "process"
    return [_peer(f"huey_consumer {ADAPTERS}.huey.huey --quiet -w {count} -k {kind} {options}")]


def _huey(count: int) -> Commands:
    # Polling every millisecond buys latency with idle CPU.
    return _huey_defaults(count, "--no-periodic --delay 0.001 --max-delay 0.001")


def _celery(count: int) -> Commands:
    # Separate solo workers are twice as fast as a prefork pool; a larger prefetch gained nothing.
    quiet = "--without-gossip --without-mingle --without-heartbeat"
    return [_peer(f"celery --app {ADAPTERS}.celery worker --pool solo {quiet}")] * count


def _dramatiq(count: int) -> Commands:
    # The prefetch, set below, doubles the rate; the number of threads hardly matters.
    return [_peer(f"dramatiq {ADAPTERS}.dramatiq --processes {count}")]


# No target needs that drain of these systems, and it would add a minute.
WITHOUT_ONE_WORKER = (SINGLE, BULK, DRAIN_2, LATENCY)

SYSTEMS = (
    System(
        name="cbmq-postgresql",
        label="cbmq, PostgreSQL",
        package="cbmq",
        store="postgresql",
        workers=_cbmq,
        backlog=100_000,
        singles=4_000,
    ),
    System(
        name="pgqueuer",
        label="PgQueuer tuned, PostgreSQL",
        package="pgqueuer",
        store="postgresql",
        workers=_pgqueuer,
        backlog=100_000,
        singles=4_000,
    ),
    System(
        name="pgqueuer-defaults",
        label="PgQueuer defaults, PostgreSQL",
        package="pgqueuer",
        store="postgresql",
        workers=_pgqueuer_defaults,
        backlog=20_000,
        singles=1_000,
        measures=(DRAIN_1, LATENCY),
    ),
    System(
        name="procrastinate",
        label="Procrastinate, PostgreSQL",
        package="procrastinate",
        store="postgresql",
        workers=_procrastinate,
        backlog=2_000,
        singles=1_000,
        measures=WITHOUT_ONE_WORKER,
    ),
    System(
        name="cbmq-sqlite",
        label="cbmq, SQLite",
        package="cbmq",
        store="sqlite",
        workers=_cbmq,
        backlog=100_000,
        singles=8_000,
    ),
    System(
        name="huey",
        label="Huey tuned, SQLite",
        package="huey",
        store="sqlite",
        workers=_huey,
        backlog=12_000,
        singles=8_000,
    ),
    System(
        name="huey-defaults",
        label="Huey defaults, SQLite",
        package="huey",
        store="sqlite",
        workers=_huey_defaults,
        backlog=12_000,
        singles=1_000,
        measures=(LATENCY,),
    ),
    System(
        name="cbmq-mariadb",
        label="cbmq, MariaDB",
        package="cbmq",
        store="mariadb",
        workers=_cbmq,
        backlog=40_000,
        singles=2_000,
        measures=WITHOUT_ONE_WORKER,
    ),
    System(
        name="celery",
        label="Celery, Redis",
        package="celery",
        store="redis",
        workers=_celery,
        backlog=5_000,
        singles=3_000,
        measures=WITHOUT_ONE_WORKER,
    ),
    System(
        name="dramatiq",
        label="Dramatiq, Redis",
        package="dramatiq",
        store="redis",
        workers=_dramatiq,
        backlog=12_000,
        singles=8_000,
        measures=WITHOUT_ONE_WORKER,
        # The timeout, in milliseconds, caps the pause between polls of an empty queue.
        environment={"dramatiq_queue_prefetch": "1000", "dramatiq_worker_timeout": "10"},
    ),
)
