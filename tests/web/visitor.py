"""The page as its user meets it: by roles and labels."""

import json
import shutil

from playwright.sync_api import expect

from tab import PACKAGE

# A software adapter on a busy machine is slow.
expect.set_options(timeout=120_000)


class Visitor:
    """`worker_script` runs in the page's worker before it does any work."""

    def __init__(self, context, site, hub_address, worker_script=""):
        self.page = context.new_page()
        self.faults = []
        self.requests = []
        self.page.on("pageerror", lambda error: self.faults.append(str(error)))
        context.on("request", lambda request: self.requests.append((request.method, request.url)))

        # The copy also shows that the folder works below a server's top.
        folder = shutil.copytree(PACKAGE, site.new_folder() / "hosted")
        index = folder / "index.html"
        index.write_text(index.read_text().replace("https://huggingface.co", hub_address))
        worker = folder / "page/worker.js"
        worker.write_text(worker_script + worker.read_text())
        self.page.goto(site.address + site.url(index))

        self.alert = self.page.get_by_role("alert")
        self.activity = self.page.locator("#activity")
        self.inputs = self.page.get_by_role("region", name="Inputs")
        self.choice = self.page.get_by_role("combobox")
        self.report = self.page.frame_locator("iframe")

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def wait(self):
        expect(self.activity).to_be_hidden()

    def pick(self, button, paths):
        with self.page.expect_file_chooser() as dialogue:
            self.button(button).click(timeout=120_000)
        dialogue.value.set_files(paths)
        self.wait()

    def drop(self, *paths):
        """As the operating system does it, so that folders can be dropped too."""
        expect(self.button("Choose files")).to_be_visible()
        devtools = self.page.context.new_cdp_session(self.page)
        data = {"items": [], "files": list(map(str, paths)), "dragOperationsMask": 1}
        self.page.evaluate(
            "() => { window.dropped = new Promise((done) => addEventListener('drop', () => done())) }"
        )
        for step in "dragEnter", "dragOver", "drop":
            devtools.send("Input.dispatchDragEvent", {"type": step, "x": 100, "y": 100, "data": data})
        self.page.evaluate("window.dropped")
        self.wait()

    def start_from_hub(self, name):
        field = self.page.get_by_label("Hugging Face Hub")
        field.fill(name, timeout=120_000)
        field.press("Enter")

    def open_from_hub(self, name):
        self.start_from_hub(name)
        self.wait()

    def set_size(self, label, text):
        field = self.inputs.get_by_label(label, exact=True)
        field.fill(text)
        field.press("Enter")
        self.wait()

    def shapes(self):
        names = self.inputs.locator("dt").all_inner_texts()
        return dict(zip(names, self.inputs.locator("dd").all_inner_texts(), strict=True))

    def run(self, task):
        self.button(task).click()
        self.wait()
        assert self.alert.all_inner_texts() == []
        expect(self.report.get_by_role("heading", level=1)).to_be_visible()

    def save(self, label):
        """The name and the text of the saved file."""
        with self.page.expect_download() as download:
            self.page.get_by_role("link", name=f"Save {label}").click()
        return download.value.suggested_filename, download.value.path().read_text()

    def saved_json(self):
        return json.loads(self.save("JSON")[1])

    def leave_report(self):
        self.page.get_by_role("link", name="← Model").click()
        expect(self.button("Choose files")).to_be_visible()
