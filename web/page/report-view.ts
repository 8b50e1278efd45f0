/** Shows a report in place of the setup, and saves it. The address is `#report` meanwhile, so Back returns. */

import { byId, element } from "./elements.js";
import type { Report } from "./protocol.js";
import { followThemeOf, withTheme } from "./theme.js";

const REPORT_ADDRESS = "#report";

export class ReportView {
  #page: string | undefined;
  #frame: HTMLIFrameElement | undefined;
  #focusInSetup: Element | null = null;

  constructor() {
    // A report does not outlive a reload, and its address must not either.
    if (location.hash === REPORT_ADDRESS) history.replaceState(null, "", location.pathname + location.search);
    addEventListener("hashchange", () => this.#switchView());
  }

  /** The names of the saved files start with `stem`. */
  show(report: Report, stem: string): void {
    const saving = byId("saving");
    for (const link of saving.querySelectorAll("a")) URL.revokeObjectURL(link.href);
    saving.replaceChildren(saveLink("JSON", report.json, `${stem}.json`), saveLink("Page", report.page, `${stem}.html`));
    if (report.trace !== undefined) saving.append(saveLink("Trace", report.trace, `${stem}.trace.json`));
    this.#page = report.page;
    byId("last-report").hidden = false;
    if (location.hash === REPORT_ADDRESS) {
      this.#switchView();
    } else {
      this.#focusInSetup = document.activeElement;
      location.hash = REPORT_ADDRESS;
    }
  }

  leave(): void {
    if (location.hash === REPORT_ADDRESS) location.hash = "";
  }

  #switchView(): void {
    const page = location.hash === REPORT_ADDRESS ? this.#page : undefined;
    byId("setup").hidden = page !== undefined;
    byId("report").hidden = page === undefined;
    // Each showing has a new frame, which takes the present theme and has none of the last one's history.
    this.#frame?.remove();
    if (page !== undefined) this.#addFrame(page);
    else if (this.#focusInSetup instanceof HTMLElement) this.#focusInSetup.focus();
  }

  #addFrame(page: string): void {
    const frame = element("iframe");
    frame.title = "Report";
    frame.srcdoc = withTheme(page);
    frame.addEventListener("load", () => {
      followThemeOf(frame.contentDocument!.documentElement);
      frame.focus();
    });
    byId("report").append(frame);
    this.#frame = frame;
  }
}

function saveLink(label: string, text: string, fileName: string): HTMLAnchorElement {
  const link = element("a", label, "button");
  link.href = URL.createObjectURL(new Blob([text], { type: "application/octet-stream" }));
  link.download = fileName;
  link.ariaLabel = `Save ${label}`;
  return link;
}
