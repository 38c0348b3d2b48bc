"""The pipeline that every call passes through, whether a flow or a model makes it.

    check arguments -> hooks -> approval -> journal the intent -> deliver -> journal the outcome
    -> hooks

Each stage that has a result is recorded under the call's name. A replay runs the same code through
the same stages, and repeats no hook, question or tool. The task supervisor performs the stages from
the intent to the outcome.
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
_MAX_APPROVAL_ROUNDS = 3
"""How often the user is asked about one call whose files change while the question is open."""


class Callee(Protocol):
    """The stages of the pipeline that depend on where a tool runs."""

    async def check(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """Return the arguments as the tool will receive them, or raise `InvalidArguments`."""

    async def preview(self, arguments: dict[str, Any]) -> ToolResult:
        """Return a description of what the call would do, or the reason why there is none."""

    async def deliver(self, intent: Intent) -> Outcome:
        """Run the call, and record its outcome."""


class CallPipeline:
    """Applies validation, hooks and approval to the calls of one running flow."""

    def __init__(self, recorder: Recorder, job: Job, resolution: Resolution) -> None:
        self._recorder, self._job = recorder, job
        self._hooks = HookDispatcher(
            recorder.system, resolution.hooks, job.workspace, defaults=resolution.defaults
        )
        self.wants = self._hooks.wants
        self._context: list[str] = []

    def take_context(self) -> list[str]:
        """Return the text that hooks have added to the conversation since the last call."""
        added, self._context = self._context, []
        return added

    async def call_tool(self, name: str, intent: Intent, tool: ToolSpec, callee: Callee) -> Outcome:
        """Take a tool call through every stage, and return its recorded outcome."""
        job = self._job
        needs_ruling = tool.permission == "deny" or (
            intent.by_model and approval.needs_arguments(job.approval, tool, job.allowed)
        )
        origin = {"plugin": tool.plugin, "server": tool.server}
        if needs_ruling or self.wants("tool_call", tool.name):
            check = partial(
                self._check, intent=intent, tool=tool, callee=callee, needs_ruling=needs_ruling
            )
            checked = await check(name)
            if checked.status != "done":
                return await self._recorder.record(intent, checked)
            arguments, ruling, question = unpack(checked.value)
            intent = intent.model_copy(update={"input": pack(arguments)})
            if refusal := await self.run_call_hooks(name, intent, tool.name, arguments, **origin):
                return refusal
            if why := await self._seek_approval(name, tool, ruling, question, check):
                return await self._recorder.record(intent, failure("refused", why))
        if job.faults:
            intent = intent.model_copy(update={"mishap": job.faults.draw(name, tool.name)})
        outcome = await callee.deliver(intent)
        if self.wants("tool_result", tool.name):
            await self.run_result_hooks(
                name, intent, tool.name, unpack(intent.input), outcome, **origin
            )
        return outcome

    async def _check(
        self, name: str, intent: Intent, tool: ToolSpec, callee: Callee, needs_ruling: bool
    ) -> Outcome:
        """Record the validated arguments, the approval policy's ruling and the question to ask."""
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
            if needs_ruling and tool.assessed:
                preview = await callee.preview(arguments)
                judged, given = approval.apply_assessment(tool, arguments, preview)
            if needs_ruling:
                facts = job.approval, judged, given, job.workspace, job.allowed
                ruling = await on_supervisor_machine(approval.decide, *facts)
            if ruling == "ask":
                preview = await callee.preview(arguments) if tool.has_preview else preview
                question = await on_supervisor_machine(
                    approval.describe, judged, given, job.workspace, preview
                )
            return Outcome(value=pack([arguments, ruling, question]))

        about = {"input": intent.input, "place": intent.place, "digest": intent.digest}
        note = self._recorder.intent(f"{name} check", "note", tool.name, **about)
        return await self._recorder.note(note, check)

    async def run_call_hooks(
        self, name: str, intent: Intent, tool: str, arguments: Mapping[str, Any], **origin: str
    ) -> Outcome | None:
        """Run the `tool_call` hooks. If they refuse, record and return that outcome."""
        event = {"tool_name": tool, "tool_input": arguments, "payload": origin}
        verdict = await self.fire(name, "tool_call", intent, **event)
        if not verdict.refused:
            return None
        details = {"hook": verdict.hook, "broken": verdict.broken}
        return await self._recorder.record(
            intent, failure("refused", verdict.reason, details=details)
        )

    async def run_result_hooks(
        self,
        name: str,
        intent: Intent,
        tool: str,
        arguments: Mapping[str, Any],
        outcome: Outcome,
        **origin: str,
    ) -> None:
        """Run the `tool_result` hooks on the outcome of a call."""
        result = text_of_call(intent, outcome)
        payload = {"status": outcome.status, "result": result, "error": outcome.error}
        if metadata := outcome.details.get("metadata"):
            payload["metadata"] = metadata
        event = {"tool_name": tool, "tool_input": arguments, "payload": payload | origin}
        await self.fire(name, "tool_result", intent, **event)

    async def _seek_approval(
        self,
        name: str,
        tool: ToolSpec,
        ruling: str,
        text: str,
        check: Callable[[str], Awaitable[Outcome]],
    ) -> str:
        """Return the reason why the call may not run, or an empty string if it may.

        An answer can come days after its question, so a call that names files is checked again
        after it is approved.
        """
        if tool.permission == "deny":
            return f'{tool.name} may not be called: it is declared with permission="deny".'
        if ruling == "refuse":
            return f"{tool.name} is not allowed under the approval policy {self._job.approval}."
        if ruling == "allow":
            return ""
        for _ in range(_MAX_APPROVAL_ROUNDS):
            question = Question(text=text, json_schema={"type": "boolean"}, approves=tool.name)
            answer = unpack((await self.ask(f"{name} approval", question)).value)
            if answer not in (True, approval.ALWAYS):
                return f"The user did not allow this call of {tool.name}."
            if answer == approval.ALWAYS or not (tool.paths or tool.assessed):
                return ""
            if (checked := await check(name := f"{name} again")).status != "done":
                return checked.error
            approved, (_, ruling, text) = text, unpack(checked.value)
            if ruling == "allow":
                return ""
            if approval.approved_lines(text) == approval.approved_lines(approved):
                return ""
        return f"The files of this call of {tool.name} changed each time that it was approved."

    async def ask(self, name: str, question: Question, **more: Any) -> Outcome:
        """Ask the user a question, and return the recorded outcome."""
        target = "approval" if question.approves else "question"
        intent = self._recorder.intent(
            name, "question", target, input=pack(question), repeatable=True, **more
        )
        return await self._recorder.submit(intent)

    async def fire(
        self, name: str, event: str, call: Intent | None = None, **fields: Any
    ) -> Verdict:
        """Run the hooks of an event as a recorded step. `take_context` returns what they add."""
        if not self.wants(event, fields.get("tool_name", "")):
            return _NO_VERDICT
        recorder = self._recorder

        async def run(watched: bool) -> Outcome:
            hook_event = HookEvent(
                event=event, session_id=self._job.scope, turn_id=recorder.task, **fields
            )
            verdict = await self._hooks.fire(hook_event)
            return Outcome(value=pack(verdict), text="\n\n".join(verdict.context))

        intent = recorder.intent(
            f"{name} {event}",
            "hooks",
            event,
            place=call.place if call else name,
            part="user" if (call.part if call else name != EPILOGUE) else "",
            read_only=True,
            repeatable=True,
        )
        outcome = await recorder.step(intent, run)
        if outcome.status != "done":
            return Verdict(refused=True, broken=True, reason=outcome.error)
        if intent.part and outcome.text:
            self._context.append(outcome.text)
        return decode(Verdict, outcome.value)
