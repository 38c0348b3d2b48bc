"""Two subagents that can only read the workspace."""

from callboard.sdk import Subagent

_TOOLS = ("fs_read_file", "fs_list_directory", "fs_search_text", "fs_glob")

codebase_investigator = Subagent(
    "codebase_investigator",
    description="Finds out how the code in the workspace works. It changes nothing.",
    prompt="You investigate a codebase to answer one question. Search first, then read what the "
    "search points to, and follow calls to where they lead. Report what you found, with the file "
    "and line for each claim, and say what you could not establish.",
    plugins=("workspace",),
    tools=_TOOLS,
    effects="read",
    max_iters=40,
)

code_reviewer = Subagent(
    "code_reviewer",
    description="Reviews the files that you name for faults. It changes nothing.",
    prompt="You review code. Read the files in question, and their callers and tests. Look for "
    "wrong results, unhandled failures, security holes and missing tests. Report the gravest "
    "first, each with its file and line, how it comes about, and a fix. If you find none, say so.",
    plugins=("workspace",),
    tools=_TOOLS,
    effects="read",
    max_iters=40,
)
