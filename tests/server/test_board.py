"""The board in headless Chromium, used as a person would use it."""

import re
import signal
import threading

import pytest
from anyio.from_thread import start_blocking_portal

from tests.models import endpoint
from tests.support import eventually

pytestmark = pytest.mark.real

MARKUP = '<img src=x onerror="window.hacked=1"><script>window.hacked=1</script>'


def send_message(page, message):
    page.get_by_label("Message").fill(message)
    page.get_by_label("Message").press("Enter")


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def rows(page):
    return page.get_by_role("treeitem")


def status(page):
    return page.locator(".turn-footer [role=status]").last


def test_a_run_is_started_watched_answered_reloaded_and_cancelled(server, visit, expect):
    page = visit(server)
    assert server.token not in page.url
    page.get_by_label("Flow").select_option("scene")
    send_message(page, "Curtain up")
    expect(rows(page)).to_have_text([re.compile(name) for name in ("scene", "stamp", "question")])
    expect(page).to_have_title(re.compile(r"^\(\d+\)"))
    page.get_by_label("Message").fill("Half a thought")
    rows(page).nth(1).click()

    page.reload()
    expect(page.locator(".user-message")).to_have_text("Curtain up")
    expect(page.get_by_label("Message")).to_have_value("Half a thought")
    expect(page.get_by_role("region", name="Call")).to_contain_text("stamped")
    button(page, "Blue").click()
    expect(rows(page)).to_have_count(4)
    expect(rows(page).last.get_by_role("img", name="running")).to_be_visible()

    button(page, "Stop").click()
    expect(status(page)).to_have_text("Stopped")
    button(page, "Resume").click()
    expect(status(page)).to_have_text("Running")
    button(page, "Cancel").click()
    expect(status(page)).to_have_text("Cancelled")
    expect(rows(page).last.get_by_role("img", name="cancelled")).to_be_visible()
    assert server.get("/tasks?last=1")["tasks"][0]["status"] == "cancelled"
    assert (server.folder / "stamps.txt").read_text() == "once\n"


def test_a_conversation_with_an_approval(server, visit, expect):
    stamp = {"text": "May I?", "tool": "stamp", "arguments": {"text": "a"}}
    server.set_replies(stamp, "It is **done**.", "Again: {{user}}")
    page = visit(server)
    send_message(page, "First")
    expect(page.get_by_role("region", name="Approval")).to_contain_text("Allow stamp?")
    assert not (server.folder / "stamps.txt").exists()
    button(page, "Allow").click()
    expect(page.locator(".markdown strong")).to_have_text("done")
    send_message(page, "Second " + "long " * 600 + "end")
    for _ in range(2):
        expect(page.locator(".markdown:visible")).to_contain_text(
            ["May I?", "It is", "Again: Second"]
        )
        expect(page.locator(".user-message").last).to_contain_text("long end")
        page.reload()


@pytest.fixture
def finish(monkeypatch):
    """Serves a model that stops halfway through its reply, until this is called."""
    may_finish = threading.Event()

    async def pieces():
        yield endpoint.delta(content="The first half")
        await eventually(may_finish.is_set, 100)
        yield endpoint.delta("stop", content=", and the second.") + endpoint.DONE

    with start_blocking_portal("trio") as portal:
        serving = endpoint.serve(lambda body: endpoint.Response(pieces()))
        with portal.wrap_async_context_manager(serving) as model:
            monkeypatch.setenv("OPENAI_BASE_URL", model.url)
            yield may_finish.set


def test_a_reply_is_shown_as_it_streams(finish, launch, visit, expect):
    server = launch()
    page = visit(server, task=server.start(model="openai:m"))
    for _ in range(2):
        expect(page.locator(".turn-calls .markdown")).to_have_text("The first half")
        page.reload()
    finish()
    expect(page.locator(".turn-calls .markdown")).to_have_text("The first half, and the second.")


def test_typed_answers_outlive_a_reload(server, visit, expect):
    page = visit(server, task=server.start(flow="booking"))
    page.get_by_label("Answer").fill("Hamlet")
    button(page, "Answer").click()
    page.get_by_label("Name").fill("Ada")
    page.get_by_label("Aisle").check()
    page.reload()
    page.get_by_label("Seats").fill("2")
    button(page, "Answer").click()
    expect(page.locator(".answer")).to_have_text("2 for Ada at Hamlet, aisle True.")


