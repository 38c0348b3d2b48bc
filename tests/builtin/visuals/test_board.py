"""Surfaces in headless Chromium, used as a person would use them."""

import json
import signal

import pytest

from tests.builtin.support import call, serving
from tests.builtin.visuals import support
from tests.builtin.visuals.support import (
    BLANK,
    FORM,
    MARKUP,
    at,
    column,
    create,
    function,
    part,
    update,
)
from tests.server.test_board import button, send_message

pytestmark = pytest.mark.real


@pytest.fixture
def server(serve):
    return serve()


@pytest.fixture
def show(server, visit, expect):
    """Opens a conversation whose agent makes these calls, and repeats any later message."""

    def show(*calls, on_click=("Heard",)):
        server.set_replies(
            rules=[
                {"user": "Show", "replies": [*calls, "Here."]},
                {"user": "action", "replies": on_click},
            ]
        )
        page = visit(server)
        send_message(page, "Show me")
        expect(page.locator("body")).to_contain_text("create_a2ui_surface")
        return page

    return show


def clicks(server):
    [talk] = server.get("/conversations")["conversations"]
    messages = server.get(f"/conversations/{talk['id']}/messages")["messages"]
    return [json.loads(each["content"]) for each in messages[1:] if each["role"] == "user"]


def test_a_form_is_filled_in_reloaded_and_sent(server, serve, show, visit, expect):
    booked = update(data={"/status": "Booked", "/sample": ""})
    page = show(create(FORM, BLANK), on_click=[booked, "Heard"])
    expect(button(page, "Book")).to_be_disabled()
    page.get_by_label("Sample").press_sequentially("S-")
    expect(page.locator(".invalid:visible")).to_have_count(1)
    page.keyboard.type("17")
    expect(page.locator(".invalid:visible")).to_have_count(0)
    page.get_by_label("Day").fill("2026-03-01")
    page.get_by_label("Red", exact=True).check()
    page.get_by_label("Hours").fill("5")
    page.get_by_label("Cooled stage").check()
    expect(page.locator(".surface")).to_contain_text("Draft: 5 h")

    page.reload()
    expect(page.get_by_label("Sample")).to_have_value("S-17")
    button(page, "Book").dblclick()
    expect(page.locator(".user-message").last).to_contain_text("s → book\nsample: S-17")
    for _ in range(2):
        expect(page.locator(".turn").last).to_contain_text("Heard")
        expect(page.locator(".surface")).to_contain_text("Booked: 5 h")
        expect(page.get_by_label("Sample")).to_have_value("")
        page.reload()
    [click] = clicks(server)
    assert click["action"]["context"] == {"sample": "S-17"}
    assert click["values"] == {
        "/sample": "S-17",
        "/day": "2026-03-01",
        "/laser": ["red"],
        "/hours": 5,
        "/cooled": True,
    }

    [talk] = server.get("/conversations")["conversations"]
    server.end(signal.SIGKILL)
    expect(visit(serve(), conversation=talk["id"]).locator(".surface")).to_contain_text("Booked")


def test_a_click_answers_a_task_that_waits(server, visit, expect):
    wait = call("wait_a2ui_action", surface_id="s")
    server.set_replies(create(FORM, BLANK | {"sample": "S-1"}), wait, "{{results}}")
    page = visit(server, task=(task := server.start()))
    expect(page.get_by_role("region", name="Question")).to_be_visible()
    button(page, "Book").click()
    assert json.loads(server.result(task)["answer"])["action"]["name"] == "book"
    expect(page.get_by_role("region", name="Question")).to_have_count(0)
    button(page, "Book").click()
    expect(page.locator(".surface")).to_contain_text("no call is waiting for it")


def test_a_click_made_before_the_agent_waits_is_held_for_it(server, show, expect):
    ask, wait = call("ask_user", question="Ready?"), call("wait_a2ui_action", surface_id="s")
    page = show(create(FORM, BLANK | {"sample": "S-1"}), ask, wait)
    button(page, "Book").click()
    for _ in range(2):
        expect(page.locator(".surface")).to_contain_text("once the agent is ready")
        page.reload()
    page.get_by_label("Answer").fill("Yes")
    button(page, "Answer").click()
    expect(page.locator(".turn")).to_contain_text("Here.")
    assert clicks(server) == []


