"""Debian's Chromium, driven by Playwright, and the `serve` command for it to visit."""

import getpass
import re
from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

from tests.support.graphs import until
from tests.support.programs import chromium

QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-sync"]
QUIET += ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost"]


def serve(app, *args):
    """The process, its address, and the sign-in link of a new token with every role."""
    secret = app.ok("token", "create", getpass.getuser(), "--role", "submit,approve").strip()
    server = app.start("serve", "--port", 0, *args)
    until(lambda: "Serving at" in server.log() or server.poll() is not None)
    assert server.poll() is None, server.log()
    url = re.search(r"Serving at (\S+)", server.log())[1]
    return server, url, f"{url}/signin#{secret}"


@contextmanager
def signed_in(url, link):
    """A page that fails the test if it errs, breaks its policy or asks another host."""
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium(), args=QUIET)
        page, faults = browser.new_page(viewport={"width": 1200, "height": 850}), []
        page.set_default_timeout(60_000)
        page.on("pageerror", faults.append)
        page.on("console", lambda said: "Policy" in said.text and faults.append(said.text))
        page.on("request", lambda sent: sent.url.startswith((url, "data:")) or faults.append(sent))
        page.goto(link)
        page.get_by_label("Token").press("Enter")
        page.wait_for_url(f"{url}/")
        yield page
        assert not faults


def follow(page, link):
    """Waits for the next page's script and styles too, which its text can come before."""
    with page.expect_event("load"):
        link.click()


def look(page, folder, name):
    """Saves the page at a desk's and a phone's width. On neither may it scroll sideways."""
    page.wait_for_load_state()
    for width in (390, 1200):
        page.set_viewport_size({"width": width, "height": 850})
        page.screenshot(path=folder / f"{name}-{width}.png", full_page=True)
        assert page.evaluate("document.documentElement.scrollWidth") <= width, name
