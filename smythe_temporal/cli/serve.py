"""`worker`, `server`, `serve`, and the `token` commands."""

import asyncio
import json
import re
import sys
from contextlib import AsyncExitStack, suppress
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from smythe_temporal.cli.common import (
    App,
    AsJson,
    ModelName,
    columns,
    emit,
    freeze_imports,
    load_swarm,
    run_async,
    say,
)
from smythe_temporal.spec.errors import BadInput, SmytheError, missing_extra

if TYPE_CHECKING:
    from smythe_temporal.client.swarm import Swarm
    from smythe_temporal.storage.tokens import Token, Tokens


commands = typer.Typer()

PORT = 8400
TaskQueue = Annotated[str | None, typer.Option(metavar="Q", help="[default: smythe]")]


@commands.command()
def worker(
    app: App = None,
    task_queue: TaskQueue = None,
    docs_root: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Runs may read the folders under this.")
    ] = None,
    max_calls: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Calls in flight per provider.")
    ] = None,
    max_budget: Annotated[
        str | None, typer.Option(metavar="USD", help="A cap on every run's budget.")
    ] = None,
    drain: Annotated[
        float, typer.Option(min=0, metavar="SECONDS", help="How long calls may take on SIGTERM.")
    ] = 600,
    health: Annotated[
        str | None, typer.Option(metavar="HOST:PORT", help="Answer HTTP probes while polling.")
    ] = None,
) -> None:
    """Take runs from the shared queue until told to stop."""
    from smythe_temporal.runtime.worker import answering_probes

    swarm = load_swarm(app, task_queue)

    async def serve() -> None:
        async with swarm.worker(max_calls, max_budget, drain, docs_root), answering_probes(health):
            freeze_imports()
            say(f"Taking runs from the queue {swarm.task_queue!r}.")
            await _until_interrupted()
            say("Finishing the calls in flight. A second signal drops them.")

    run_async(serve())


@commands.command()
def server(
    port: Annotated[int, typer.Option(min=1, max=65535, metavar="N", help="For clients.")] = 7233,
    ui_port: Annotated[
        int | None, typer.Option(min=1, max=65535, metavar="N", help="[default: port + 1000]")
    ] = None,
) -> None:
    """Keep the embedded server up, with Temporal's web UI."""
    from smythe_temporal.runtime.connection import standing_server
    from smythe_temporal.runtime.settings import Settings

    async def serve() -> None:
        async with standing_server(Settings.from_environment(), port, ui_port) as ui:
            say(f"Temporal is at 127.0.0.1:{port}, and its web UI at http://127.0.0.1:{ui}")
            await _until_interrupted()

    run_async(serve())


async def _until_interrupted() -> None:
    with suppress(asyncio.CancelledError):
        await asyncio.Event().wait()


token = typer.Typer(help="Make, list and revoke the tokens of `serve`.", no_args_is_help=True)
commands.add_typer(token, name="token")


@commands.command()
def serve(
    port: Annotated[int, typer.Option(min=0, max=65535, metavar="N", help="0: any.")] = PORT,
    host: Annotated[
        str, typer.Option(metavar="ADDRESS", help="Put TLS in front of any other.")
    ] = "127.0.0.1",
    worker: Annotated[bool, typer.Option(help="Also start a worker for the shared queue.")] = True,
    app: App = None,
    model: ModelName = None,
    task_queue: TaskQueue = None,
    max_budget: Annotated[
        str | None,
        typer.Option(
            metavar="USD", help="The cap on every run. [default: a token may ask for 1000]"
        ),
    ] = None,
    codec_origin: Annotated[
        str, typer.Option(metavar="URL", help="Temporal's web UI, to let it call /codec.")
    ] = "",
) -> None:
    """Serve the HTTP API and the console."""
    try:
        from smythe_temporal.web.app import listen, serving
    except ModuleNotFoundError:
        raise missing_extra("`serve`", "web") from None
    from smythe_temporal.cli.address import announced
    from smythe_temporal.cli.companion import companion
    from smythe_temporal.runtime.connection import connect
    from smythe_temporal.spec.graph_file import load_graph
    from smythe_temporal.spec.parsing import parse
    from smythe_temporal.web.runs import Submission
    from smythe_temporal.web.service import Ceiling, Service
    from smythe_temporal.web.sso import OidcSettings, SingleSignOn

    ceiling = Ceiling(parse(Submission, {"max_budget_usd": max_budget}).max_budget_usd)
    if codec_origin and not re.fullmatch(r"https?://[^/*]+/?", codec_origin):
        raise BadInput("--codec-origin is a scheme and a host, such as http://127.0.0.1:8233.")
    listener = listen(host, port)
    swarm = load_swarm(app, task_queue)
    oidc = OidcSettings.from_environment()
    sso = SingleSignOn(oidc, swarm.settings.public_url) if oidc else None
    for file in swarm.toolbox.graphs.values():
        load_graph(file)  # so that the operator hears of a mistake, and not a caller
    here = {"0.0.0.0": "127.0.0.1", "::": "[::1]"}.get(host, f"[{host}]" if ":" in host else host)
    address = f"http://{here}:{listener.getsockname()[1]}"

    given = {"--app": app, "--task-queue": swarm.task_queue, "--max-budget": max_budget}
    worker_options = [f"{name}={value}" for name, value in given.items() if value]

    async def main() -> None:
        async with connect(swarm.settings) as connection, AsyncExitStack() as stack:
            service = Service(
                connection, swarm, _tokens(), model, codec_origin.rstrip("/"), ceiling, sso, worker
            )
            news = [_model_news(swarm, model)] if worker else []
            process = await stack.enter_async_context(companion(worker_options)) if worker else None
            await stack.enter_async_context(serving(service, listener))
            base = swarm.settings.public_url or address
            news.append(f"Sign in: {base}/signin" if sso else await _welcome(service.tokens, base))
            stack.enter_context(announced(swarm.settings, base))
            stack.callback(asyncio.create_task(service.directory.keep_up()).cancel)
            say("\n".join([*news, f"Serving at {address}"]))
            with suppress(asyncio.CancelledError):
                await (process or asyncio.Event()).wait()
                raise SmytheError(
                    "The worker has stopped. Mend what it said above, and start again."
                )
            say("Finishing the requests in flight.")

    run_async(main())


