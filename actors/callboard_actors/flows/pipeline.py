"""The one path that every call takes, whoever makes it:

    check arguments -> hooks -> approval -> journal the intent -> deliver -> journal the outcome
    -> hooks

Each stage that has a result is recorded under the call's name, so on replay the same code runs
through the same stages, and no hook, question or tool is troubled twice. The middle of the path,
from intent to outcome, is the ledger's.
"""

from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from typing import Any, Protocol

from callboard_bus.codec import decode, pack, unpack

from ..config.remote import on_supervisor_machine
from ..execution.serialization import text_of_call
from ..hooks.dispatch import HookDispatcher
from ..protocol.hooks import HookEvent, Verdict
from ..protocol.specs import Resolution, ToolSpec
from ..protocol.tasks import EPILOGUE, Intent, Job, Outcome, Question, failure
from ..protocol.tools import InvalidArguments, ToolResult
from ..tools import approval
from .recorder import Recorder

_NO_VERDICT = Verdict()
_ASKS = 3
"""How often one call is asked about, if its files change while each question is open."""


class Callee(Protocol):
    """The stages that depend on where a tool runs."""

    async def check(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """The arguments as the tool will get them. Raises `InvalidArguments`."""

    async def preview(self, arguments: dict[str, Any]) -> ToolResult:
        """What the call would do, for whoever is asked to allow it; or why that is not known."""

    async def deliver(self, intent: Intent) -> Outcome:
        """Have the call carried out and recorded."""


class CallPipeline:
    def __init__(self, attempt: Recorder, job: Job, resolution: Resolution) -> None:
        self._attempt, self._job = attempt, job
        self._hooks = HookDispatcher(
            attempt.system, resolution.hooks, job.workspace, defaults=resolution.defaults
        )
        self.wants = self._hooks.wants
        self._context: list[str] = []

    def take_context(self) -> list[str]:
        """What hooks have added to the conversation since this was last called."""
        added, self._context = self._context, []
        return added

    async def call_tool(self, name: str, intent: Intent, tool: ToolSpec, callee: Callee) -> Outcome:
        job = self._job
        governed = tool.permission == "deny" or (
            intent.by_model and approval.needs_arguments(job.approval, tool, job.allowed)
        )
        origin = {"plugin": tool.plugin, "server": tool.server}
        if governed or self.wants("tool_call", tool.name):
            check = partial(self._check, intent=intent, tool=tool, callee=callee, governed=governed)
            checked = await check(name)
            if checked.status != "done":
                return await self._attempt.record(intent, checked)
            arguments, ruling, question = unpack(checked.value)
            intent = intent.model_copy(update={"input": pack(arguments)})
            if refusal := await self.guard(name, intent, tool.name, arguments, **origin):
                return refusal
            if why := await self._disapproval(name, tool, ruling, question, check):
                return await self._attempt.record(intent, failure("refused", why))
        if job.faults:
            intent = intent.model_copy(update={"mishap": job.faults.draw(name, tool.name)})
        outcome = await callee.deliver(intent)
        if self.wants("tool_result", tool.name):
            await self.report(name, intent, tool.name, unpack(intent.input), outcome, **origin)
        return outcome

    async def _check(
        self, name: str, intent: Intent, tool: ToolSpec, callee: Callee, governed: bool
    ) -> Outcome:
        """The arguments as the tool will get them, the policy's ruling, and what to ask."""
        job = self._job

        async def check() -> Outcome:
            try:
                arguments = await callee.check(unpack(intent.input))
            except InvalidArguments as error:
                return failure("arguments", str(error))
            except Exception as error:
                why = f"{tool.name} is not available: {error}"
                return failure("unavailable", why, causes=(note.id,))
            ruling, question = "allow", ""
            judged, given, preview = tool, arguments, None
            if governed and tool.assessed:
                preview = await callee.preview(arguments)
                judged, given = approval.as_assessed(tool, arguments, preview)
            if governed:
                facts = job.approval, judged, given, job.workspace, job.allowed
                ruling = await on_supervisor_machine(approval.judge, *facts)
            if ruling == "ask":
                preview = await callee.preview(arguments) if tool.has_preview else preview
                question = await on_supervisor_machine(
                    approval.describe, judged, given, job.workspace, preview
                )
            return Outcome(value=pack([arguments, ruling, question]))

        about = {"input": intent.input, "place": intent.place, "digest": intent.digest}
        note = self._attempt.intent(f"{name} check", "note", tool.name, **about)
        return await self._attempt.note(note, check)

    async def guard(
        self, name: str, intent: Intent, tool: str, arguments: Mapping[str, Any], **origin: str
    ) -> Outcome | None:
        """Put a call to the `tool_call` hooks. If they refuse, that is recorded as its outcome."""
        event = {"tool_name": tool, "tool_input": arguments, "payload": origin}
        verdict = await self.fire(name, "tool_call", intent, **event)
        if not verdict.refused:
            return None
        details = {"hook": verdict.hook, "broken": verdict.broken}
        return await self._attempt.record(
            intent, failure("refused", verdict.reason, details=details)
        )

    async def report(
        self,
        name: str,
        intent: Intent,
        tool: str,
        arguments: Mapping[str, Any],
        outcome: Outcome,
        **origin: str,
    ) -> None:
        """Show a call's outcome to the `tool_result` hooks."""
        result = text_of_call(intent, outcome)
        payload = {"status": outcome.status, "result": result, "error": outcome.error}
        if metadata := outcome.details.get("metadata"):
            payload["metadata"] = metadata
        event = {"tool_name": tool, "tool_input": arguments, "payload": payload | origin}
        await self.fire(name, "tool_result", intent, **event)

    async def _disapproval(
        self,
        name: str,
        tool: ToolSpec,
        ruling: str,
        text: str,
        check: Callable[[str], Awaitable[Outcome]],
    ) -> str:
        """An answer may come days after its question, so a call that names files is rechecked."""
        if tool.permission == "deny":
            return f'{tool.name} may not be called: it is declared with permission="deny".'
        if ruling == "refuse":
            return f"{tool.name} is not allowed under the approval policy {self._job.approval}."
        if ruling == "allow":
            return ""
        for _ in range(_ASKS):
            question = Question(text=text, json_schema={"type": "boolean"}, approves=tool.name)
            answer = unpack((await self.ask(f"{name} approval", question)).value)
            if answer not in (True, approval.ALWAYS):
                return f"The user did not allow this call of {tool.name}."
            if answer == approval.ALWAYS or not (tool.paths or tool.assessed):
                return ""
            if (checked := await check(name := f"{name} again")).status != "done":
                return checked.error
            approved, (_, ruling, text) = text, unpack(checked.value)
            if ruling == "allow" or approval.at_stake(text) == approval.at_stake(approved):
                return ""
        return f"The files of this call of {tool.name} changed each time that it was approved."

    async def ask(self, name: str, question: Question, **more: Any) -> Outcome:
        target = "approval" if question.approves else "question"
        intent = self._attempt.intent(
            name, "question", target, input=pack(question), repeatable=True, **more
        )
        return await self._attempt.submit(intent)

    async def fire(
        self, name: str, event: str, call: Intent | None = None, **fields: Any
    ) -> Verdict:
        """Run the hooks of an event. What they add to the context joins the conversation."""
        if not self.wants(event, fields.get("tool_name", "")):
            return _NO_VERDICT
        attempt = self._attempt

        async def run(watched: bool) -> Outcome:
            happening = HookEvent(
                event=event, session_id=self._job.scope, turn_id=attempt.task, **fields
            )
            verdict = await self._hooks.fire(happening)
            return Outcome(value=pack(verdict), text="\n\n".join(verdict.context))

        intent = attempt.intent(
            f"{name} {event}",
            "hooks",
            event,
            place=call.place if call else name,
            part="user" if (call.part if call else name != EPILOGUE) else "",
            read_only=True,
            repeatable=True,
        )
        outcome = await attempt.step(intent, run)
        if outcome.status != "done":
            return Verdict(refused=True, broken=True, reason=outcome.error)
        if intent.part and outcome.text:
            self._context.append(outcome.text)
        return decode(Verdict, outcome.value)
