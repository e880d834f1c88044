"""Puts the parts together, keeps them tidy, and takes them apart again."""

import asyncio
import logging
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from pathlib import Path

from grafthost.budgets.treasury import Treasury
from grafthost.chat.built_in import channels
from grafthost.chat.slack_reviews import Reviews
from grafthost.cluster.data import DataFolders
from grafthost.cluster.membership import BEAT_SECONDS, Membership
from grafthost.cluster.workspaces import Workspace, occupied
from grafthost.common import folders, paths
from grafthost.common.concurrency import Slots
from grafthost.decisions import Decisions
from grafthost.deliveries import Deliveries
from grafthost.door import applied_models
from grafthost.door.models import Models
from grafthost.door.outside import Outside
from grafthost.evidence.examiner import Examiner
from grafthost.evidence.replays import Replayer
from grafthost.execution import Executor
from grafthost.fleet import Fleet
from grafthost.fleet.retries import Retries
from grafthost.fleet.schedules import Schedules
from grafthost.fleet.steering import Steering
from grafthost.flow import Flow
from grafthost.forges import Forges
from grafthost.goals.conductor import Conductor
from grafthost.goals.issues import Issues
from grafthost.goals.site import Means
from grafthost.grading.gate import Gate
from grafthost.grading.grader import Grader
from grafthost.guards.panel import Panel
from grafthost.health import Health
from grafthost.heartbeat import Heartbeat
from grafthost.hooks import Hooks
from grafthost.housekeeping import Chore, Housekeeping, retention
from grafthost.housekeeping.librarian import PRUNE_SECONDS, Librarian
from grafthost.ledger import agents
from grafthost.ledger.database import Ledger
from grafthost.ledger.durable import Durable
from grafthost.live import POLL_SECONDS, Live
from grafthost.plugins import Plugins
from grafthost.repair.judge import Court
from grafthost.repair.proposers import Proposers
from grafthost.repair.undoing import Undoer
from grafthost.repair.workshop import Workshop
from grafthost.repos.builds import Builder
from grafthost.repos.environments import Environments
from grafthost.repos.store import GitStore
from grafthost.runtime.launcher import Launcher
from grafthost.runtime.pool import Pool
from grafthost.secrets import Secrets
from grafthost.settings import Settings
from grafthost.signals.watch import Signals
from grafthost.under_way import UnderWay

SWEEP_SECONDS = 10
log = logging.getLogger(__name__)


class Host:
    def __init__(
        self, home: Path, settings: Settings, ledger: Ledger, workspace: Workspace, serving: bool
    ) -> None:
        plugins, cache, limits = Plugins(), home / "cache", settings.limits
        self.home, self.settings, self.ledger, self.workspace = home, settings, ledger, workspace
        self.vault = ledger.vault
        self.secrets = Secrets(ledger, settings, plugins.collect("graft_secret_stores"))
        ledger.redact = self.secrets.redact
        self.signals = signals = Signals(ledger, self.secrets, settings, serving=serving)
        self.slots = Slots(limits.concurrent_runs, limits.runs_per_agent)
        is_served = partial(folders.is_locked, paths.workspace(home, paths.SERVER))
        self.durable = durable = Durable(
            ledger, workspace.executor, self.slots, is_served, serving=serving
        )
        self.membership = Membership(ledger, durable, workspace)
        self.housekeeping = Housekeeping()

        # From a repo to a warm worker.
        soon = asyncio.get_running_loop().call_soon_threadsafe
        git = GitStore(
            cache,
            ledger,
            settings.git,
            settings.teams,
            lambda told: soon(self.secrets.remember, told),
        )
        self.forges = forges = Forges(settings, git, plugins.collect("graft_forges"))
        self.builder = builder = Builder(git, Environments(cache, settings.packages))
        sandboxes = plugins.collect("graft_sandboxes", settings=settings, home=home)
        self.launcher = launcher = Launcher(settings, sandboxes, workspace.folder, cache)
        self.pool = Pool(builder, launcher, limits, home / "data")
        self.outside = outside = Outside(ledger, self.secrets)

        # From an event to a result.
        guards = Panel(plugins.collect("graft_guards"))
        self.models = models = Models(settings, self.secrets, Treasury(ledger, settings), guards)
        self.librarian = Librarian(ledger, models, settings)
        self.live, self.under_way = Live(ledger), UnderWay(ledger, durable)
        data = DataFolders(ledger, home / "data")
        executor = Executor(ledger, models, outside, self.live, data, settings)
        examiner = Examiner(builder, launcher, limits)
        self.grader = Grader(ledger, examiner, executor, outside.credentials)
        self.gate = Gate(ledger, builder, self.grader, settings, serving)
        self.health = Health(
            ledger, durable, builder, self.pool, forges, outside.credentials, self.gate.admit
        )
        self.flow = flow = Flow(
            ledger, durable, self.health, executor, self.live, signals, self.under_way, limits
        )
        self.schedules = Schedules(ledger, durable, flow)

        # From a failure to a proposal.
        rules = plugins.collect("graft_repair_rules")
        self.critics = critics = plugins.collect("graft_critics")
        proposers = Proposers(settings, ledger, builder, launcher, models, rules)
        replayer = Replayer(ledger, models, outside)
        court = Court(builder, examiner, replayer, critics, settings.repair.allowed_packages)
        workshop = Workshop(ledger, proposers, court, forges)

        # What people do.
        self.decisions = Decisions(ledger, durable, settings)
        deliveries = Deliveries(ledger, git, forges, outside, flow)
        self.undoer = Undoer(ledger, builder, launcher, examiner, forges)
        self.retries = Retries(ledger, durable, builder, flow)
        self.fleet = Fleet(ledger, builder, examiner, flow, settings.goals.all_workers)
        self.steering = Steering(ledger, durable, builder, self.health, flow)

        # From a goal or a workflow to its steps.
        room = asyncio.Semaphore(settings.goals.tasks_at_once)
        means = Means(settings, flow, self.health, court, launcher, forges, room)
        self.goals = Conductor(means, ledger, models, self.fleet.guest)
        executor.conduct = self.goals.conduct
        self.issues = Issues(ledger, models, settings, forges, self.goals)
        self.heartbeat = Heartbeat(ledger, models, settings, git, forges, self.goals)

        # What senders do.
        sources = plugins.collect("graft_webhook_sources", settings=settings, forges=forges)
        self.reviews = Reviews(ledger, self.decisions, settings)
        sources = [*channels(settings.chat, self.reviews), *sources]
        self.hooks = Hooks(
            ledger, self.secrets, durable, flow, self.health, outside.credentials, settings, sources
        )

        durable.on_timer = self.schedules.fire
        durable.handlers = {
            "run": partial(self.under_way.see_through, flow.attempt),
            "repair": lambda work: signals.repairing(workshop.repair, work.id),
            "deliver": lambda work: deliveries.deliver(work.id),
        }


