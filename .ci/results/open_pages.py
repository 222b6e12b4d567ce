"""Opens reports in Chromium, offline, on a wide screen and on a phone."""

import argparse
import itertools
import shutil
from pathlib import Path

from playwright.sync_api import Browser, Page, sync_playwright

WIDTHS = (1300, 360)
HEIGHT = 900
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
    assert page.locator("script, img").count() == 0, "a name became markup"
    assert page.locator("svg polyline:visible").count() > 0, "no curve is drawn"
    for summary in page.locator("summary").all():
        summary.click()
    page_width = page.evaluate("document.documentElement.scrollWidth")
    assert page_width <= width, f"the page is {page_width} px wide"
    bad_labels = page.evaluate(BAD_LABELS, LEAST_TEXT_PIXELS)
    assert not bad_labels, f"labels are cut off or tiny: {bad_labels}"


def check_first_screen(page: Page) -> None:
    """What happened and what to do must show without scrolling, and the hit audit soon after."""
    first = page.locator(".finding").first
    histograms = page.locator("#histograms figure :is(svg, .absent)")
    assert histograms.count() == 2, "a histogram is missing"
    parts = {
        "the verdict": page.locator("#verdict"),
        "the first finding": first.locator(".seen"),
        "its advice": first.locator(".advice"),
        "the headline figures": page.locator(".tiles"),
        "the latency histogram": histograms.first,
        "the tick histogram": histograms.last,
    }
    for name, part in parts.items():
        box = part.bounding_box() if part.count() == 1 else None
        assert box is not None and box["height"] > 0, f"{name} is not shown"
        bottom = box["y"] + box["height"]
        assert bottom <= HEIGHT, f"{name} ends {bottom} px down"
    assert page.locator("#histograms figure").first.locator("svg polygon").count() > 0
    for audit in page.locator("#hit-audit").all():
        box = audit.bounding_box()
        assert box is not None and box["y"] < 1.5 * HEIGHT, f"the hit audit is far down: {box}"


def check_run(page: Page) -> None:
    assert "bad at" in page.inner_text("header"), "the bad seconds are not named"
    assert page.locator("#histograms svg").count() == 2, "a histogram is not drawn"
    for section in SECTIONS:
        drawn = page.locator(f"#{section} :is(svg, .bars):visible")
        assert drawn.count() > 0, f"nothing is drawn in {section}"


def check(browser: Browser, path: Path, width: int, kind: str) -> None:
    page = browser.new_page(viewport={"width": width, "height": HEIGHT}, offline=True)
    events: list[str] = []
    page.on("request", lambda request: events.append(request.url))
    page.on("console", lambda message: events.append(message.text))
    address = path.resolve().as_uri()
    page.goto(address)
    if kind != "others" and width == WIDTHS[0]:
        check_first_screen(page)
    if kind != "plain":
        assert MARKUP in page.inner_text("h1"), "the scenario's name is not shown as text"
    check_layout(page, width)
    if kind == "full":
        check_run(page)
    assert events == [address], f"the page fetched or complained: {events}"
    page.close()
    print(f"{path.parent.name}/{path.name} is sound at {width} px")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for kind, meaning in (
        ("full", "reports of scenario.toml, which fills every section"),
        ("plain", "reports of other runs"),
        ("others", "other pages about scenario.toml"),
    ):
        parser.add_argument(f"--{kind}", nargs="*", type=Path, default=[], help=meaning)
    arguments = parser.parse_args()
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for kind, paths in vars(arguments).items():
            for path, width in itertools.product(paths, WIDTHS):
                check(browser, path, width, kind)
        browser.close()


if __name__ == "__main__":
    main()
