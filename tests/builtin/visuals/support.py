"""Surfaces to show, and scripted calls that show them."""

from pathlib import Path

from tests.builtin.support import call

MARKETPLACE = Path(__file__).with_name("marketplace")
MARKUP = '<img src=x onerror="window.ran=1"><script>window.ran=1</script>'


def part(id, component, **properties):
    return {"id": id, "component": component, **properties}


def at(path):
    return {"path": path}


def function(name, **arguments):
    return {"call": name, "args": arguments}


def text(id, words, **more):
    return part(id, "Text", text=words, **more)


def button(id, label, context=None, **more):
    action = {"event": {"name": id, "context": context or {}}}
    return [
        part(id, "Button", child=f"{id} label", **{"action": action} | more),
        text(f"{id} label", label),
    ]


def options(*labels):
    return [{"label": label, "value": label.lower()} for label in labels]


def column(*components, id="root"):
    """A list among `components` is a child, followed by what is inside that."""
    groups = [each if isinstance(each, list) else [each] for each in components]
    top = part(id, "Column", children=[group[0]["id"] for group in groups])
    return [top, *(each for group in groups for each in group)]


def row(id, *components):
    top, *rest = column(*components, id=id)
    return [top | {"component": "Row"}, *rest]


def create(components, data=None, id="s", **more):
    return call(
        "create_a2ui_surface", surface_id=id, components=components, data_model=data, **more
    )


def update(id="s", **change):
    return call("update_a2ui_surface", surface_id=id, **change)


def check(name, message, **arguments):
    return [{"condition": function(name, **arguments), "message": message}]


FORM = column(
    text("title", "Book the spectrometer", variant="h3"),
    row(
        "who",
        part(
            "sample", "TextField", label="Sample", value=at("/sample"), validationRegexp=r"^S-\d+$"
        ),
        part("day", "DateTimeInput", label="Day", value=at("/day"), enableDate=True),
    ),
    part(
        "laser",
        "ChoicePicker",
        label="Laser",
        options=options("Green", "Red", "Infrared"),
        value=at("/laser"),
        displayStyle="chips",
    ),
    part("hours", "Slider", label="Hours", min=1, max=8, value=at("/hours")),
    part("cooled", "CheckBox", label="Cooled stage", value=at("/cooled")),
    text("status", function("formatString", value="${/status}: ${/hours} h"), variant="caption"),
    button(
        "book",
        "Book",
        {"sample": at("/sample")},
        variant="primary",
        checks=check("required", "Name the sample.", value=at("/sample")),
    ),
)
BLANK = {"sample": "", "laser": ["green"], "hours": 2, "cooled": False, "status": "Draft"}

RUNS = [
    {"day": f"2026-03-0{day}", "passed": passed, "failed": failed}
    for day, (passed, failed) in enumerate([(12, 4), (18, 6), (9, 2), (24, 3), (21, 1)], 1)
]
FIGURES = column(
    part(
        "chart",
        "Chart",
        title="Fits by day",
        series=at("/runs"),
        xKey="day",
        yKeys=["passed", "failed"],
    ),
    part(
        "table",
        "Table",
        columns=[{"key": "day", "label": "Day"}, "passed", "failed"],
        rows=at("/runs"),
    ),
)

OPTICS = column(
    part(
        "spectrum",
        "Spectrum",
        instrument="raman",
        series=[{"nm": n, "counts": n % 7} for n in range(500, 520)],
    ),
    part("lenses", "Lenses", label="Lenses", options=options("Wide", "Macro"), value=at("/lenses")),
    [part("hologram", "Hologram", depth=3, caption="caption"), text("caption", "A cube")],
)

GALLERY = column(
    [
        part(
            "tabs",
            "Tabs",
            tabs=[{"title": "People", "child": "people"}, {"title": "Media", "child": "media"}],
        ),
        part("people", "List", children={"componentId": "card", "path": "/people"}),
        part("card", "Card", child="person"),
        *row(
            "person",
            part("face", "Image", url=at("photo"), variant="avatar"),
            text("name", at("name"), weight=1),
            text("owes", function("formatCurrency", value=at("owes"), currency="EUR")),
            button("remind", "Remind", {"name": at("name")}),
        ),
        *column(
            part("photo", "Image", url=at("/people/0/photo"), description="The bench"),
            part("film", "Video", url=at("/people/0/photo")),
            part("sound", "AudioPlayer", url=at("/people/0/photo")),
            id="media",
        ),
    ],
    part("rule", "Divider"),
    row(
        "facts",
        part("icon", "Icon", name="calendarToday"),
        text("date", function("formatDate", value="2026-03-01", format="EEEE d MMMM yyyy")),
        text("sum", function("formatString", value="${formatNumber(value: /sum, decimals: 1)} g")),
        text("few", function("pluralize", value=1, one="one flask", other="flasks")),
    ),
    part("notes", "TextField", label="Notes", variant="longText"),
    part("pin", "TextField", label="PIN", variant="obscured", value=at("/pin")),
    part(
        "tags",
        "ChoicePicker",
        label="Tags",
        options=options("Dry", "Wet"),
        value=[],
        filterable=True,
    ),
    [
        part("modal", "Modal", trigger="open", content="terms"),
        *button("open", "Terms"),
        text("terms", "Leave it **clean**."),
    ],
)


def people(address):
    listed = [("Ada", 12.5), ("Grace", 1200)]
    return {
        "people": [{"name": n, "owes": owes, "photo": address} for n, owes in listed],
        "sum": 1234.56,
    }
