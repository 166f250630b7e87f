"""The console and the RQ dashboard in real browsers. Those start slowly, so the tests are few."""

import re
from pathlib import Path

import pytest
from selenium import webdriver
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys

from tests.console.browser import behind_nginx, chromium, firefox, start_console
from tests.console.sample import TENANTS, invoice_id, sample
from tests.console.scenes import MARKUP
from tests.harness import request, wait_for
from tests.tenants.helpers import with_tenants

LEGIBILITY = Path(__file__).with_name("legibility.js").read_text()
PHONE = 390
CONTROL = re.compile(r'method="post" action="(?![^"]*sign)|/bulk/|>Requeue')


@pytest.mark.timeout(400)
@pytest.mark.parametrize(
    ("start", "serve", "looks"),
    [
        (chromium, behind_nginx, [("light", 1280), ("dark", 1280), ("light", PHONE)]),
        (firefox, start_console, [("dark", PHONE)]),
    ],
    ids=["chromium", "firefox"],
)
def test_every_page_is_legible_and_the_main_paths_need_no_mouse(
    project, provider, start, serve, looks
):
    with sample(project, provider) as paths, start(serve(project)) as browser:
        browser.open("/dead")
        assert browser.driver.execute_script(LEGIBILITY) == []
        browser.sign_in(provider, "operator")
        browser.sees("Dead letters", "h1")
        check_legibility(browser, paths, looks)
        check_that_focus_outlasts_redrawing(browser, paths)
        check_that_back_restores_the_filters(browser)
        check_that_an_id_can_be_selected(browser, paths)
        browser.look(*looks[-1])
        check_finding_and_replaying(browser, project)
        check_pausing_a_tenant(browser)
        check_the_dashboard(browser, project, paths)
        check_discarding(browser, project)
        if start is chromium:  # it reads the markup, which is the same for both
            check_that_a_viewer_has_no_controls(browser, provider, paths, project)


def check_legibility(browser, paths, looks):
    faults = {}
    for name, path in paths.items():
        browser.open(path)
        looks = looks[::-1]  # so that each page is first judged as it was loaded
        for scheme, width in looks:
            browser.look(scheme, width)
            has_scheme = f"matchMedia('(prefers-color-scheme: {scheme})').matches"
            assert browser.value(f"[innerWidth, {has_scheme}]") == [width, True]
            faults[name, scheme, width] = browser.driver.execute_script(LEGIBILITY)
        assert [error for error in browser.errors() if paths["error"] not in error] == []
    assert not any(faults.values()), "\n".join(f"{page} {of}" for page, of in faults.items() if of)

    browser.look("dark", PHONE)
    browser.open("/workers")  # the check can fail
    spoil = "Object.assign(document.querySelector('.brand').style, arguments[0])"
    browser.value(spoil, {"opacity": "0.3", "minWidth": "900px"})
    found = " ".join(browser.driver.execute_script(LEGIBILITY))
    assert "scrolls sideways" in found and "has a contrast of" in found


def check_that_focus_outlasts_redrawing(browser, paths):
    for path, control in (
        (paths["event"], "#replay"),
        (paths["rq-jobs"], "tr:nth-child(2) [data-role=requeue-job-btn]"),
    ):
        browser.open(path)
        browser.tab_to(control)
        browser.value("window.first = document.activeElement")
        browser.value("document.dispatchEvent(new Event('visibilitychange'))")  # ours redraw at it
        browser.until(lambda: browser.value("!window.first.isConnected"))
        assert browser.value("document.activeElement.matches(arguments[0])", control)


def check_that_back_restores_the_filters(browser):
    browser.open("/events?source=stripe&status=dead")
    browser.tab_to("input[name=type]")
    browser.press("customer.*", Keys.TAB, "unh")
    browser.follow(".filters button")
    browser.sees("unhandled", "table.events")
    browser.driver.back()
    browser.sees("dead", "table.events")
    fields = "['type', 'status'].map((name) => document.querySelector('.filters')[name].value)"
    browser.until(lambda: browser.value(fields) == ["", "dead"])


def check_that_an_id_can_be_selected(browser, paths):
    browser.look("dark", 1280)
    browser.open(paths["hidden"])
    cell = browser.driver.find_element(By.CSS_SELECTOR, ".events td.mono")
    webdriver.ActionChains(browser.driver).move_to_element(cell).double_click().perform()
    assert browser.value("String(getSelection())").strip() == invoice_id(9)
    browser.value("getSelection().empty()")
    browser.click(".events td:nth-child(3)")
    browser.sees("山田\u3000太郎 👩‍💻", "pre.body")


