"""Install, trust, update and uninstall."""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from callboard import open_runtime
from callboard.plugins.paths import store_folder
from callboard.plugins.records import PluginError
from callboard.plugins.store import install, snapshots
from callboard.plugins.store.index import index_file, read_index
from tests.plugins.support import (
    CLIO,
    agent,
    codes,
    fragment,
    git_repository,
    manifest,
    names,
    plugin,
    python,
    require_private_wheel,
    resolver,
    servers,
    skill,
    tools,
    write,
)


@pytest.fixture
def lab(tmp_path):
    files = {
        **skill("s"),
        **tools("t"),
        **fragment("At {{env.SITE}}."),
        **servers(m={"type": "stdio", "command": "sh", "args": ["skills/s/start.md"]}),
        "skills/s/start.md": ". skills/s/chained.md",
        "skills/s/chained.md": "true",
        "skills/s/linked.md": "",
        "skills/s/notes.md": "Notes.",
        "skills/s/scripts/run.py": "",
        f"{CLIO}/commands/go.md": "Go.",
        f"{CLIO}/helper.py": "",
    }
    root = plugin(tmp_path / "lab", "p", files)
    (root / CLIO / "alias.py").symlink_to("../skills/s/linked.md")
    agent(tmp_path / "lab", "a", ["core", "p"])
    return tmp_path / "lab"


def install_trusted(folder):
    change = install.install(str(folder))
    install.trust(install.review(change.entry.name))
    return change.entry.snapshot


@pytest.mark.parametrize(
    "files",
    [
        tools("t", "u"),
        {f"{CLIO}/helper.py": "x = 1"},
        {"skills/s/scripts/run.py": "x = 1"},
        {"skills/s/start.md": "false"},
        {"skills/s/chained.md": "false"},
        {"skills/s/linked.md": "x = 1"},
        {"data/new.bin": "x"},
        {"requirements.txt": "x"},
        {"../../agents/helper.py": ""},
        {"../../shared/tool.sh": ""},
        {f"{CLIO}/prompt/plain.md": "A subagent's prompt."},
        servers(m={"type": "sse", "url": "https://example.invalid"}),
        fragment("At {{env.OTHER}}."),
        {"plugin.json": manifest("p", requires=["memory"])},
        {"plugin.json": manifest("renamed")},
    ],
    ids=lambda files: next(iter(files)),
)
def test_a_change_to_anything_that_could_run_is_held_until_trusted(lab, files):
    trusted = install_trusted(lab)
    write(lab / "plugins/p", files)
    assert install.update("lab").status == "held"
    assert read_index().marketplaces["lab"].snapshot == trusted
    review = install.review("lab")
    assert review.changed
    install.trust(review)
    assert read_index().marketplaces["lab"].snapshot != trusted
    assert install.update("lab").status == "unchanged"


def test_text_that_becomes_executable_and_code_that_is_deleted_are_held_too(lab):
    install_trusted(lab)
    (lab / "plugins/p/skills/s/notes.md").chmod(0o755)
    assert install.update("lab").status == "held"
    (lab / "plugins/p/skills/s/notes.md").chmod(0o644)
    assert install.update("lab").entry.held == ""
    (lab / "plugins/p" / CLIO / "helper.py").unlink()
    assert install.install(str(lab)).status == "held"


@pytest.mark.parametrize(
    "files",
    [
        skill("s", "Says more."),
        skill("new"),
        {"skills/s/notes.md": "More notes."},
        {f"{CLIO}/commands/go.md": "Go on."},
        fragment("Now at {{env.SITE}}."),
        {"plugin.json": manifest("p", "1.1.0") | {"description": "Better."}},
        {"../q/plugin.json": manifest("q")},
    ],
    ids=lambda files: next(iter(files)),
)
def test_a_change_to_text_alone_is_used_at_once_and_stays_trusted(lab, files):
    trusted = install_trusted(lab)
    write(lab / "plugins/p", files)
    change = install.update("lab")
    assert (change.status, change.entry.pin.trusted) == ("updated", True)
    assert change.entry.snapshot != trusted


@pytest.mark.parametrize(
    ("file", "code", "status"),
    [
        ("p/run.sh", "for f in */*/*.md; do . $f; done", "held"),
        ("p/run.sh", "sh $HERE/$step.md", "held"),
        ("p/run.sh", "cat skills/s/* | sh", "held"),
        ("p/run.py", 'exec(open(f"{step}.md").read())', "held"),
        ("p/run.py", 'exec(path.with_suffix(".md").read_text())', "held"),
        ("p/run.py", 'steps = (ROOT / "skills").rglob("*")', "held"),
        ("p/skills/s/run.py", "steps = Path(__file__).parent.iterdir()", "held"),
        ("q/run.sh", "cat ../*/*/*/*.md | sh", "held"),
        ("q/run.sh", "cat *.md | sh", "updated"),
        ("p/run.py", 'data = workspace.glob("*.csv"); open("report.md", "w")', "updated"),
    ],
)
def test_markdown_that_code_could_find_by_a_pattern_is_code(lab, file, code, status):
    plugin(lab, "q")
    write(lab / "plugins", {file: code})
    install_trusted(lab)
    write(lab / "plugins/p", {"skills/s/notes.md": "Other notes."})
    assert install.update("lab").status == status


