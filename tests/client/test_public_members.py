"""The main classes have exactly the public members that the reference lists."""

import re

import pytest

from tests.flows.lab import shared
from tests.manual import read


def documented(name):
    cells = re.findall(rf"^\| `{name}` \| (`.*?`) \| .* \|$", read("docs/reference.md"), re.M)
    return sorted(re.findall(r"`(\w+)`", "".join(cells)))


@shared
@pytest.mark.parametrize("name", ["Runtime", "Task", "Conversation", "Result"])
async def test_the_public_members_are_the_documented_ones(lab, name):
    conversation = await lab.runtime.open_conversation(**lab.options)
    task = await conversation.start("go")
    instances = (lab.runtime, task, conversation, await task.wait())
    [instance] = [each for each in instances if type(each).__name__ == name]
    assert [member for member in dir(instance) if not member.startswith("_")] == documented(name)
