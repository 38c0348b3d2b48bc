"""Checks and resolves each arm once, so that an error stops the experiment before any trial."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

from jsonschema import Draft202012Validator
from jsonschema.exceptions import best_match
from pydantic import ValidationError

from callboard_actors.config.integrity import fingerprint_of
from callboard_actors.core.nodes.pool import ANYWHERE
from callboard_actors.flows.calls import REACT, derive_seed
from callboard_actors.flows.flow import LIMITS, Flow, choice_of
from callboard_actors.protocol.chat import ModelError
from callboard_actors.protocol.faults import Faults
from callboard_actors.protocol.specs import Resolution
from callboard_actors.protocol.tasks import Limits
from callboard_bus.codec import explain

from ..client.options import (
    ResolutionError,
    RunOptions,
    job_options,
    resolve_request,
    setup_of,
    validate_option,
)
from ..client.runtime import Runtime
from ..client.service_client import client_of
from ..journal.records import Setup
from ..supervisor.resolve import model_of
from .fingerprint import Fingerprints
from .grid import Arm, to_plain
from .spec import Experiment, located
from .store import key_of

_NOT_IN_KEY: dict[str, Any] = {"resolve": True, "job": {"workspace", "model", "placement"}}


@dataclass(frozen=True)
class ResolvedArm:
    """An arm whose options have been checked and whose agent has been resolved."""

    arm: Arm
    setup: Setup
    resolution: Resolution
    model_id: str
    """The model's name, or the checksum of its file."""
    fingerprint: str
    about: dict[str, Any]
    """A description of the arm, for `summary.json` and the report."""

    @property
    def key(self) -> str:
        """A hash that changes with anything that the arm's trials run with."""
        return key_of(self.keyed_options(), self.model_id, self.fingerprint)

    def keyed_options(self) -> dict[str, Any]:
        """Return the options that are part of `key`, as JSON data."""
        return self.setup.model_dump(mode="json", exclude=_NOT_IN_KEY, exclude_defaults=True)

    def setup_for(self, seed: int, workspace: Path, limits: Limits) -> Setup:
        """Return the setup of one trial, with its own seeds, workspace and limits."""
        job = self.setup.job
        if job.settings.seed is not None:
            seed = derive_seed(job.settings.seed, str(seed))
        faults = job.faults and job.faults.model_copy(
            update={"seed": derive_seed(job.faults.seed, str(seed))}
        )
        settings = job.settings.model_copy(update={"seed": seed})
        own = {"workspace": str(workspace), "settings": settings, "faults": faults}
        return self.setup.model_copy(update={"job": job.model_copy(update=own), "limits": limits})


async def resolve_arm(
    runtime: Runtime, experiment: Experiment, arm: Arm, workspace: Path, fingerprints: Fingerprints
) -> ResolvedArm:
    """Check and resolve an arm.

    Raises `ExperimentError`, or `ResolutionError` with the codes of the resolver's problems.
    """
    try:
        setup = await _setup(runtime, experiment, arm, workspace)
    except (ResolutionError, ModelError, TypeError, ValidationError) as error:
        problem = explain(error) if isinstance(error, ValidationError) else error
        raise experiment.error(f"in the arm {arm.label!r}: {problem}") from None
    resolution = await resolve_request(runtime, setup.resolve)
    if problem := _flow_option_error(resolution):
        raise experiment.error(f"in the arm {arm.label!r}: {problem}.")
    model = _model(setup, resolution)
    about = {
        "label": arm.label,
        "values": arm.values,
        "options": to_plain(arm.options),
        "agent": resolution.agent,
        "model": model,
        "flow": resolution.flow.id,
        "checksum": resolution.checksum,
        "plugins": list(fingerprints.plugins(resolution)),
        "prompt": "\n\n".join(fragment.text for fragment in resolution.prompt),
        "warnings": [warning.message for warning in resolution.warnings],
    }
    fingerprint = fingerprints.fingerprint(resolution)
    return ResolvedArm(arm, setup, resolution, _identity(model), fingerprint, about)


def resolve_model_path(folder: Path, model: str) -> str:
    """Return a model's name, with the file in it, if any, resolved against `folder`."""
    kind, _, source = model.partition(":")
    is_file = kind == "script" or (kind == "local" and source.lower().endswith(".gguf"))
    return f"{kind}:{located(folder, source)}" if source and is_file else model


async def _setup(runtime: Runtime, experiment: Experiment, arm: Arm, workspace: Path) -> Setup:
    given = {**arm.options, "cwd": workspace}
    faults = given.pop("faults", None)
    given["flow"] = _flow(given.get("flow"), given.pop("options", {}))
    given["model"] = resolve_model_path(experiment.folder, str(given.get("model", "")))
    options = cast(RunOptions, given)
    job = await job_options(runtime, options)
    job["faults"] = validate_option(Faults, "faults", faults) if faults else None
    job["placement"] = ANYWHERE if client_of(runtime).system.pool.may_grow else ""
    setup = await setup_of(runtime, options, job)
    folders = {"marketplaces": tuple(map(str, experiment.marketplaces))}
    return setup.model_copy(update={"resolve": setup.resolve.model_copy(update=folders)})


def _flow(flow: Any, options: Mapping[str, Any]) -> Flow | None:
    if isinstance(flow, Mapping) and "id" in flow:
        own = dict(flow)
        return Flow(own.pop("id"), **{**options, **own})
    if isinstance(flow, Flow):
        return type(flow)(flow.id, **{**options, **choice_of(flow).options})
    if isinstance(flow, type) and issubclass(flow, Flow):
        return flow(**options)
    if flow and isinstance(flow, str):
        return Flow(flow, **options)
    if flow or options:
        raise TypeError('name the flow, as flow = "debate" or flow = { id = "debate", rounds = 3 }')
    return None


def _flow_option_error(resolution: Resolution) -> str:
    choice = resolution.flow
    schema = next((flow.options for flow in resolution.flows if flow.id == choice.id), {})
    own = schema.get("properties", {})
    if unknown := choice.options.keys() - {*own, *LIMITS, "model"}:
        has = ", ".join(own) or "none"
        return f"the flow {choice.id} has no option {min(unknown)!r}; its options: {has}"
    error = best_match(Draft202012Validator(schema).iter_errors(to_plain(choice.options)))
    return f"the options of the flow {choice.id}: {error.message}" if error else ""


def _model(setup: Setup, resolution: Resolution) -> str:
    try:
        return model_of(setup, resolution)
    except ModelError:
        if resolution.flow.id == REACT:
            raise
        return ""


def _identity(model: str) -> str:
    """Return the checksum of a script or a GGUF file, or the name of any other model."""
    kind, _, source = model.partition(":")
    return (kind in ("script", "local") and fingerprint_of(Path(source))) or model