def test_markup_stays_text(server, visit, expect):
    link = "[a](javascript:alert(1)) ![b](http://127.0.0.1:1/b.png)"
    calls = [{"tool": name, "arguments": {"text": MARKUP}} for name in ("echo", "stamp")]
    server.set_replies(
        {"text": f"{MARKUP} {link}", "calls": [*calls, {"tool": MARKUP}]}, "{{results}}"
    )
    page = visit(server)
    send_message(page, MARKUP)
    expect(page.get_by_role("region", name="Approval")).to_contain_text(MARKUP)
    button(page, "Deny").click()
    expect(status(page)).to_have_text("Done")
    expect(page.locator(".markdown:visible")).to_contain_text([f"{MARKUP} {link}", MARKUP])
    rows(page).filter(has_text="echo").first.click()
    expect(page.get_by_role("region", name="Call")).to_contain_text(MARKUP)
    assert page.locator(".split :is(img, script, a)").count() == 0
    page.get_by_role("tab", name="Agent").click()
    expect(page.locator(".agent")).to_contain_text("<script>window.hacked=1</script> in a prompt.")
    expect(page.locator(".agent")).to_contain_text('onerror="window.hacked=1"> in a description.')
    assert page.locator(".split :is(img, script, a)").count() == 0
    assert page.evaluate("window.hacked") is None


def show_reply(server, visit, expect, text):
    server.set_replies(text)
    page = visit(server, task=server.start())
    expect(status(page)).to_have_text("Done")
    return page.locator(".turn-calls .markdown")


def test_a_reply_is_rendered_as_markdown(server, visit, expect):
    text = (
        "# Title\n*One* `<b>`\ntwo &lt;i&gt;\n\n3. outer\n   - inner\n\n> quoted\n\n"
        f"| a | b |\n|---|--:|\n| 1 | 2 |\n\n```html\n{MARKUP}\n```"
    )
    reply = show_reply(server, visit, expect, text)
    expected = {
        "h3": "Title",
        "> p": "One <b> two <i>",
        "em": "One",
        "code": "<b>",
        "ol[start='3'] > li > ul > li": "inner",
        "blockquote": "quoted",
        "td": ["1", "2"],
        "pre": MARKUP,
    }
    for selector, content in expected.items():
        expect(reply.locator(selector)).to_have_text(content)
    expect(reply.locator("td").last).to_have_css("text-align", "right")
    expect(reply.locator("b, i, img, script")).to_have_count(0)


def test_only_web_and_mail_links_can_be_clicked(server, visit, expect):
    safe = ["http://127.0.0.1:1/a", "HTTPS://127.0.0.1:1/b", "mailto:ada@localhost"]
    unsafe = [
        "[a](JavaScript:alert(1))",
        "<javascript:alert(1)>",
        "[a](data:image/png;base64,AAAA)",
        "[a](file:///tmp/a)",
        "[a](ssh://127.0.0.1:1)",
        "[a](//127.0.0.1:1/a)",
        "[a](/v1/tasks)",
        "[a](#token=wrong)",
        "![a](http://127.0.0.1:1/a.png)",
        '<a href="http://127.0.0.1:1/a">a</a>',
    ]
    links = [f'[link]({url} "a misleading title")' for url in safe]
    text = "\n\n".join([*unsafe, *links, "[a](java&#115;cript:alert(1))"])
    reply = show_reply(server, visit, expect, text)
    expect(reply.locator("p")).to_have_text([*unsafe, *["link"] * 3, "[a](javascript:alert(1))"])
    found = reply.locator("a, img").evaluate_all(
        "all => all.map(a => [a.getAttribute('href'), a.title, a.target, a.rel])"
    )
    assert found == [[url, url, "_blank", "noopener noreferrer"] for url in safe]


@pytest.mark.parametrize(
    "text",
    [
        pytest.param("**a** " * 20_000, id="long"),
        pytest.param("*" * 20_000 + "a" + "*" * 20_000, id="nested emphasis"),
        pytest.param("> " * 200 + "a", id="nested quotes"),
        pytest.param(("|a" * 250 + "\n" + "|-" * 250 + "\n" + "a\n" * 250 + "\n") * 60, id="cells"),
    ],
)
def test_markdown_that_is_too_large_is_shown_unformatted(server, visit, expect, text):
    reply = show_reply(server, visit, expect, text)
    expect(reply.locator("*")).to_have_count(1)
    assert reply.text_content().strip() == text.strip()


