"""State and configuration on this machine: the home, `config.toml`, and safe use of files."""
