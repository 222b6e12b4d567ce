"""Opens reports in Chromium, offline, on a wide screen and on a phone."""

import argparse
import shutil
from pathlib import Path

from playwright.sync_api import Browser, Page, sync_playwright

WIDTHS = (1280, 360)
LEAST_TEXT_PIXELS = 9
SECTIONS = (
    "timeline",
    "latency",
    "where-the-time-goes",
    "tick-time",
    "rewind",
    "hit-audit",
    "shot-inspector",
    "bandwidth",
)
MARKUP = "<img src=x onerror=alert(1)>"
# The labels that stick out of their section, or are too small to read.
BAD_LABELS = """least => [...document.querySelectorAll('svg text')].filter(text => {
    const box = text.getBoundingClientRect()
    const frame = text.closest('section').getBoundingClientRect()
    const isCut = box.left < frame.left - 1 || box.right > frame.right + 1
    return box.width > 0 && (isCut || box.height < least)
}).map(text => text.textContent.trim())"""


def check_layout(page: Page, width: int) -> None:
    verdict = page.locator("#verdict").bounding_box()
    assert verdict is not None and verdict["y"] < 100, "the verdict is not first"
    assert MARKUP in page.inner_text("h1"), "the scenario's name is not shown as text"
    assert page.locator("script, img").count() == 0, "a name became markup"
    assert page.locator("svg polyline:visible").count() > 0, "no curve is drawn"
    for summary in page.locator("summary").all():
        summary.click()
    page_width = page.evaluate("document.documentElement.scrollWidth")
    assert page_width <= width, f"the page is {page_width} px wide"
    bad_labels = page.evaluate(BAD_LABELS, LEAST_TEXT_PIXELS)
    assert not bad_labels, f"labels are cut off or tiny: {bad_labels}"


def check_run(page: Page) -> None:
    assert "bad at" in page.inner_text("header"), "the bad seconds are not named"
    for section in SECTIONS:
        drawn = page.locator(f"#{section} :is(svg, .bars):visible")
        assert drawn.count() > 0, f"nothing is drawn in {section}"


def check(browser: Browser, path: Path, width: int, is_run: bool) -> None:
    page = browser.new_page(viewport={"width": width, "height": 800}, offline=True)
    events: list[str] = []
    page.on("request", lambda request: events.append(request.url))
    page.on("console", lambda message: events.append(message.text))
    address = path.resolve().as_uri()
    page.goto(address)
    check_layout(page, width)
    if is_run:
        check_run(page)
    assert events == [address], f"the page fetched or complained: {events}"
    page.close()
    print(f"{path.parent.name}/{path.name} is sound at {width} px")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", nargs="+", type=Path, required=True)
    parser.add_argument("--others", nargs="*", type=Path, default=[])
    arguments = parser.parse_args()
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for path in arguments.runs + arguments.others:
            for width in WIDTHS:
                check(browser, path, width, path in arguments.runs)
        browser.close()


if __name__ == "__main__":
    main()
