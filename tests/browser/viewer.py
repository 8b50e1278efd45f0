"""A page as its reader meets it: the words in its charts, the rows of its table, and what is selected."""

from itertools import combinations

from playwright.sync_api import Page

# A canvas keeps no record of its text, so this makes one, in the pixels of the page.
RECORD_LABELS = """
const { fillText, reset } = CanvasRenderingContext2D.prototype;
CanvasRenderingContext2D.prototype.reset = function () {
  this.canvas.labels = [];
  reset.call(this);
};
CanvasRenderingContext2D.prototype.fillText = function (text, x, y, room) {
  const toPage = new DOMMatrix().scale(1 / devicePixelRatio).multiply(this.getTransform());
  const anchor = toPage.transformPoint({ x, y });
  const width = toPage.a * Math.min(room, this.measureText(text).width);
  const left = anchor.x - width * { left: 0, center: 0.5, right: 1 }[this.textAlign];
  this.canvas.labels.push({ text, x: anchor.x, y: anchor.y, left, right: left + width, scale: toPage.a });
  fillText.call(this, text, x, y, room);
};
"""

DESKTOP = 1280
PHONE = 390

NEXT_FRAME = "new Promise((done) => requestAnimationFrame(() => setTimeout(done)))"

IS_UNCOVERED = """(element) => {
  const { left, top, right, bottom } = element.getBoundingClientRect();
  const x = (left + right) / 2;
  return [top + 2, bottom - 2].every((y) => element.contains(document.elementFromPoint(x, y)));
}"""

# It reads a copy, since Chromium warns of a canvas that is read twice.
COLOUR_AT = """(canvas, [x, y]) => {
  const copy = new OffscreenCanvas(1, 1).getContext("2d");
  copy.drawImage(canvas, -Math.round(x * devicePixelRatio), -Math.round(y * devicePixelRatio));
  return [...copy.getImageData(0, 0, 1, 1).data].slice(0, 3);
}"""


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
        self.panel = page.locator("aside")
        self.focused = page.locator(":focus")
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

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def activate(self, control):
        """Presses a control as the keyboard does."""
        control.focus()
        self.press("Enter")

    def is_uncovered(self, element):
        """Whether all of an element is in the window, and behind neither a bar nor the edge of the table."""
        self.settle()
        return element.evaluate(IS_UNCOVERED)

    def touch(self, *moments):
        """Puts fingers at the points of the first moment, moves them through the others, and lifts them."""
        devtools = self.page.context.new_cdp_session(self.page)
        for at, fingers in enumerate(moments):
            points = [{"x": x, "y": y, "id": finger} for finger, (x, y) in enumerate(fingers)]
            kind = "touchMove" if at else "touchStart"
            devtools.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
            self.settle()
        devtools.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
        devtools.detach()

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
        label = self._lowest(text)
        box = self.canvas.bounding_box()
        return box["x"] + label["x"], box["y"] + label["y"]

    def middle(self):
        box = self.canvas.bounding_box()
        return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2

    def scale(self):
        return self._labels()[0]["scale"]

    def order(self, *texts):
        """The texts from top to bottom."""
        return sorted(texts, key=lambda text: self._lowest(text)["y"])

    def colour_under(self, text):
        """The red, green and blue of the box in which a label is, from just above the label."""
        label = self._lowest(text)
        return self.canvas.evaluate(COLOUR_AT, [label["left"] + 4, label["y"] - 10 * label["scale"]])

    def overprinted(self):
        """The pairs of labels that cover each other."""
        return [
            (a["text"], b["text"])
            for a, b in combinations(self._labels(), 2)
            if a["left"] < b["right"] and b["left"] < a["right"] and abs(a["y"] - b["y"]) < 10 * a["scale"]
        ]

    def pixels(self):
        self.viewer.settle()
        return self.canvas.evaluate("(canvas) => canvas.toDataURL()")

    def _lowest(self, text):
        matching = [label for label in self._labels() if label["text"] == text]
        assert matching, f"no '{text}' among {self.labels()}"
        return max(matching, key=lambda label: label["y"])

    def _labels(self):
        self.viewer.settle()
        return self.canvas.evaluate("(canvas) => canvas.labels")
