"""Running the evals of an agent, a repo, or a folder that is on the caller's machine."""

import asyncio
from collections.abc import Iterator
from functools import partial

from fastapi import Depends, Request

from grafthost.common.formats import Strict
from grafthost.errors import GraftError, Unavailable
from grafthost.grading import cases
from grafthost.grading.reports import Comparison, Report
from grafthost.host import Host
from grafthost.ledger.tables import Agent
from grafthost.repos.builds import Build
from grafthost.repos.failures import Broken
from grafthost.repos.registered import source_of
from grafthost.repos.sources import Pin
from grafthost.web import shapes
from grafthost.web.access import host_of
from grafthost.web.api import uploads
from grafthost.web.api.common import admins, agent_named, source_for
from grafthost.web.api.steering import Ref


class Terms(Strict):
    model: shapes.Line | None = None
    recorded: bool = False
    only: shapes.Line | None = None
    # With either, the same cases are also run on a baseline that differs so.
    against: Ref | None = None
    against_model: shapes.Line | None = None


class OfAgent(Terms):
    ref: Ref | None = None


class OfRepo(Terms):
    repo: shapes.Draft


class OfUpload(Terms):
    folder: uploads.Upload


def _failing_if_broken() -> Iterator[None]:
    """A manifest that cannot be read is the repo's failure, and not a bad request."""
    try:
        yield
    except Broken as error:
        raise Unavailable(error.kind, str(error)) from None


_post = partial(admins.post, dependencies=[Depends(_failing_if_broken)])


@_post("/agents/{name}/evals")
async def evaluate_agent(request: Request, name: str, terms: OfAgent | None = None) -> Comparison:
    """With no terms, the result is also the commit's verdict, where the policy requires one."""
    host, agent, terms = host_of(request), await agent_named(request, name), terms or OfAgent()
    host.builder.git.expire([agent.url])
    if terms.ref:
        build = await host.steering.build_at(agent, terms.ref)
    else:
        build = await host.builder.assemble(source_of(agent))
    if terms != OfAgent() or not host.gate.guards(agent):
        return await _evaluate(host, agent, build, terms)
    report = await host.gate.examine(agent, build)
    if report.outcome != "inconclusive":
        await host.flow.recheck(agent)
    return Comparison.of(report)


@_post("/evals")
async def evaluate_repo(request: Request, terms: OfRepo) -> Comparison:
    """A repo that is not registered."""
    host = host_of(request)
    pin = await host.builder.git.resolve(source_for(request, terms.repo.source))
    return await _evaluate_guest(host, pin, terms)


@_post("/uploads/evals")
async def evaluate_upload(request: Request, terms: OfUpload) -> Comparison:
    if terms.against:
        raise GraftError("an uploaded folder has no other commits; to compare two, give a URL")
    pin = await uploads.commit(request, terms.folder)
    return await _evaluate_guest(host_of(request), pin, terms)


async def _evaluate_guest(host: Host, pin: Pin, terms: Terms) -> Comparison:
    guest, build = await host.fleet.guest(pin.source), await host.builder.as_pinned([pin])
    return await _evaluate(host, guest, build, terms)


async def _evaluate(host: Host, agent: Agent, build: Build, terms: Terms) -> Comparison:
    """Whatever can be refused is refused before anything is paid for."""
    for model in filter(None, (terms.model, terms.against_model)):
        host.models.choose(model)
    other = await host.steering.build_at(agent, terms.against) if terms.against else build
    try:
        found = await asyncio.to_thread(cases.of, build)
    except GraftError as error:
        return Comparison(commit=build.pins[0].commit, problem=str(error))
    found = cases.named(found, terms.only or "")

    async def grade(build: Build, model: str | None) -> Report:
        if build.offers_only_a_skill:
            build = await host.builder.assemble(build.pins[0].source, build.pins, as_skill=True)
        return await host.grader.grade(agent, build, found, model, terms.recorded)

    report = await grade(build, terms.model)
    if not (terms.against or terms.against_model):
        return Comparison.of(report)
    return Comparison.of(report, await grade(other, terms.against_model or terms.model))
