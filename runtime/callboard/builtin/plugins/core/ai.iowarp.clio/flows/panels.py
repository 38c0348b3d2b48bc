"""Flows in which several agents work on one task."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Annotated, Any

from pydantic import Field

from callboard.sdk import CallResult, Context, Flow, FlowStall, text_of

Members = Annotated[int, Field(ge=1, le=200)] | Annotated[list[str], Field(min_length=1)]
"""The number of copies of this agent, or the ids of subagents, flows and agents."""


class _Panel(Flow):
    relays = True
    models: list[str] = []
    """Given to the members in turn."""

    async def poll(
        self,
        ctx: Context,
        members: int | list[str],
        prompts: Sequence[Any],
        perspectives: Sequence[str] = (),
    ) -> list[CallResult]:
        """Call every member concurrently, and return their results in order.

        Prompts, perspectives and models are assigned to the members round-robin.
        """
        targets = ["self"] * members if isinstance(members, int) else members
        for target in set(targets):
            ctx.check(target)
        return await ctx.gather(
            ctx.call(
                target,
                prompts[index % len(prompts)],
                model=_nth(self.models, index),
                instructions=_nth(perspectives, index),
                label=f"member {index + 1}",
            )
            for index, target in enumerate(targets)
        )


class Council(_Panel):
    id = "council"
    description = "Get independent answers from several members, then one synthesis of them."
    members: Members | None = None
    """By default, one for each perspective or model, or else three."""
    perspectives: list[str] = []
    synthesizer: str = "self"

    async def forward(self, task: Any, ctx: Context) -> Any:
        members = self.members or max(len(self.perspectives), len(self.models)) or 3
        ctx.check(self.synthesizer)
        answers = await self.poll(ctx, members, [task], self.perspectives)
        prompt = _review_prompt(
            task, answers, "Write the one best answer, drawing on all of these."
        )
        synthesis = await ctx.call(self.synthesizer, prompt, label="synthesis")
        return {"answer": synthesis.answer, "answers": [each.answer for each in answers]}


class Arena(_Panel):
    id = "arena"
    description = "Have several contestants answer, and a judge pick the winner."
    contestants: Members | None = None
    """By default, one for each model, or else three."""
    judge: str = "self"

    async def forward(self, task: Any, ctx: Context) -> Any:
        ctx.check(self.judge)
        answers = await self.poll(ctx, self.contestants or len(self.models) or 3, [task])
        prompt = _review_prompt(task, answers, _VOTE_REQUEST)
        for _ in range(2):
            verdict = await ctx.call(self.judge, prompt, label="judge")
            if (winner := _chosen_index(verdict, answers)) is not None:
                texts = [each.answer for each in answers]
                return {"answer": texts[winner], "winner": winner, "answers": texts}
        raise FlowStall("no_verdict", "the judge named no answer", observed=verdict.answer)


class Debate(_Panel):
    id = "debate"
    description = "Have members answer in rounds, reading each other's last answers, then vote."
    members: Members | None = None
    """By default, one for each perspective or model, or else three."""
    perspectives: list[str] = []
    rounds: Annotated[int, Field(ge=1, le=100)] = 2

    async def forward(self, task: Any, ctx: Context) -> Any:
        members = self.members or max(len(self.perspectives), len(self.models)) or 3
        answers = await self.poll(ctx, members, [task], self.perspectives)
        for _ in range(self.rounds - 1):
            prompts = [
                _review_prompt(
                    task, answers, f"Yours was answer {own}. Weigh the others, and answer again."
                )
                for own in range(1, len(answers) + 1)
            ]
            answers = await self.poll(ctx, members, prompts, self.perspectives)
        ballots = await self.poll(
            ctx, members, [_review_prompt(task, answers, _VOTE_REQUEST)], self.perspectives
        )
        texts = [each.response_text for each in answers]
        votes = [_chosen_index(ballot, answers) for ballot in ballots]
        # Equal answers share their votes. A ballot that names no answer counts for the voter's own.
        tally = Counter(texts[own if vote is None else vote] for own, vote in enumerate(votes))
        return {"answer": tally.most_common(1)[0][0], "answers": texts, "votes": votes}


_VOTE_REQUEST = "Which answer is best? Reply with its number alone."


def _nth(values: Sequence[str], index: int) -> str:
    """Return the item at `index`, wrapping around at the end, or "" if there are no items."""
    return values[index % len(values)] if values else ""


def _review_prompt(task: Any, answers: Sequence[CallResult], request: str) -> str:
    """Return a prompt that shows the task, the numbered answers, and then `request`."""
    listed = (f"Answer {number}:\n{answer}" for number, answer in enumerate(answers, 1))
    return "\n\n".join((f"The task:\n{text_of(task)}", *listed, request))


def _chosen_index(ballot: CallResult, answers: Sequence[CallResult]) -> int | None:
    """Return the index of the answer that a ballot names by number or repeats in full."""
    text = ballot.response_text.strip()
    numbers = (int(number) - 1 for number in re.findall(r"\b\d{1,3}\b", text))
    named = (index for index in numbers if 0 <= index < len(answers))
    repeated = (i for i, answer in enumerate(answers) if answer.response_text.strip() == text)
    return next(named, next(repeated, None))
