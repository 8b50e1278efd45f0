/** Light and dark. The page and the report in its frame each have a button, and either switches both. */

const root = document.documentElement;

export function toggleTheme(): void {
  const isDark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  root.dataset.theme = isDark ? "light" : "dark";
}

/** A report's page in the theme that was chosen here. Its charts take their colours before it has finished loading. */
export function withTheme(page: string): string {
  return root.dataset.theme ? page.replace("<html ", `<html data-theme="${root.dataset.theme}" `) : page;
}

export function followThemeOf(report: HTMLElement): void {
  const follow = () => (root.dataset.theme = report.dataset.theme);
  new MutationObserver(follow).observe(report, { attributeFilter: ["data-theme"] });
}
