"""A real OpenID provider and the console, both behind Caddy's TLS, and Chromium."""

import json
import shutil
import subprocess
import threading
from contextlib import ExitStack, contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.graphs import gate, until
from tests.support.product import free_port
from tests.support.programs import chromium, conda_program, listens, serving
from tests.web.browser import QUIET

pytestmark = pytest.mark.slow


@contextmanager
def provider(folder, issuer, port, redirect):
    folder.mkdir()
    shutil.copy(Path(__file__).with_name("provider.mjs"), folder)
    install = ["npm", "install", "--silent", "--no-audit", "--prefix", ".", "oidc-provider@9"]
    subprocess.run(install, cwd=folder, check=True)
    with serving(
        ["node", "provider.mjs", issuer, str(port), redirect], folder, lambda: listens(port)
    ):
        yield


@contextmanager
def tls_proxy(folder, routes):
    """Gives the file of the certificate authority that it makes for itself."""
    folder.mkdir()
    options = (
        "admin off\nskip_install_trust\nauto_https disable_redirects\nstorage file_system data"
    )
    sites = (
        f"{url} {{\nbind 127.0.0.1\ntls internal\nreverse_proxy 127.0.0.1:{port}\n}}"
        for url, port in routes.items()
    )
    (folder / "Caddyfile").write_text("\n".join([f"{{\n{options}\npersist_config off\n}}", *sites]))

    def ready():
        return len(list(folder.glob("data/certificates/*/*/*.crt"))) == len(routes)

    with serving([conda_program("caddy", "caddy"), "run"], folder, ready):
        yield folder / "data/pki/authorities/local/root.crt"


@contextmanager
def webhook():
    heard = []

    class Receiver(BaseHTTPRequestHandler):
        def do_POST(self):
            heard.append(json.loads(self.rfile.read(int(self.headers["content-length"]))))
            self.send_response(204)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Receiver) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", heard
        server.shutdown()


def test_a_webhooks_link_leads_through_the_provider_to_its_gate(app, tmp_path):
    # Two hosts, so that the way back from the provider crosses sites as it would in use.
    console, issuer = f"https://localhost:{free_port()}", f"https://127.0.0.1:{free_port()}"
    ports = {console: free_port(), issuer: free_port()}
    with ExitStack() as stack:
        enter = stack.enter_context
        enter(provider(tmp_path / "provider", issuer, ports[issuer], f"{console}/signin/callback"))
        authority, (hook, heard) = enter(tls_proxy(tmp_path / "proxy", ports)), enter(webhook())
        app.env |= {
            "SSL_CERT_FILE": str(authority),
            "SMYTHE_PUBLIC_URL": console,
            "SMYTHE_WEBHOOK_URL": hook,
            "SMYTHE_WEBHOOK_SECRET": "a long secret",
            "SMYTHE_OIDC_ISSUER": issuer,
            "SMYTHE_OIDC_CLIENT_ID": "deals",
            "SMYTHE_OIDC_CLIENT_SECRET": "secret",
            "SMYTHE_OIDC_TENANT_CLAIM": "firm",
            "SMYTHE_OIDC_ROLES": '{"deal-team": ["approve"]}',
        }
        server = app.start("serve", "--port", ports[console])
        until(lambda: "Serving at" in server.log() or server.poll() is not None)
        assert server.poll() is None, server.log()
        work = app.graph([gate("signoff", label="Ship it?", approvers=["ann@acme.example"])])
        app.ok("run", work, "--id", "deal", "--tenant", "acme", "--detach")
        link = until(lambda: next((each["url"] for each in heard if each["url"]), None))
        assert link.startswith(console)

        expect.set_options(timeout=60_000)
        browser = enter(sync_playwright()).chromium.launch(executable_path=chromium(), args=QUIET)

        def follow_link_as(person):
            page = browser.new_context(ignore_https_errors=True).new_page()
            asked = []
            page.on("request", lambda sent: asked.append(sent.url))
            page.goto(link)
            page.screenshot(path=tmp_path / "signin.png")
            page.get_by_role("link", name="Continue with your organisation").click()
            page.locator("[name=login]").fill(person)
            page.locator("[name=password]").fill("any")
            page.get_by_role("button", name="Sign-in").click()
            page.get_by_role("button", name="Continue").click()
            page.wait_for_url(f"{console}/**")
            assert all(each.startswith((console, issuer, "data:")) for each in asked)
            return page, next(each for each in asked if "/signin/callback" in each)

        page, _ = follow_link_as("cy")
        expect(page.get_by_role("alert")).to_contain_text("gives you no roles")
        page, used = follow_link_as("bo")
        expect(page.get_by_text("bo@rival.example · rival")).to_be_visible()
        assert page.goto(link).status == 404
        assert page.goto(used).status == 403, "an attempt serves once, in its own browser"

        page, _ = follow_link_as("ann")
        expect(page.get_by_role("heading", name="Ship it?")).to_be_visible()
        ours = page.context.cookies(console)
        assert [(each["secure"], each["httpOnly"]) for each in ours] == [(True, True)]
        page.get_by_role("button", name="Approve").click()
        decided = until(
            lambda: json.loads(app.call("status", "deal", "--json").stdout)["decisions"]
        )
        assert [each["by"] for each in decided] == ["ann@acme.example"]
        app.ok("token", "revoke", "ann@acme.example")
        page.goto(f"{console}/runs")
        expect(page.get_by_role("heading", name="Sign in")).to_be_visible()