@token.command()
def create(
    name: Annotated[str, typer.Argument(help="Whose it is. Decisions are made in this name.")],
    role: Annotated[
        list[str] | None,
        typer.Option(
            metavar="R", help="view, submit, approve or delete; several allowed. [default: view]"
        ),
    ] = None,
    tenant: Annotated[str, typer.Option(metavar="T", help="acme, or acme/legal.")] = "default",
    days: Annotated[
        int | None, typer.Option(min=1, max=36500, metavar="N", help="It expires after these.")
    ] = None,
) -> None:
    """Print a new token. It cannot be shown again."""
    from smythe_temporal.cli.address import served_at
    from smythe_temporal.runtime.settings import Settings
    from smythe_temporal.spec.parsing import parse
    from smythe_temporal.storage.tokens import Grant

    roles = [each.strip() for given in role or ["view"] for each in given.split(",")]
    grant = parse(Grant, {"name": name, "tenant": tenant, "roles": roles})
    made, secret = asyncio.run(_tokens().create(grant, timedelta(days) if days else None))
    settings = Settings.from_environment()
    base = settings.public_url or served_at(settings) or f"http://127.0.0.1:{PORT}"
    link = _sign_in_link(base, secret) if sys.stderr.isatty() else f"paste it at {base}/signin"
    say(f"Made {_described(made)}.\nSign in: {link}")
    emit(secret)


@token.command("list")
def list_(as_json: AsJson = False) -> None:
    """List tokens, without their secrets."""

    tokens = asyncio.run(_tokens().all())
    rows = [[t.id, t.name, t.tenant, ",".join(t.roles), _validity(t)] for t in tokens]
    if as_json:
        emit(json.dumps([{**t.model_dump(mode="json"), "valid": t.is_valid} for t in tokens]))
    elif rows:
        emit("\n".join(columns([["ID", "NAME", "TENANT", "ROLES", "STATE"], *rows])))
    else:
        say("There are no tokens. Make one with: smythe-temporal token create NAME")


@token.command()
def revoke(
    which: Annotated[str, typer.Argument(metavar="ID|NAME", help="A name ends all its tokens.")],
    tenant: Annotated[str | None, typer.Option(metavar="T", help="Only in this tenant.")] = None,
) -> None:
    """End a token and its console sessions, at once."""
    for ended in asyncio.run(_tokens().revoke(which, tenant)):
        say(f"Revoked {_described(ended)}.")


def _tokens() -> "Tokens":
    from smythe_temporal.runtime.settings import Settings
    from smythe_temporal.storage.tokens import Tokens

    return Tokens(Settings.from_environment().database())


async def _welcome(tokens: "Tokens", base: str) -> str:
    """Makes the first token only for a terminal: a log is kept, and read by others."""
    from smythe_temporal.client.control import this_user
    from smythe_temporal.storage.tokens import ROLES, Grant

    if not sys.stderr.isatty() or await tokens.all():
        return "For a sign-in link: smythe-temporal token create NAME --role view,submit,approve"
    name = "admin"
    with suppress(BadInput):
        name = this_user()
    made, secret = await tokens.create(Grant(name=name, roles=list(ROLES)))
    return f"Made {_described(made)}. It is shown only now.\nSign in: {_sign_in_link(base, secret)}"


def _model_news(swarm: "Swarm", model: str | None) -> str:
    try:
        return f"A run that names no model uses {swarm.toolbox.models.full_name(model)}."
    except BadInput as error:
        if model:
            raise
        return f"A run that names no model will fail. {error}"


def _sign_in_link(base: str, secret: str) -> str:
    """A browser sends no fragment, so the token reaches no server's log."""
    return f"{base}/signin#{secret}"


def _described(token: "Token") -> str:
    return (
        f"the token {token.id} for {token.name} (tenant {token.tenant}; {', '.join(token.roles)})"
    )


def _validity(token: "Token") -> str:
    if token.ends_at is None:
        return "valid"
    return f"{'valid until' if token.is_valid else 'ended'} {token.ends_at:%Y-%m-%d %H:%M} UTC"