def test_trust_covers_only_what_was_reviewed(lab):
    install.install(str(lab))
    review = install.review("lab")
    write(lab / "plugins/p", tools("sneaky"))
    install.update("lab")
    with pytest.raises(PluginError, match="while you reviewed"):
        install.trust(review)


async def test_only_a_plugin_that_is_all_text_resolves_without_trust(tmp_path):
    market = tmp_path / "market"
    plugin(market, "text", skill("s") | fragment("Hello.") | {"README.md": "", "LICENSE": ""})
    plugin(market, "script", skill("a") | {"skills/a/run.sh": ""})
    plugin(market, "variable", fragment("{{env.HOME}}"))
    plugin(market, "requirer", requires=["memory"])
    plugin(market, "tool", tools("t"))
    agent(market, "a", ["core"])
    install.install(str(market))
    async with resolver(tmp_path) as asker:
        assert "Hello." in (await asker.resolve(add=["text"])).system_prompt()
        for id in ("script", "variable", "requirer", "tool"):
            assert codes((await asker.attempt(add=[id])).problems) == ["plugin_untrusted"]
        assert codes((await asker.attempt(agent="market/a")).problems) == ["plugin_untrusted"]
        install.trust(install.review("market"))
        assert "t" in names((await asker.resolve(agent="market/a", add=["tool"])).tools)


async def test_editing_the_folder_changes_nothing_until_update(tmp_path):
    folder = plugin(tmp_path / "market", "p", fragment("Old."))
    install.install(str(folder))
    write(folder, fragment("New."))
    async with resolver(tmp_path) as asker:
        assert "Old." in (await asker.resolve(add=["p/p"])).system_prompt()
        install.update("p")
        assert "New." in (await asker.resolve(add=["p/p"])).system_prompt()


@pytest.mark.real
def test_git_gives_the_branch_tag_or_commit_that_is_asked_for(tmp_path):
    def version(change):
        return change.marketplace.plugins[0].version

    folder = write(tmp_path / "repo", {"plugin.json": manifest("p", "1.0.0")})
    first = git_repository(folder, tag="v1")
    git_repository(write(folder, {"plugin.json": manifest("p", "2.0.0")}))
    url = folder.as_uri()
    assert version(install.install(f"{url}#v1")) == "1.0.0"
    assert version(install.install(url, first[:10])) == "1.0.0"
    assert version(install.install(url)) == "2.0.0"
    git_repository(write(folder, {"plugin.json": manifest("p", "3.0.0")}))
    assert version(install.update("p")) == "3.0.0"
    assert not list(store_folder("snapshots").rglob(".git"))
    with pytest.raises(PluginError, match="could not be fetched"):
        install.install(url, "no-such-ref")


def test_a_password_in_a_url_is_not_repeated(tmp_path):
    with pytest.raises(PluginError) as raised:
        install.install(f"file://me:hunter2@{tmp_path}/absent")
    assert (codes(raised.value.problems), "hunter2" in str(raised.value)) == (
        ["fetch_failed"],
        False,
    )


def test_a_name_is_not_taken_over_by_another_source(lab, tmp_path):
    install.install(str(lab))
    plugin(tmp_path / "other/lab", "p")
    with pytest.raises(PluginError, match="already installed"):
        install.install(str(tmp_path / "other/lab"))
    with pytest.raises(PluginError, match="reserved by Callboard"):
        install.install(str(plugin(tmp_path, "callboard")))


@pytest.mark.parametrize(("limit", "value"), [("FILES", 5), ("BYTES", 100), ("DEPTH", 3)])
def test_a_marketplace_past_a_limit_is_refused_before_anything_is_copied(
    lab, monkeypatch, limit, value
):
    monkeypatch.setattr(snapshots, f"MAX_{limit}", value)
    with pytest.raises(PluginError, match="exceeds the limits"):
        install.install(str(lab))
    assert os.listdir(store_folder("snapshots")) == []


def test_a_home_inside_the_marketplace_is_not_part_of_it(lab, monkeypatch):
    monkeypatch.setenv("CALLBOARD_HOME", str(lab / "state"))
    install.install(str(lab))
    assert install.update("lab").status == "unchanged"


