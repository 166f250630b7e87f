"""Headless Chromium and Firefox, which can reach nothing but this machine."""

import os
from contextlib import contextmanager, suppress

import pytest
from selenium import webdriver
from selenium.common import WebDriverException
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys

from tests.console.scenes import LOGIN, PASSWORD
from tests.deploy.proxies import ReverseProxy
from tests.harness import free_port, program, wait_for

HEIGHT = 900
FLAGS = [
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--hide-scrollbars"),
    *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
    *("--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
]
PREFERENCES = {
    "network.dns.disabled": True,  # so only an address can be reached, and pages name only ours
    "network.proxy.type": 0,
    "network.trr.mode": 5,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "dom.push.connection.enabled": False,
    "dom.ipc.processPrelaunch.enabled": False,
    "fission.autostart": False,
    "layout.css.prefers-color-scheme.content-override": 0,  # dark; Chromium's tests have both
}
# Each call to a browser is slow, so Tab is pressed in bursts, and does nothing once it has arrived.
_STOP_AT = """
const hasArrived = () => document.activeElement.matches(arguments[0]);
window.onkeydown = hasArrived() ? null : (event) => !hasArrived();
return hasArrived();
"""


class Browser:
    def __init__(self, driver, base):
        self.driver, self.base, self._look = driver, base, None

    def open(self, path):
        self.driver.get(self.base + path)
        if path.startswith("/rq/"):  # its rows come after the page
            waiting = "[data-role=loading-placeholder], #job-data:empty"
            self.until(lambda: not self.driver.find_elements(By.CSS_SELECTOR, waiting))

    def until(self, condition):
        """Pages redraw themselves, so an element may be gone by the time that it is used."""

        def attempt():
            with suppress(WebDriverException):
                return condition() and self.value("document.readyState") == "complete"

        return wait_for(attempt, 30, 0.05)

    def sees(self, text, where="body"):
        self.until(lambda: text in self.driver.find_element(By.CSS_SELECTOR, where).text)

    def click(self, selector):
        self.until(lambda: self.driver.find_element(By.CSS_SELECTOR, selector).click() or True)

    def press(self, *keys):
        webdriver.ActionChains(self.driver).send_keys(*keys).perform()

    def tab_to(self, selector):
        """Fails if the Tab key never gets there."""
        for _ in range(10):
            if self.driver.execute_script(_STOP_AT, selector):
                return
            self.press(Keys.TAB * 8)
        raise AssertionError(f"the keyboard does not reach {selector}")

    def follow(self, selector):
        self.until(lambda: self.driver.find_element(By.CSS_SELECTOR, selector))
        self.tab_to(selector)
        self.press(Keys.ENTER)

    def sign_in(self, provider, name):
        """By keyboard, from the sign-in page."""
        claims = {"email": f"{name}@example.com", "email_verified": True}
        provider.put(f"/users/{name}", json=claims).raise_for_status()
        self.follow("#sso")
        self.until(lambda: self.driver.find_element(By.NAME, "sub"))
        self.tab_to("input[name=sub]")
        self.press(name, Keys.ENTER)
        self.sees(claims["email"], ".account")
        self.errors()  # the sign-in page is a 401, and the provider's styles are out of reach

    def look(self, scheme, width):
        """Firefox is always dark."""
        if self._look == (scheme, width):
            return
        self._look = scheme, width
        if self.driver.name == "firefox":
            size = {"width": width, "height": HEIGHT}
            self.driver.browsing_context.set_viewport(self.driver.current_window_handle, size)
            return
        size = {"width": width, "height": HEIGHT, "deviceScaleFactor": 1, "mobile": False}
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)
        features = [{"name": "prefers-color-scheme", "value": scheme}]
        self.driver.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})

    def forget_errors(self):
        """For a test whose requests are meant to fail."""
        self.driver.get("about:blank")
        self.errors()

    def errors(self):
        """Since the last call: a missing asset, a failed script, or anything from outside."""
        lines = [] if self.driver.name == "firefox" else self.driver.get_log("browser")
        return [line["message"] for line in lines if line["level"] == "SEVERE"]

    def value(self, expression, *arguments):
        return self.driver.execute_script(f"return {expression}", *arguments)


def start_console(project):
    port = free_port()
    project.listen(port, "console", env={"HOOKGATE_CONSOLE_PASSWORD": PASSWORD})
    return f"http://127.0.0.1:{port}"


def behind_nginx(project):
    """A console under a prefix and TLS, by the shipped configuration."""
    port = int(start_console(project).rpartition(":")[2])
    proxy = ReverseProxy("nginx", project.directory, [project.port, project.port], port)
    project.processes.append(proxy.process)
    return f"https://127.0.0.1:{proxy.private}/console"


@contextmanager
def chromium(base):
    options = webdriver.ChromeOptions()
    options.binary_location, options.accept_insecure_certs = program("chromium"), True
    for flag in FLAGS + ["--no-sandbox"] * (os.geteuid() == 0):
        options.add_argument(flag)
    with webdriver.Chrome(options, webdriver.ChromeService(program("chromedriver"))) as driver:
        browser = Browser(driver, base)
        browser.look("light", 1280)
        yield browser
        assert browser.errors() == []


class _Geckodriver(webdriver.FirefoxService):
    def send_remote_shutdown_command(self):
        """It has no such command, and Selenium leaves the refusal unclosed, which warns."""


@contextmanager
def firefox(base):
    options = webdriver.FirefoxOptions()
    options.binary_location, options.accept_insecure_certs = program("firefox-esr"), True
    options.enable_bidi = True  # its window cannot be as narrow as a phone, but a viewport can
    options.add_argument("-headless")
    for name, value in PREFERENCES.items():
        options.set_preference(name, value)
    with webdriver.Firefox(options, _Geckodriver(program("geckodriver"))) as driver:
        browser = Browser(driver, base)
        browser.look("dark", 1280)
        yield browser


@pytest.fixture
def browser(project):
    """Chromium, with the password."""
    with chromium(start_console(project)) as browser:
        browser.driver.execute_cdp_cmd("Network.enable", {})
        browser.driver.execute_cdp_cmd("Network.setExtraHTTPHeaders", {"headers": LOGIN})
        yield browser