def check_finding_and_replaying(browser, project):
    browser.open("/")
    browser.sees("stripe: 4 dead letters")
    browser.press("/", '"id": "in_000022"', Keys.ENTER)
    browser.sees(invoice_id(22), "table.events")
    browser.press("j", Keys.ENTER)
    browser.sees("TimeoutError: the mail server", "details[open]")
    browser.sees("14 attempts left")
    project.release()
    browser.follow("#replay")
    browser.sees("done", "#status")
    browser.sees("Replayed by operator@example.com")
    browser.follow("a[href*='ref=cus_0001']")
    browser.sees(invoice_id(36), "table.events")

    browser.follow("nav a[href$='/dead']")
    browser.follow(".cause:last-child a[href*='/bulk/replay']")
    browser.sees("dead events?")
    browser.follow("#confirm")
    browser.sees("Finished")
    browser.until(lambda: browser.value("document.querySelector('main').dataset.refresh") == "")
    assert browser.driver.execute_script(LEGIBILITY) == []


def check_pausing_a_tenant(browser):
    browser.follow("nav a[href$='/tenants']")
    browser.sees("Registered 360")
    browser.press("/", TENANTS[-1].upper(), Keys.ENTER)
    browser.until(lambda: browser.value("document.querySelectorAll('a.row').length") == 1)
    browser.press("j", Keys.ENTER)
    browser.follow("button[aria-label^=Pause]")
    browser.sees("wait until it is resumed")
    browser.follow("nav a[href$='/audit']")
    browser.sees(TENANTS[-1], "tbody tr")


def check_the_dashboard(browser, project, paths):
    browser.open("/rq/")
    browser.follow("td.failed a[href*='hookgate-stripe/failed']")
    browser.sees(f"stripe invoice.paid {invoice_id(1)} payments.book_invoice")
    row = f"[data-job-id='{project.event('stripe', invoice_id(1)).job}']"
    before = project.history("stripe", invoice_id(1)).count("replayed")
    browser.follow(f"{row} [data-role=requeue-job-btn]")
    wait_for(lambda: project.history("stripe", invoice_id(1)).count("replayed") > before)
    browser.open(f"/rq/0/view/job/{project.event('stripe', invoice_id(0)).job}")
    browser.sees("done", "#status")
    browser.open(paths["rq-workers"])
    browser.sees("busy: 1 of deploys.build", "#workers")
    browser.open(paths["rq-job"])
    browser.follow("a[href$='/event']")
    browser.sees("dead", "#status")


def check_discarding(browser, project):
    browser.follow(".bar > [popovertarget=discard]")
    browser.sees("Discard this event?")
    assert browser.driver.execute_script(LEGIBILITY) == []
    browser.follow("#discard .primary")
    browser.sees("The event was discarded.")
    assert project.event("stripe", invoice_id(9)) is None


def check_that_a_viewer_has_no_controls(browser, provider, paths, project):
    def with_controls():
        """In the markup, which also holds the templates of the dashboard's rows."""
        fetch = "Promise.all(arguments[0].map(async (url) => (await fetch(url)).text()))"
        pages = browser.value(fetch, [browser.base + path for path in paths.values()])
        return {name for name, page in zip(paths, pages, strict=True) if CONTROL.search(page)}

    job = project.event("stripe", invoice_id(17)).job
    paths = paths | {"event": f"/events/{job}", "rq-job": f"/rq/0/view/job/{job}"}
    assert with_controls() == {
        *("overview", "source", "group", "event", "dead", "confirm", "tenant"),
        *("rq-jobs", "rq-job"),
    }
    browser.follow(".account button")
    browser.sign_in(provider, "viewer")
    assert browser.driver.execute_script(LEGIBILITY) == []
    assert with_controls() == set()
    browser.forget_errors()


@pytest.fixture
def tenants(project):
    with_tenants(project)


def test_markup_stays_text_and_fits_a_phone(project, tenants, browser):
    project.handlers("""
        @router.on("store", key=lambda event: event.json["note"], name=os.environ["NAME"])
        def book(event):
            raise Reject(event.json["note"] + "\\0")
    """)
    project.serve()
    project.worker(env={"NAME": MARKUP})
    facts = {"data": {"note": MARKUP}, "headers": {"x-note": MARKUP}, "tenant": MARKUP}
    project.put("store", MARKUP, MARKUP, **facts)
    request(project.port, "POST", "/hooks/store", b"", {"x-request-id": MARKUP})
    job = project.wait_status("store", MARKUP, "dead").job
    wait_for(project.store.stats.rejections)
    browser.look("light", PHONE)
    for path, least in {
        "/": 1,
        "/events": 4,
        f"/events?q={MARKUP}&type={MARKUP}&key={MARKUP}": 4,
        f"/events/{job}": 7,
        "/dead": 2,
        f"/bulk/discard?type={MARKUP}": 4,
        "/rejections": 1,
        "/handlers": 1,
        "/tenants?source=store&view=dead": 1,
        f"/tenant?source=store&tenant={MARKUP}": 4,
        "/rq/0/view/jobs/hookgate-store/failed/8/asc/1": 3,
        f"/rq/0/view/job/{job}": 3,
    }.items():
        browser.open(path)
        assert browser.value("document.body.textContent").count(MARKUP) >= least, path
        assert not browser.value("document.querySelector('#injected, body img:not([alt])')")
        assert browser.value("document.title") != "ran"
        assert browser.value("document.documentElement.scrollWidth") <= PHONE, path
