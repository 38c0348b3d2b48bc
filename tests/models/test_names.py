"""Naming a model, and what config.toml says about it."""

import subprocess
import sys
from pathlib import Path

import pytest

from callboard_actors.models.config import Capabilities, ModelConfigError
from callboard_actors.models.names import capabilities, choose_model
from tests.manual import blocks


@pytest.mark.parametrize("name", ["", "gpt-4", "openai:", "nowhere:m", "script:"])
def test_the_ways_to_name_a_model_are_listed(name):
    with pytest.raises(ModelConfigError, match=r"(?s)--model.*openai:NAME.*local.*script:FILE"):
        choose_model(name)


def test_the_documented_configuration(home, monkeypatch):
    text = blocks("docs/models.md", "toml")[0]
    (home / "config.toml").write_text(text, encoding="utf-8-sig", newline="\r\n")
    with pytest.raises(ModelConfigError, match="Set LAB_KEY"):
        choose_model()
    monkeypatch.setenv("LAB_KEY", "k")
    assert choose_model() == "lab:qwen3-32b"
    monkeypatch.setenv("CALLBOARD_MODEL", "lab:b")
    assert (choose_model(), choose_model("lab:c")) == ("lab:b", "lab:c")
    assert capabilities("lab:b") == Capabilities(tool_calling=True, context_tokens=32768)
    assert capabilities("lab:gemma-3-27b") == Capabilities(
        tool_calling=True, vision=True, context_tokens=131072
    )
    assert capabilities("openai:x") == capabilities("script:x") == Capabilities()


def test_only_openai_itself_needs_a_key(monkeypatch):
    with pytest.raises(ModelConfigError, match="Set OPENAI_API_KEY, or OPENAI_BASE_URL"):
        choose_model("openai:m")
    monkeypatch.setenv("OPENAI_BASE_URL", "localhost:8000")
    with pytest.raises(ModelConfigError, match=r"OPENAI_BASE_URL.*whole URL"):
        choose_model("openai:m")
    monkeypatch.setenv("OPENAI_BASE_URL", "http://localhost:8000/v1")
    assert choose_model("openai:m") == "openai:m"


def test_files_are_checked_and_made_absolute(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("s.json").write_text('["hi"]')
    Path("m.gguf").write_bytes(b"GGUF")
    assert choose_model("script:s.json") == f"script:{tmp_path}/s.json"
    assert choose_model("local:m.gguf") == f"local:{tmp_path}/m.gguf"
    assert choose_model("local:org/name-GGUF:Q8_0") == "local:org/name-GGUF:Q8_0"
    for name, cause in [
        ("script:none.json", "No such file"),
        ("local:s.json", "not a GGUF file"),
        ("local:models/none.gguf", "no file"),
    ]:
        with pytest.raises(ModelConfigError, match=cause):
            choose_model(name)


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "xllamacpp", None)
    with pytest.raises(ModelConfigError, match="pip install xllamacpp"):
        choose_model("local")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[model", "as TOML"),
        ("[endpoints.lab]", "needs a base_url"),
        ("[endpoints.local]\nbase_url = 'http://h'", "another name"),
        ("[endpoints.openai]\nmax_concurrency = 0", "max_concurrency"),
        ("[endpoints.openai]\napi_key = 'sk-secret'", "endpoints.openai.api_key"),
        ("[endpoints.openai]\napi_key_env = 'sk-secret'", "not the key itself"),
        ("[endpoints.openai]\nbase_url = 'http://me:sk-secret@h'", "not in the URL"),
    ],
)
def test_a_wrong_configuration_is_named_without_its_values(home, text, cause):
    (home / "config.toml").write_text(text)
    with pytest.raises(ModelConfigError, match=cause) as refusal:
        choose_model("openai:m")
    assert str(home) in str(refusal.value) and "sk-secret" not in str(refusal.value)


def test_choosing_a_model_imports_nothing_heavy():
    code = (
        "import sys, callboard_actors.models.registry, callboard_actors.models.names as names;"
        "names.choose_model('local');"
        "print(*{'httpx', 'httptools', 'yaml', 'numpy', 'xllamacpp'} & sys.modules.keys())"
    )
    assert subprocess.check_output([sys.executable, "-c", code]).strip() == b""
