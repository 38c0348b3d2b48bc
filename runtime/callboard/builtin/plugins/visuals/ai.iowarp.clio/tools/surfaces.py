"""Tools that show A2UI surfaces.

`a2ui` is slow to import, so it is imported on first use, in a thread. It is always imported through
`changes`, because threads that enter its import cycles at different modules could deadlock.
"""

from collections.abc import Sequence
from importlib.util import find_spec
from typing import Any

import trio

from callboard.sdk import Context, tool


@tool(read_only=True)
async def create_a2ui_surface(
    ctx: Context,
    surface_id: str,
    components: list[dict[str, Any]],
    data_model: dict[str, Any] | None = None,
    catalog_id: str = "",
) -> str:
    """Show the user an A2UI 0.9 surface. It replaces any that has the same id.

    Args:
        components: A flat list of {"id", "component", ...properties}, one with the id "root".
            Column, Row: children (ids). Card: child (an id). Text: text. Button: child, action
            {"event": {"name"}}. TextField, CheckBox: label, value. ChoicePicker: options
            [{"label", "value"}], value (a list). Table: columns, rows (records). Chart: series
            (records), xKey, yKeys, variant (line, bar, scatter). A value may be {"path": "/key"}
            in the data model; an input's should be.
        catalog_id: A catalog whose components you use beside the standard ones.
    """

    def change(old: Any) -> Any:
        _require_a2ui()
        from ..changes import create

        return create(ctx.resolution.catalogs, catalog_id, components, data_model or {})

    return _result_text(surface_id, await ctx.surfaces.revise(_checked_id(surface_id), change))


@tool(read_only=True)
async def update_a2ui_surface(
    ctx: Context,
    surface_id: str,
    components: Sequence[dict[str, Any]] = (),
    data: dict[str, Any] | None = None,
) -> str:
    """Change a surface that you have created. All else stays, with what the user has filled in.

    Args:
        components: Each is added, or replaces the one with its id.
        data: New values by their path in the data model, as {"/rows/0/n": 3}. null removes one.
    """

    def change(old: Any) -> Any:
        _require_a2ui()
        from ..changes import update

        return update(
            ctx.resolution.catalogs, _require_surface(surface_id, old), components, data or {}
        )

    return _result_text(surface_id, await ctx.surfaces.revise(_checked_id(surface_id), change))


@tool(read_only=True)
async def delete_a2ui_surface(ctx: Context, surface_id: str) -> str:
    """Take a surface away."""

    def change(old: Any) -> None:
        _require_surface(surface_id, old)

    await ctx.surfaces.revise(_checked_id(surface_id), change)
    return f"The surface {surface_id} is gone."


@tool(read_only=True)
async def wait_a2ui_action(ctx: Context, surface_id: str) -> str:
    """Wait until the user clicks a button of a surface that is shown, or answers in words."""
    schema = {"type": "string", "x-surface": _checked_id(surface_id)}
    answer: str = await ctx.ask(f"Use the surface {surface_id}, or answer in words.", schema)
    return answer


@tool(read_only=True, loop="trio")
async def describe_a2ui_components(
    ctx: Context, names: Sequence[str], catalog_id: str = ""
) -> dict[str, Any]:
    """Get the JSON schemas of components, or of functions such as formatString."""

    def read_schemas() -> dict[str, Any]:
        _require_a2ui()
        from ..changes import describe

        return describe(ctx.resolution.catalogs, catalog_id, names)

    return await trio.to_thread.run_sync(read_schemas)


def _require_a2ui() -> None:
    if find_spec("a2ui") is None or find_spec("a2ui.core") is None:
        raise ValueError("Surfaces need a2ui-core. Run: pip install 'a2ui-core>=0.4,<0.5'")


def _checked_id(id: str) -> str:
    if not 0 < len(id) <= 100:
        raise ValueError("A surface's id has from 1 to 100 characters.")
    return id


def _require_surface(id: str, surface: Any) -> Any:
    if surface is None:
        raise ValueError(f"You have no surface {id!r}. Make it with create_a2ui_surface.")
    return surface


def _result_text(id: str, surface: dict[str, Any]) -> str:
    return " ".join([f"The surface {id} is shown.", *surface["warnings"]])
