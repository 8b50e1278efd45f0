"""What holds for the pages of all commands. That none makes a request is checked after every test."""

import pytest
from playwright.sync_api import expect

from samples import (
    HOSTILE,
    comparison,
    small_profile,
    transformer,
    transformer_check,
    transformer_diff,
    with_names,
)

pytestmark = pytest.mark.parametrize(
    "sample", [small_profile, comparison, transformer, transformer_check, transformer_diff]
)

# The least contrast, as WCAG defines it, between any text and the first opaque colour behind it.
LEAST_CONTRAST = """() => {
  const luminance = (colour) => {
    const linear = (part) => (part <= 10 ? part / 3294 : ((part / 255 + 0.055) / 1.055) ** 2.4);
    const [red, green, blue] = colour.match(/[\\d.]+/g).map(linear);
    return 0.2126 * red + 0.7152 * green + 0.0722 * blue + 0.05;
  };
  const behind = (element) => {
    const { backgroundColor } = getComputedStyle(element);
    return backgroundColor.startsWith("rgb(") ? backgroundColor : behind(element.parentElement);
  };
  const ratios = [...document.querySelectorAll("body :not(script, noscript)")]
    .filter((element) => [...element.childNodes].some((node) => node instanceof Text))
    .map((element) => luminance(getComputedStyle(element).color) / luminance(behind(element)));
  return Math.min(...ratios.map((ratio) => Math.max(ratio, 1 / ratio)));
}"""


def open_everything(viewer):
    viewer.rows.first.click()
    for canvas in viewer.page.locator("canvas:visible").all():
        canvas.hover()
        canvas.press("ArrowRight")


def test_names_stay_text(show, sample):
    viewer = show(with_names(sample(), HOSTILE))
    open_everything(viewer)
    expect(viewer.page.locator("img")).to_have_count(0)
    expect(viewer.page.locator("script")).to_have_count(2)
    for place in [viewer.page.locator("main > header"), viewer.details, viewer.status]:
        expect(place).to_contain_text(HOSTILE)
    viewer.search.fill(HOSTILE)
    expect(viewer.rows.first).to_contain_text(HOSTILE)


def test_characters_that_hide_or_reorder_text_are_spelled_out(show, sample):
    viewer = show(with_names(sample(), "层😀\u202eb\x1b\x00"))
    expect(viewer.rows.first).to_contain_text("层😀\\u{202e}b\\u{1b}\\u{0}")


@pytest.mark.parametrize("width", [360, 1000])
def test_long_names_do_not_widen_the_page(show, sample, width):
    viewer = show(with_names(sample(), "W" * 500), width=width)
    viewer.rows.first.click()
    assert viewer.page.evaluate("document.documentElement.scrollWidth") <= width


def test_the_theme_follows_the_system_and_the_button(show, sample):
    def look():
        background = viewer.page.evaluate("getComputedStyle(document.body).backgroundColor")
        viewer.settle()
        return background, viewer.page.locator("canvas").first.evaluate("(canvas) => canvas.toDataURL()")

    viewer = show(sample(), theme="dark")
    dark = look()
    viewer.page.emulate_media(color_scheme="light")
    light = look()
    assert light[0] != dark[0]
    assert light[1] != dark[1]
    viewer.page.get_by_role("button", name="Switch between light and dark").click()
    assert look() == dark


@pytest.mark.parametrize("theme", ["light", "dark"])
def test_all_text_is_legible(show, sample, theme):
    viewer = show(sample(), theme=theme)
    viewer.rows.first.click()
    assert viewer.page.evaluate(LEAST_CONTRAST) >= 4.5