@pytest.mark.parametrize("begun", [False, True])
def test_removing_a_plugin_shows_what_else_leaves(server, visit, expect, begun):
    place = {"conversation": server.post("/conversations")["id"]} if begun else {}
    page = visit(server, **place)
    plugins, prompt = (page.get_by_role("region", name=name) for name in ("Plugins", "Prompt"))
    expect(prompt.locator("figure", has_text="in a prompt").locator("b")).to_have_text("props")
    button(page, "Remove stage").click()
    expect(page.get_by_role("region", name="Preview")).to_contain_text("props leaves too")
    expect(plugins).to_contain_text("stage")
    button(page, "Apply").click()
    expect(plugins).not_to_contain_text("props")
    page.reload()
    button(page, "Add workspace").click()
    button(page, "Apply").click()
    expect(plugins).to_contain_text("workspace")
    server.set_replies("{{tools}}")
    send_message(page, "Which tools?")
    expect(page.locator(".turn-calls .markdown")).to_contain_text("read_file")
    expect(page.locator(".turn-calls .markdown")).not_to_contain_text("stamp")


def test_a_workflow_has_a_graph_a_timeline_and_nodes(server, visit, expect):
    steps = [{"id": id, "target": "hold", "input": {"cue": "go"}} for id in ("left", "right")]
    steps.append({"id": "both", "target": "echo", "input": {"text": "$left $right"}})
    page = visit(server, task=server.start(workflow={"steps": steps}), tab="Workflow")
    expect(page.locator(".step[data-status=running]")).to_have_count(2)
    expect(page.locator(".graph-content path")).to_have_count(2)
    left, right, both = (page.locator(".step").nth(n).bounding_box() for n in range(3))
    assert left["y"] == right["y"] < both["y"]
    page.get_by_role("link", name="Nodes and actors").click()
    handling = page.locator("tr", has=page.get_by_role("cell", name="tool", exact=True))
    expect(handling.locator("td").last).to_have_text("2")
    page.go_back()
    (server.folder / "go").touch()
    expect(page.locator(".step[data-status=done]")).to_have_count(3)
    page.get_by_role("tab", name="Timeline").click()
    expect(page.get_by_role("img", name="tools: 3 calls, up to 2 at once")).to_be_visible()


def test_ten_thousand_calls_make_a_small_page(server, visit, expect):
    options = {"calls": 10_000, "cue": "go"}
    page = visit(server, task=server.start(flow="crowd", flow_options=options))
    expect(page.locator(".call-count")).to_have_text("10,001 calls", timeout=100_000)
    assert page.locator(".split *").count() < 1000
    page.get_by_role("tree").press("End")
    expect(rows(page).last).to_contain_text("hold")
    page.get_by_label("Find a call").fill("text=9876")
    expect(rows(page)).to_have_count(2)
    page.get_by_role("tab", name="Timeline").click()
    expect(page.locator(".lane")).to_contain_text("10,001 calls")
    page.locator(".turn-footer").get_by_role("button", name="Cancel").click()
    expect(status(page)).to_have_text("Cancelled")


def test_an_open_board_outlives_a_crash_of_the_server(launch, visit, expect, monkeypatch):
    monkeypatch.setenv("CALLBOARD_TOKEN", "the-same-at-each-start")
    first = launch()
    page = visit(first, task=first.start(flow="scene"))
    button(page, "Red").click()
    expect(rows(page)).to_have_count(4)
    first.end(signal.SIGKILL)
    expect(page.get_by_text("The server is not responding")).to_be_visible()
    (first.folder / "go").touch()
    launch("--port", str(first.http.base_url.port))
    expect(page.locator(".answer")).to_have_text("It is red.")
    expect(rows(page)).to_have_count(4)


def test_without_the_token_the_board_asks_for_it(server, visit, expect):
    task = server.start("Let me in")
    page = visit(server, task=task, token="")
    page.get_by_label("Link or token").fill(server.startup["board"])
    button(page, "Sign in").click()
    expect(page.locator(".turn-calls .markdown")).to_have_text("You said: Let me in")


def test_a_page_of_another_origin_cannot_drive_the_server(server, browser):
    before = len(server.get("/tasks")["tasks"])
    with browser.new_context() as context:
        page = context.new_page()
        foreign = server.url.replace("127.0.0.1", "localhost")
        page.route(f"{foreign}/", lambda route: route.fulfill(body="<p>", content_type="text/html"))
        page.goto(f"{foreign}/")
        send = """([url, headers]) => fetch(url, {method: "POST", headers, body: '{"task": "a"}'})
            .then(() => "read", () => "refused")"""
        for headers in ({}, server.headers):
            assert page.evaluate(send, [f"{server.url}/v1/tasks", headers]) == "refused"
    assert len(server.get("/tasks")["tasks"]) == before
