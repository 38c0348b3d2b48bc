#!/bin/sh
# Installs the third-party MCP servers that the real tests run, into .tools/servers.
# Needs npm, and the uv that `make` puts in .tools/bin.
set -eu
cd "$(dirname "$0")/../.."
target=.tools/servers
if cmp -s tests/mcp/install.sh "$target/installed"; then exit 0; fi

.tools/bin/uv venv --quiet --clear --python .venv/bin/python "$target/git"
.tools/bin/uv pip install --quiet --python "$target/git" mcp-server-git==2026.10.19
npm install --prefix "$target" --save-exact --ignore-scripts --no-audit --no-fund --loglevel=error \
    @modelcontextprotocol/server-filesystem@2026.8.31 \
    @modelcontextprotocol/server-everything@2026.8.31
cp tests/mcp/install.sh "$target/installed"
