from callboard.experiments.arms import _identity


def test_new_weights_at_the_same_path_are_another_model(tmp_path):
    (file := tmp_path / "tuned.gguf").write_bytes(b"GGUF first")
    first = _identity(f"local:{file}")
    assert _identity(f"local:{file}") == first
    file.write_bytes(b"GGUF later")
    assert _identity(f"local:{file}") != first
    assert _identity("local:owner/repo") == "local:owner/repo"
