"""A page as its reader meets it: the words in its charts, the rows of its table, and what is selected."""

from playwright.sync_api import Page

# A canvas keeps no record of its text, so this makes one.
RECORD_LABELS = """
const { fillText, reset } = CanvasRenderingContext2D.prototype;
CanvasRenderingContext2D.prototype.reset = function () {
  this.canvas.labels = [];
  reset.call(this);
};
CanvasRenderingContext2D.prototype.fillText = function (text, x, y, ...rest) {
  this.canvas.labels.push({ text, x, y });
  fillText.call(this, text, x, y, ...rest);
};
"""

NEXT_FRAME = "new Promise((done) => requestAnimationFrame(() => setTimeout(done)))"


class Viewer:
    def __init__(self, page: Page):
        self.page = page
        self._url = None
        self._faults = []
        page.add_init_script(RECORD_LABELS)
        page.on("pageerror", lambda error: self._faults.append(error.stack))
        page.on("dialog", self._on_dialog)
        # What the page's own policy blocks is no request, but is reported here.
        page.on("console", lambda message: self._faults.append(message.text))
        page.on("request", self._on_request)
        self.table = page.get_by_role("treegrid")
        self.rows = page.locator("tr[aria-expanded]")
        self.details = page.locator("tr.details")
        self.search = page.get_by_role("searchbox")
        self.found = page.locator("output")
        self.status = page.locator("footer [role=status]")
        self.tooltip = page.locator(".tooltip:visible")

    def _on_dialog(self, dialog):
        self._faults.append(dialog.message)
        dialog.dismiss()

    def _on_request(self, request):
        if request.url != self._url:
            self._faults.append(request.url)

    def open(self, path, width=1400, theme="light"):
        self._url = path.as_uri()
        self.page.set_viewport_size({"width": width, "height": 900})
        self.page.emulate_media(color_scheme=theme)
        self.page.mouse.move(0, 0)
        self.page.goto(self._url)
        self.settle()
        return self

    def take_faults(self):
        faults = self._faults
        self._faults = []
        return faults

    def settle(self):
        self.page.evaluate(f"{NEXT_FRAME}.then(() => {NEXT_FRAME})")

    def press(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)

    def section(self, title):
        return self.page.locator(f'section[aria-label="{title}"]')

    def figure(self, name):
        tile = self.page.locator(".tiles > div", has=self.page.get_by_text(name, exact=True))
        return tile.locator("strong")

    def column(self, title):
        """The cells of the rows that exist."""
        titles = self.page.locator("th").all_text_contents()
        return self.rows.locator(f"td:nth-child({titles.index(title) + 1})").all_text_contents()

    def sort(self, title):
        self.page.locator("th").get_by_text(title, exact=True).click()

    def chart(self, title):
        canvas = self.section(title).locator("canvas:visible")
        canvas.evaluate("(canvas) => canvas.scrollIntoView({ block: 'center' })")
        return Chart(self, canvas)


class Chart:
    def __init__(self, viewer, canvas):
        self.viewer = viewer
        self.canvas = canvas

    def labels(self):
        return [label["text"] for label in self._labels()]

    def place(self, text):
        """Where in the window the lowest label with this text begins."""
        matching = [label for label in self._labels() if label["text"] == text]
        label = max(matching, key=lambda label: label["y"])
        box = self.canvas.bounding_box()
        return box["x"] + label["x"], box["y"] + label["y"]

    def pixels(self):
        self.viewer.settle()
        return self.canvas.evaluate("(canvas) => canvas.toDataURL()")

    def _labels(self):
        self.viewer.settle()
        return self.canvas.evaluate("(canvas) => canvas.labels")
