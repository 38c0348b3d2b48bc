"""The tool that reads a skill's instructions and its other files."""

import itertools
from pathlib import Path

import trio

from callboard.sdk import Context, local_path, tool

MAX_BYTES = 2 << 20
MAX_LISTED = 100


@tool(read_only=True, loop="trio")
async def load_skill(ctx: Context, name: str, file: str = "") -> str:
    """Read a skill's instructions, or one of its files."""
    skills = {skill.name: skill for skill in ctx.resolution.skills}
    if name not in skills:
        raise LookupError(f"There is no skill {name!r}. Skills: {', '.join(skills) or 'none'}.")
    text = await trio.to_thread.run_sync(_read, Path(skills[name].folder), file)
    for variable, folder in () if file else skills[name].places.items():
        text = text.replace(f"${{{variable}}}", folder)
    return text


def _read(original: Path, file: str) -> str:
    # The model is shown the original path, because other tools run on the machine that has it.
    folder = Path(local_path(str(original)))
    if not file:
        text = (folder / "SKILL.md").read_text(encoding="utf-8-sig")
        files = (path for path in sorted(folder.rglob("*")) if _is_file_within(path, folder))
        names = (str(path.relative_to(folder)) for path in files if path != folder / "SKILL.md")
        listed = ", ".join(itertools.islice(names, MAX_LISTED))
        return f"{text}\n\nFiles of this skill, in {original}: {listed}" if listed else text
    path = folder / file
    if not _is_file_within(path, folder):
        raise LookupError(f"The skill has no file {file!r}. Leave out `file` to list its files.")
    if path.stat().st_size > MAX_BYTES:
        raise ValueError(f"{file} is over the limit of {MAX_BYTES >> 20} MiB.")
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise ValueError(f"{file} is not text. It is at {original / file}.") from None


def _is_file_within(path: Path, folder: Path) -> bool:
    return path.is_file() and path.resolve().is_relative_to(folder.resolve())
