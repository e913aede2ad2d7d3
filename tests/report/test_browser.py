import shutil

import pytest

from tests.report.pages import FORMULA, SCRIPT, awkward_report

pytestmark = pytest.mark.filterwarnings("ignore::moss_ooc.messages.MossWarning")
OFFLINE = "gpu quic background-networking component-update sync"


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if program is None:
        pytest.skip("no Chromium on PATH")
    flags = ["--no-first-run", *(f"--disable-{name}" for name in OFFLINE.split())]
    with playwright.sync_playwright() as driver:
        launched = driver.chromium.launch(executable_path=program, args=flags)
        yield launched
        launched.close()


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    return awkward_report(tmp_path_factory.mktemp("report"))


@pytest.mark.parametrize("width", [1200, 400])
def test_page_shows_everything_and_requests_nothing(browser, report, width):
    page = browser.new_page(viewport={"width": width, "height": 900})
    requests, complaints = [], []
    page.on("request", lambda request: requests.append(request.url))
    for event in ("console", "dialog", "pageerror"):
        page.on(event, lambda what: complaints.append(str(what)))

    page.goto(report.as_uri(), wait_until="networkidle")

    assert [url for url in requests if not url.startswith("data:")] == [report.as_uri()]
    assert not complaints
    assert page.title() == SCRIPT
    assert page.locator("script").count() == 0
    assert {SCRIPT, FORMULA} <= set(page.locator(".features .name:first-child").all_inner_texts())
    assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 5
    assert page.evaluate("getComputedStyle(document.body).maxWidth") == "1080px"
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert page.evaluate("[...document.querySelectorAll('a[href^=\"#\"]')].every(a => document.querySelector(a.hash))")


def test_policy_keeps_an_edited_page_from_running_a_script(browser, report, tmp_path):
    edited = tmp_path / "edited.html"
    text = report.read_text(encoding="utf-8").replace("</body>", "<script>document.title = 'ran'</script></body>")
    edited.write_text(text, encoding="utf-8")
    page = browser.new_page()
    page.goto(edited.as_uri())
    assert page.title() == SCRIPT