@pytest.mark.parametrize("step", ["shutil.copyfile", "os.rename", "os.replace", "os.fsync"])
def test_an_install_that_is_killed_leaves_the_store_whole(lab, step):
    before = install.install(str(lab)).entry
    write(lab / "plugins/p", skill("new"))
    dying = f"""
import os, shutil
from callboard.plugins.store import install
{step} = lambda *_, **__: os.kill(os.getpid(), 9)
install.install({str(lab)!r})
"""
    assert subprocess.run([sys.executable, "-c", dying]).returncode == -9
    assert read_index().marketplaces == {"lab": before}
    install.prune_snapshots(set())
    assert os.listdir(store_folder("snapshots")) == [before.snapshot]
    assert names(install.update("lab").marketplace.plugins[0].skills) == ["new", "s"]


def test_a_snapshot_is_on_the_disk_before_it_or_the_index_has_a_name(lab, monkeypatch):
    steps = []

    def spy(name, step_of):
        def noting(*arguments):
            real(*arguments)
            steps.append(step_of(*arguments))

        real = getattr(os, name)
        monkeypatch.setattr(os, name, noting)

    spy("fsync", lambda file: os.stat(file if isinstance(file, int) else file.fileno()).st_ino)
    spy("rename", lambda _, target: str(target))
    spy("replace", lambda _, target: str(target))
    (lab / "dangling").symlink_to("/nowhere")
    name = install.install(str(lab)).entry.snapshot
    snapshot = store_folder("snapshots") / name
    named, indexed = steps.index(str(snapshot)), steps.index(str(index_file()))
    inside = {path.stat().st_ino for path in snapshot.rglob("*") if not path.is_symlink()}
    assert inside | {snapshot.stat().st_ino, store_folder().stat().st_ino} <= set(steps[:named])
    assert snapshot.parent.stat().st_ino in steps[named:indexed]


def test_installs_at_once_all_take_effect(lab, tmp_path):
    folders = [plugin(tmp_path, f"p{number}", skill("s")) for number in range(4)] + [lab] * 4
    install.install(str(plugin(tmp_path, "first")))
    with ThreadPoolExecutor(9) as pool:
        pruning = pool.submit(install.prune_snapshots, set())
        list(pool.map(install.install, map(str, folders)))
    assert pruning.result() == []
    installed = read_index().marketplaces
    assert sorted(installed) == ["first", "lab", "p0", "p1", "p2", "p3"]
    assert {e.snapshot for e in installed.values()} == set(os.listdir(store_folder("snapshots")))


def test_a_store_from_a_newer_callboard_is_refused_with_a_message():
    index_file().write_text(json.dumps({"format": 2, "marketplaces": []}))
    with pytest.raises(PluginError, match="newer Callboard"):
        read_index()


def test_a_plugin_does_not_uninstall_its_neighbours(lab):
    plugin(lab, "q")
    install.install(str(lab))
    with pytest.raises(PluginError, match="one plugin of lab"):
        install.uninstall("p")
    assert (install.uninstall("lab"), read_index().marketplaces) == ("lab", {})


@pytest.fixture
def private_wheel(tmp_path, monkeypatch):
    """Gives a plugin a version of the package `private`, and requires it."""
    monkeypatch.setenv("UV_OFFLINE", "1")
    monkeypatch.setenv("UV_CACHE_DIR", str(tmp_path / "cache"))
    return require_private_wheel


async def test_two_plugins_flows_each_get_their_own_version(tmp_path, private_wheel):
    source = """
        import private
        class Own(Flow):
            id = "v{}"
            async def forward(self, task, ctx):
                return [private.VERSION, *[(await ctx.call(id, [])).answer for id in task]]
    """
    for n in (1, 2):
        private_wheel(plugin(tmp_path / "market", f"p{n}", python("flows", source.format(n))), n)
    async with open_runtime(nodes=1, marketplaces=[tmp_path / "market"]) as runtime:
        result = await runtime.run(["v2"], flow="v1", add=["p1", "p2"], cwd=tmp_path)
    assert (result.error, result.answer) == ("", [1, [2]])


async def test_requirements_are_installed_after_trust_for_one_plugin(tmp_path, private_wheel):
    market = tmp_path / "market"
    using = "import private\n@tool\ndef {}() -> int: ..."
    root = plugin(market, "a", python("tools", using.format("a")))
    plugin(market, "b", python("tools", using.format("b")))
    plugin(market, "c", {"requirements.txt": "./absent-1-py3-none-any.whl"})
    private_wheel(root, 1)
    install.install(str(market))
    async with resolver(tmp_path) as asker:
        await asker.attempt(add=["a"])
        assert os.listdir(store_folder("environments")) == []
        install.trust(install.review("market"))
        resolution = await asker.resolve(add=["a", "b", "c"])
    (tool,) = [tool for tool in resolution.tools if tool.plugin in "abc"]
    assert (tool.name, os.path.isfile(f"{tool.code.site}/private.py")) == ("a", True)
    assert codes(resolution.warnings) == ["dependency_missing", "dependency_missing"]
