from callboard.sdk import memory_file
from tests.builtin.support import call


async def test_a_damaged_file_is_named_and_left_alone(runtime, workspace, script):
    (file := memory_file(workspace)).write_text("not a database " * 100)
    model = script(call("memory", action="set", key="k", value="v"))
    result = await runtime.run("go", model=model, cwd=workspace)
    assert f"{file} cannot be used" in result.answer and "Restore it" in result.answer
    assert file.read_text() == "not a database " * 100