@asynccontextmanager
async def open_host(home: Path, settings: Settings, *, serving: bool) -> AsyncIterator[Host]:
    """A passing command gets a host that does only its own work."""
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    home.chmod(0o700)
    async with AsyncExitStack() as stack:
        ledger = await asyncio.to_thread(Ledger, home, settings.database_url)
        stack.callback(ledger.close)
        workspace = stack.enter_context(
            occupied(home, serving=serving, may_share=not ledger.is_sqlite)
        )
        host = Host(home, settings, ledger, workspace, serving)
        stack.push_async_callback(host.membership.leave)
        for part in (
            host.secrets,
            host.signals,
            host.launcher,
            host.models,
            host.outside,
            host.forges,
            host.gate,
            host.health,
            host.flow,
            host.durable,
            host.hooks,
            host.housekeeping,
        ):
            stack.push_async_callback(part.close)
        await host.secrets.refresh(read_references=serving)
        await applied_models.refresh(ledger, settings, host.models)
        host.housekeeping.take_on(_chores(host))
        yield host


async def begin_serving(host: Host) -> None:
    """The rest of a server's start, for which events need not wait."""
    sandbox = await host.launcher.for_agents()
    log.info("agents run in the sandbox: %s", sandbox.name)
    host.durable.is_open.set()
    await host.models.start()
    await host.membership.join()
    host.housekeeping.take_on(_servers_chores(host))


def _chores(host: Host) -> Iterator[Chore]:
    yield Chore(host.membership.beat, BEAT_SECONDS)
    yield Chore(host.live.exchange, POLL_SECONDS)
    yield Chore(host.under_way.drop_lost, 1)
    yield Chore(host.pool.evict, 1)
    yield Chore(host.signals.logbook.store, 1)
    yield Chore(host.hooks.refusals.store, 1)


def _servers_chores(host: Host) -> Iterator[Chore]:
    yield Chore(host.pool.stand_by, 0.25, lambda: host.settings.limits.standbys)
    yield Chore(host.hooks.outbox.send_due, 0.25)
    yield Chore(host.hooks.poller.poll_due, 1)
    yield Chore(host.signals.courier.send_due, 1)
    yield Chore(host.reviews.announce, 2, lambda: host.membership.leads)
    yield Chore(host.heartbeat.beat_due, 1, lambda: host.membership.leads)
    yield Chore(host.membership.adopt_neighbours, SWEEP_SECONDS)
    yield Chore(partial(host.secrets.refresh, read_references=True), SWEEP_SECONDS)
    yield Chore(
        partial(applied_models.refresh, host.ledger, host.settings, host.models), SWEEP_SECONDS
    )
    for once_in_the_cluster in (
        host.durable.resume,
        host.durable.forget_finished,
        host.signals.forget_old,
        host.hooks.outbox.forget_old,
        host.schedules.synchronise,
        host.flow.recheck_troubled,
        host.decisions.keep_deadlines,
        host.librarian.learn,
        host.librarian.embed,
        host.models.treasury.tidy,
        partial(host.ledger.write, agents.release_for_runs),
        partial(retention.prune, host.ledger, host.settings.retention),
    ):
        yield Chore(once_in_the_cluster, SWEEP_SECONDS, lambda: host.membership.leads)
    yield Chore(host.librarian.prune, PRUNE_SECONDS)
