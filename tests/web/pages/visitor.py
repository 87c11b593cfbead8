"""A person at the console, as its browser tests drive one."""

import os
from dataclasses import dataclass
from pathlib import Path

import pytest
from playwright.async_api import Page

from smythe_temporal.storage.tokens import ROLES
from smythe_temporal.web.common import path
from tests.web.site import Site

PATIENCE_MS = int(os.environ.get("BROWSER_PATIENCE_MS", 60_000))
IN_THE_BROWSER = [pytest.mark.slow, pytest.mark.asyncio(loop_scope="session")]
MARKUP = "<img src=x onerror=alert(1)>"


@dataclass
class Visitor:
    page: Page
    site: Site
    folder: Path

    async def token(self, name, roles=ROLES):
        return (await self.site.bearer(name, roles))["Authorization"].removeprefix("Bearer ")

    async def become(self, name, roles=ROLES):
        """Signs in as another tab would, and leaves this page as it is."""
        form, own = {"token": await self.token(name, roles)}, {"Origin": self.site.url}
        await self.page.request.post("/signin", form=form, headers=own, max_redirects=0)

    async def open(self, *segments):
        await self.page.goto(path(*segments) or "/")

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def link(self, name):
        return self.page.get_by_role("link", name=name)

    def field(self, label):
        return self.page.get_by_label(label)

    def __getitem__(self, selector):
        return self.page.locator(selector)

    async def follow(self, target):
        """Waits for the next page's script and styles too, which its text can come before."""
        async with self.page.expect_event("load"):
            await target.click()

    async def send_again(self, sent):
        """As a browser that runs no script does at a second click."""
        form = {"Origin": self.site.url, "Content-Type": "application/x-www-form-urlencoded"}
        return await self.page.request.post(sent.url, data=sent.post_data, headers=form)

    async def look(self, name):
        """Saves the page at a phone's and a desk's width. On neither may it scroll sideways."""
        for width in (390, 1200):
            await self.page.set_viewport_size({"width": width, "height": 850})
            await self.page.screenshot(path=self.folder / f"{name}-{width}.png", full_page=True)
            assert await self.page.evaluate("document.documentElement.scrollWidth") <= width, name
