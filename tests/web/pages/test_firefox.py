"""The console's main path in Debian's Firefox. Playwright drives only newer ones, or its own."""

import asyncio
import json
import os
from contextlib import contextmanager

from selenium import webdriver
from selenium.common import NoSuchElementException, StaleElementReferenceException
from selenium.webdriver import Keys
from selenium.webdriver.common.by import By
from selenium.webdriver.support.wait import WebDriverWait

from tests.support.abstracter import write
from tests.support.graphs import gate
from tests.support.programs import conda_program, debian_program
from tests.web.contracts import FILES, TABLE, reader
from tests.web.pages.visitor import IN_THE_BROWSER, PATIENCE_MS

pytestmark = IN_THE_BROWSER
# With these it looks up no name, and opens no connection but to this machine.
QUIET = {"network.dns.disabled": True, "network.proxy.type": 0, "network.trr.mode": 5}
LOCAL_ONLY = {"MOZ_DISABLE_NONLOCAL_CONNECTIONS": "1"}


@contextmanager
def firefox(home):
    options = webdriver.FirefoxOptions()
    options.binary_location = debian_program("firefox-esr")
    options.add_argument("--headless")
    for name, value in QUIET.items():
        options.set_preference(name, value)
    # Given its driver's path, Selenium neither downloads nor reports anything.
    service = webdriver.FirefoxService(
        str(conda_program("geckodriver", "geckodriver")),
        env={**os.environ, **LOCAL_ONLY, "HOME": str(home)},
    )
    with webdriver.Firefox(options, service) as browser:
        browser.set_window_size(1200, 950)
        yield browser


def review(browser, url, token, folder):
    passing = [NoSuchElementException, StaleElementReferenceException]
    wait = WebDriverWait(browser, PATIENCE_MS / 1000, 0.1, passing)

    def find(selector, text="", then=lambda element: None):
        def found(_):
            if browser.execute_script("return document.readyState") != "complete":
                return None
            for each in browser.find_elements(By.CSS_SELECTOR, selector):
                if each.is_displayed() and text in each.text:
                    then(each)
                    return each
            return None

        return wait.until(found, f"No {selector} has the text {text!r}.")

    def click(selector, text=""):
        def press(element):
            browser.execute_script("arguments[0].scrollIntoView({block: 'center'})", element)
            element.click()

        find(selector, text, press)

    browser.get(url)
    find("#token").send_keys(token, Keys.ENTER)
    click("a", "New run")
    click("[href$='=terms']")
    find("[type=file]").send_keys("\n".join(str(folder / name) for name in FILES))
    click("button", "See the estimate")
    click("button", "Start the run")
    click("a", "Review signoff")

    click("th a", "Notice days")
    find("tbody tr:first-child th", "cedar.txt")
    find("[data-cell*='cedar.txt/change_of_control']").send_keys(Keys.RIGHT)
    browser.switch_to.active_element.send_keys(Keys.ENTER)
    find("dialog mark", "shall not exceed $90,000")
    amount = find("dialog [name=value]")
    amount.send_keys(" or so")
    find("[data-verdict]", "Write an amount")
    amount.clear()
    amount.send_keys("$90,000")
    click("button", "Cite source 1")
    find("[data-verdict]", "USD 90,000")
    browser.save_screenshot(folder / "cell.png")
    click("button", "Done")
    wait.until_not(lambda _: browser.find_elements(By.CSS_SELECTOR, "dialog[open]"))
    browser.save_full_page_screenshot(str(folder / "gate.png"))
    click("button", "Approve with 1 correction")
    click("a", "Open the report")
    return find(".report article").text, find(".report #decisions").text


async def test_from_signing_in_to_the_corrected_report(site, sim, tmp_path, monkeypatch):
    def in_firefox():
        with firefox(tmp_path) as browser:
            return review(browser, site.url, site.secret, tmp_path)

    graph = {"nodes": [TABLE, gate("signoff", ["contracts"])]}
    write(tmp_path, {**FILES, "terms.yaml": json.dumps(graph)})
    monkeypatch.setattr(sim, "brain", reader(sim))
    monkeypatch.setitem(site.service.swarm.toolbox.graphs, "terms", tmp_path / "terms.yaml")
    table, decisions = await asyncio.to_thread(in_firefox)
    assert "USD 90,000 (edited)" in table and "shall not exceed $90,000" in table
    assert "approved by ana" in decisions and "USD 900,000" in decisions