def test_the_rest_of_the_basic_catalog(server, show, expect):
    page = show(create(support.GALLERY, support.people("a.png")))
    surface = page.locator(".surface")
    for words in ("€1,200.00", "Sunday 1 March 2026", "1,234.6 g", "one flask"):
        expect(surface.get_by_text(words)).to_be_visible()
    page.get_by_role("tab", name="Media").click()
    expect(surface.get_by_text("The bench")).to_be_visible()
    page.keyboard.press("ArrowLeft")
    button(page, "Terms").click()
    expect(page.get_by_role("dialog")).to_contain_text("Leave it clean.")
    page.keyboard.press("Escape")
    page.get_by_label("Filter").fill("we")
    expect(page.get_by_label("Dry")).to_be_hidden()
    page.get_by_label("Wet").check()
    page.get_by_label("Notes").fill("Two\nlines")
    page.get_by_label("PIN").fill("open sesame")
    assert "sesame" not in page.evaluate("JSON.stringify(sessionStorage)")
    button(page, "Remind").last.click()
    expect(page.locator(".turn").last).to_contain_text("Heard")
    [click] = clicks(server)
    expect(page.locator(".user-message").last).to_contain_text("pin: ••••")
    assert click["action"]["context"] == {"name": "Grace"}
    assert click["values"] == {"notes": "Two\nlines", "/pin": "open sesame", "tags": ["wet"]}


def test_tables_charts_and_a_plugins_components(show, expect):
    figures = create(support.FIGURES, {"runs": support.RUNS}, id="f")
    more = update("f", data={"/runs/5": {"day": "2026-03-09", "passed": 30}})
    page = show(figures, more, create(support.OPTICS, catalog_id="optics"))
    expect(page.locator("main")).to_contain_text("2026-03-09")
    chart = page.get_by_role("img", name="A line chart of passed, failed against day")
    expect(chart.locator("title")).to_have_count(11)
    button(page, "passed").click()
    expect(page.locator(".surface td:nth-child(2)")).to_have_text(
        ["9", "12", "18", "21", "24", "30"]
    )
    expect(page.get_by_role("img", name="A line chart of counts against nm")).to_be_visible()
    expect(page.get_by_role("checkbox", name="Macro")).to_be_visible()
    expect(page.locator("[data-component=StandIn]")).to_have_text("Hologramdepth3A cube")


def test_markup_and_addresses_stay_text(show, expect):
    with serving({"/a": (200, {}, [b""])}) as other:
        address = f"{other.url}/a"
        opening = {"functionCall": function("openUrl", url=address)}
        components = column(
            support.text("text", f"{MARKUP} ![a]({address}) [a]({address}) <{address}>"),
            *(part(kind, kind, url=address) for kind in ("Image", "Video", "AudioPlayer")),
            part("icon", "Icon", name={"svgPath": MARKUP}),
            part("table", "Table", title=MARKUP, columns=[MARKUP], rows=[{MARKUP: MARKUP}]),
            part("chart", "Chart", xKey="x", yKeys=[MARKUP], series=[{"x": MARKUP, MARKUP: 1}]),
            part("slow", "TextField", label=MARKUP, value=at("/a"), validationRegexp="^(a+)+$"),
            support.button("open", "Open", action=opening),
        )
        page = show(create(components, id=MARKUP))
        page.get_by_label(MARKUP, exact=True).fill("a" * 60 + "!")
        expect(page.locator(".invalid")).to_be_visible()
        button(page, "Open").click()
        expect(page.locator(".surface")).to_contain_text(f"This points to {address}")
        expect(page.locator(".surface td")).to_have_text(MARKUP)
        expect(page.locator(".surface :is(img, script, a, video, audio)")).to_have_count(0)
    assert (other.requests, page.evaluate("window.ran")) == ([], None)


def test_every_icon_and_function_is_known(server, visit):
    from a2ui.core.basic_catalog.v0_9 import BasicCatalog, IconComponent

    page = visit(server)
    icons = IconComponent.model_json_schema()["properties"]["name"]
    [listed] = [each["enum"] for each in icons.get("anyOf") or icons["oneOf"] if "enum" in each]
    names = (
        "async ([file, name]) => Object.keys((await import(`/board/surfaces/${file}.js`))[name])"
    )
    assert set(page.evaluate(names, ["icons", "ICONS"])) == set(listed)
    assert set(page.evaluate(names, ["functions", "FUNCTIONS"])) == set(BasicCatalog().functions)
