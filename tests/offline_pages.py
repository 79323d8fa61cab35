"""What every page that is written to a file must do in a browser."""

import re

from pypdf import PdfReader

A4_PRINTABLE_PX = 703  # 210 mm less the margins
FIGURE = re.compile(r"\d[\d,]*\.\d\d\b")
# What sticks out of its section, or out of its own cell.
OVERFLOWING = """[...document.querySelectorAll("section :is(td, th, dd, p, canvas, svg)")].filter((one) => {
    const [box, room] = [one, one.closest("section")].map((it) => it.getBoundingClientRect());
    const spills = one.matches("td, th") && one.scrollWidth > one.clientWidth + 1;
    return one.checkVisibility() && (spills || box.right > room.right + 1 || box.left < room.left - 1);
}).map((one) => one.outerHTML.slice(0, 120))"""


def open_offline(browser, path):
    """Returns the page, and a list that gets whatever goes wrong on it or is fetched from elsewhere."""
    page, troubles = browser.new_context(offline=True, has_touch=True).new_page(), []
    for event in ("console", "pageerror", "dialog", "requestfailed"):
        page.on(event, lambda trouble: troubles.append(trouble))
    page.on("request", lambda request: request.url.endswith(".html") or troubles.append(request.url))
    page.goto(path.as_uri())
    return page, troubles


def assert_fits(page, width):
    page.set_viewport_size({"width": width, "height": 800})
    page.evaluate("new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))")
    assert page.evaluate("document.documentElement.scrollWidth") == width
    assert page.evaluate(OVERFLOWING) == []


def assert_fits_screens_and_paper(page, folder):
    """And every figure in a table is in the printed text, with all its digits. Returns that text."""
    for width in (390, 1000, 1280):
        assert_fits(page, width)
    figures = set(FIGURE.findall(" ".join(page.locator("table:visible").all_inner_texts())))
    page.pdf(path=folder / "page.pdf", format="A4")
    printed = " ".join(sheet.extract_text() for sheet in PdfReader(folder / "page.pdf").pages)
    assert figures and figures <= set(FIGURE.findall(printed))
    page.emulate_media(media="print")
    assert_fits(page, A4_PRINTABLE_PX)
    page.emulate_media(media="screen")
    assert_fits(page, 1280)
    return printed
