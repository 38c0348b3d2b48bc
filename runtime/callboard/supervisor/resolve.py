"""Turns the name of an agent into the job that runs it, by asking the resolver."""

from typing import Any

from callboard_actors.core import System
from callboard_actors.models.names import choose_model
from callboard_actors.protocol.chat import ModelError
from callboard_actors.protocol.specs import (
    RESOLVER,
    Defaults,
    Problem,
    Resolution,
    Resolve,
    ResolveChild,
    Resolved,
)
from callboard_actors.protocol.tasks import Intent, Job, Limits, Outcome, failure

from ..journal.records import Setup
from .open_journals import OpenJournal

_RESOLVER = "callboard.plugins.resolution.resolver:Resolver"


async def resolve(system: System, request: Resolve | ResolveChild) -> Resolved:
    resolver: Any = await system.service(RESOLVER, _RESOLVER)
    resolved: Resolved = await resolver.ask(request)
    return resolved


async def resolve_setup(
    system: System, folders: tuple[str, ...], store: OpenJournal, setup: Setup
) -> tuple[Setup | None, tuple[Problem, ...]]:
    """Return `setup` with its agent resolved and the warnings, or None and the problems."""
    marketplaces = tuple(dict.fromkeys(folders + setup.resolve.marketplaces))
    request = setup.resolve.model_copy(update={"marketplaces": marketplaces})
    resolved = await resolve(system, request)
    if (resolution := resolved.resolution) is None:
        return None, resolved.problems
    model, defaults = "", resolution.defaults
    try:
        model = model_of(setup, resolution)
    except ModelError:
        if resolution.flow.id == "react":  # Any other flow may need no model.
            raise
    store.save_resolution(resolution)
    chosen = {"resolution": resolution.checksum, "flow": resolution.flow, "model": model}
    update = {"job": setup.job.model_copy(update=chosen), "resolve": request}
    return with_defaults(setup.model_copy(update=update), defaults), resolution.warnings


def model_of(setup: Setup, resolution: Resolution) -> str:
    """Return the caller's, the agent's or the configured model. Raises `ModelError` if none."""
    named, defaults = setup.job.model or resolution.model, resolution.defaults
    return named or choose_model(default=defaults.model, at=defaults.endpoint)


def with_defaults(setup: Setup, defaults: Defaults) -> Setup:
    """Return `setup` with the configured values for the options that the caller did not set."""
    job, limits = {"overlay": defaults.overlay}, {}
    if "approval" not in setup.chosen:
        job["approval"] = defaults.approval or Job.model_fields["approval"].default
    if "turns" not in setup.chosen:
        limits["turns"] = defaults.max_turns or Limits.model_fields["turns"].default
    update = {
        "job": setup.job.model_copy(update=job),
        "limits": setup.limits.model_copy(update=limits),
    }
    return setup.model_copy(update=update)


async def resolve_delegate(
    system: System, store: OpenJournal, intent: Intent
) -> tuple[Intent, Outcome | None]:
    """Return `intent` with its subagent or agent resolved, and its failure if it cannot run."""
    job = intent.job
    assert job is not None
    parent = await store.resolution(job.resolution)
    named = job.model if job.pinned_model else ""
    request = ResolveChild(parent=parent, target=job.delegate, workspace=job.workspace, model=named)
    resolved = await resolve(system, request)
    if (child := resolved.resolution) is None:
        problems = "; ".join(problem.message for problem in resolved.problems)
        return intent, failure("unavailable", f"{job.delegate} cannot be resolved: {problems}")
    store.save_resolution(child)
    model = named or child.model or job.model
    job = job.model_copy(update={"resolution": child.checksum, "flow": child.flow, "model": model})
    return intent.model_copy(update={"job": job}), None
