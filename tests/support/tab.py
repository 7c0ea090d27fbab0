"""aiotb's own tab in a Playwright page, as a person sees it."""

import json
from urllib.parse import quote

from playwright.sync_api import expect

from tests.support.board import eventually


class Tab:
    """Opens the board with a view in its address. Its other attributes are those of the frame."""

    def __init__(self, page, address, /, **view):
        texts = {n: v if isinstance(v, str) else json.dumps(v) for n, v in view.items()}
        page.goto(f"{address}#aiotb{''.join(f'&aiotb.{n}={quote(t)}' for n, t in texts.items())}")
        self.page, self.frame = page, page.frame_locator("iframe[src*=aiotb]")
        self.runs = self.get_by_role("table", name="Runs")
        self.names = self.runs.locator("tbody .name button:not(.label)")

    def __getattr__(self, name):
        return getattr(self.frame, name)

    def leave(self):
        """Do this before the server stops, or the page would log that as an error."""
        self.page.goto("about:blank")

    def button(self, name):
        return self.get_by_role("button", name=name, exact=True)

    def box(self, label):
        return self.locator("input, select").and_(self.get_by_label(label, exact=True))

    def enter(self, label, text):
        self.box(label).fill(text)
        self.box(label).press("Enter")

    def menu(self, name):
        """Open a menu, unless it is open."""
        if self.button(name).get_attribute("aria-expanded") != "true":
            self.button(name).click()
        return self.get_by_role("group", name=name, exact=True)

    def row(self, name):
        return self.runs.get_by_role("row").filter(has=self.box(f"Select {name}"))

    def expect_listed(self, names):
        """A row shows the part of its name that differs, and has the whole in its box's label."""
        boxes = self.runs.locator("tbody [type=checkbox]")
        labels = [f"Select {name}" for name in names]
        eventually(lambda: boxes.evaluate_all("all => all.map(box => box.ariaLabel)"), labels)

    def chart(self, name):
        return Chart(self, name)

    def saved(self, control):
        """The path of the file that a click saves."""
        with self.page.expect_download() as download:
            control.click()
        return download.value.path()


class Chart:
    def __init__(self, tab, name):
        self._tab, self._name = tab, name
        self.card = tab.get_by_role("figure", name=name, exact=True)
        self.plot = self.card.locator("aiotb-plot")

    def menu(self):
        return self._tab.menu(f"Options of {self._name.split(', ')[0]}")

    def traces(self, kind="curve"):
        """What the chart library was last given to draw, with the first line first."""
        every = self.plot.evaluate("plot => plot.firstChild.data ?? []")
        return [trace for trace in reversed(every) if trace["meta"] == kind]

    def drawn(self, count):
        self.plot.scroll_into_view_if_needed()
        expect(self.card).to_have_attribute("aria-busy", "false")
        eventually(lambda: len(self.traces()), count)
        return self.traces()

    def axis(self, which):
        return self.plot.evaluate(f"plot => plot.firstChild.layout?.{which}axis ?? {{}}")

    def point_at(self, x):
        """Move the pointer to a place on the x axis. Returns where that is in the window."""
        (low, high), box = self.axis("x")["range"], self.plot.locator(".nsewdrag").bounding_box()
        where = box["x"] + box["width"] * (x - low) / (high - low), box["y"] + box["height"] / 2
        self._tab.page.mouse.move(*where)
        return where
