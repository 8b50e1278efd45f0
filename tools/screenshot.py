"""Takes a picture of a page that `--html` wrote, from its top to the end of one section."""

import argparse
from pathlib import Path

import chromium

WIDTH = 1400
MARGIN = 7


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("page", type=Path)
    parser.add_argument("picture", type=Path)
    parser.add_argument("--dark", action="store_true")
    parser.add_argument(
        "--through", metavar="SECTION", help="the last one, such as Timeline; by default, all"
    )
    arguments = parser.parse_args()
    if not arguments.page.is_file():
        parser.error(f"there is no file {arguments.page}")

    with chromium.headless() as browser:
        page = browser.new_page(
            viewport={"width": WIDTH, "height": 900},
            device_scale_factor=2,
            color_scheme="dark" if arguments.dark else "light",
            offline=True,
        )
        page.goto(arguments.page.resolve().as_uri())
        sections = page.get_by_role("region", name=arguments.through)
        box = sections.last.bounding_box() if sections.count() else None
        if box is None:
            parser.error(f"the page has no section {arguments.through or 'at all'}")
        height = box["y"] + box["height"] + MARGIN
        page.screenshot(
            path=arguments.picture, full_page=True, clip={"x": 0, "y": 0, "width": WIDTH, "height": height}
        )


if __name__ == "__main__":
    main()
