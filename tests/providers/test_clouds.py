"""Bedrock, Vertex and Azure through their SDKs, with made-up credentials from loopback."""

import base64
import json
import socket
import struct
import zlib

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from smythe_temporal.providers import load_provider, split_model
from smythe_temporal.spec.errors import BadInput
from smythe_temporal.spec.prices import Usage
from smythe_temporal.spec.provider import Message, ProviderBusy, ProviderUnavailable
from smythe_temporal.worker.models import Models
from tests.providers.server import Answer, Server, failure
from tests.providers.wires import KEY, SIGNATURE, WIRES, ask

TOKEN = "made-up-token-0123456789"
PROFILE = "bedrock:us.anthropic.claude-haiku-4-5-20251001-v1:0"
IN_PROJECT = "projects/acme/locations/europe-west4/publishers"
# Each model, the protocol that it speaks, its path, and how its request is signed.
MODELS = {
    PROFILE: (
        "anthropic",
        "/model/us.anthropic.claude-haiku-4-5-20251001-v1:0/invoke-",
        "/bedrock/",
    ),
    "bedrock:anthropic.claude-sonnet-5-6": ("anthropic", "/v1/messages", "/bedrock-mantle/"),
    "vertex:claude-sonnet-5-6": ("anthropic", f"/v1/{IN_PROJECT}/anthropic/models/claude", TOKEN),
    "vertex:gemini-4-hydrogen": ("gemini", f"/v1beta1/{IN_PROJECT}/google/models/gemini", TOKEN),
    "azure:our-gpt": ("openai", "/openai/v1/responses", KEY),
    "azure:our-claude": ("anthropic", "/anthropic/v1/messages", KEY),
}


@pytest.fixture(scope="session")
def issuer():
    """Stands in for each cloud's token service."""
    server = Server()
    yield server
    server.close()


@pytest.fixture(scope="session")
def service_account(issuer, tmp_path_factory):
    key = rsa.generate_private_key(65537, 2048).private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    account = {"type": "service_account", "client_email": "nobody@example.com"}
    path = tmp_path_factory.mktemp("google") / "account.json"
    path.write_text(json.dumps(account | {"private_key": key.decode(), "token_uri": issuer.url}))
    return path


@pytest.fixture(autouse=True)
def clouds(server, issuer, service_account, monkeypatch, tmp_path):
    """Each SDK finds only these credentials, and a name other than loopback does not resolve."""
    issuer.reset()
    token = {"access_token": TOKEN, "expires_in": 3600, "expires_on": 2**32, "token_type": "Bearer"}
    issuer.answer = Answer(json.dumps(token).encode(), headers={"content-type": "application/json"})
    for name, value in {
        "AWS_REGION": "eu-west-1",
        "AWS_ACCESS_KEY_ID": "AKIAMADEUP",
        "AWS_SECRET_ACCESS_KEY": "made-up-secret",
        "AWS_SESSION_TOKEN": TOKEN,
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": tmp_path / "none",
        "AWS_SHARED_CREDENTIALS_FILE": tmp_path / "none",
        "BOTO_CONFIG": tmp_path / "none",
        "ANTHROPIC_BEDROCK_BASE_URL": server.url,
        "GOOGLE_APPLICATION_CREDENTIALS": service_account,
        "GOOGLE_CLOUD_PROJECT": "acme",
        "GOOGLE_CLOUD_LOCATION": "europe-west4",
        "GOOGLE_VERTEX_BASE_URL": server.url,
        "NO_GCE_CHECK": "true",
        "AZURE_OPENAI_ENDPOINT": f"{server.url}/openai/v1/",
        "AZURE_OPENAI_API_KEY": KEY,
        "AZURE_TOKEN_CREDENTIALS": "ManagedIdentityCredential",
        "IDENTITY_ENDPOINT": issuer.url,
        "IDENTITY_HEADER": "made-up",
        "no_proxy": "*",
        **dict.fromkeys(("ANTHROPIC_API_KEY", "OPENAI_API_KEY", "GOOGLE_API_KEY"), "for-its-maker"),
    }.items():
        monkeypatch.setenv(name, str(value))
    resolve, strays = socket.getaddrinfo, []

    def only_loopback(host, *args, **options):
        if host not in ("127.0.0.1", b"127.0.0.1"):
            strays.append(host)
            raise socket.gaierror(host)
        return resolve(host, *args, **options)

    monkeypatch.setattr(socket, "getaddrinfo", only_loopback)
    yield
    assert not strays


def frame(payload, **headers):
    """One message of AWS's binary event stream."""
    body, head = json.dumps(payload).encode(), b""
    for key, value in headers.items():
        name = f":{key.replace('_', '-')}".encode()
        head += bytes([len(name)]) + name + struct.pack(">BH", 7, len(value)) + value.encode()
    prelude = struct.pack(">II", len(head) + len(body) + 16, len(head))
    message = prelude + struct.pack(">I", zlib.crc32(prelude)) + head + body
    return message + struct.pack(">I", zlib.crc32(message))


def frames(events, last=b""):
    chunks = ({"bytes": base64.b64encode(json.dumps(each).encode()).decode()} for each in events)
    body = b"".join(frame(each, message_type="event", event_type="chunk") for each in chunks)
    headers = {"content-type": "application/vnd.amazon.eventstream", "x-amzn-requestid": "aws-7"}
    return Answer(body + last, headers=headers)


def says(model, *pieces, **options):
    wire = WIRES[MODELS[model][0]]
    if model == PROFILE:
        return frames(wire.events(*pieces, **options))
    return wire.says(*pieces, **options)


async def call(model, provider=None, **options):
    name, id = split_model(model)
    return await (provider or load_provider(name)).complete(ask(model=id, **options))


@pytest.mark.parametrize("model", MODELS)
async def test_a_call_is_signed_sent_and_counted(server, model):
    server.answer, heard = says(model, "Grü", "ße", calls=[("t", {"a": 1})]), []
    reply = await call(model, on_text=heard.append)
    assert (heard, reply.text, reply.tool_calls[0].arguments) == (["Grü", "ße"], "Grüße", {"a": 1})
    assert (reply.usage.input_tokens, reply.usage.output_tokens) == (150, 25)
    assert reply.usage.regional == model.startswith("vertex")
    [received], (_, path, signed) = server.received, MODELS[model]
    assert received.path.startswith(path)
    assert signed in str(received.headers) and "for-its-maker" not in str(received)


@pytest.mark.parametrize("model", MODELS)
async def test_a_turn_goes_back_whole_only_in_its_own_protocol(server, model):
    server.answer = says(model, "ok")
    turn = Message(role="assistant", text="ok", native=(await call(model)).native)
    for other in (each for each in MODELS if each[:4] == model[:4]):
        server.answer = says(other, "ok")
        await call(other, messages=(*ask().messages, turn, *ask().messages))
        assert (SIGNATURE in str(server.sent)) == (MODELS[other][0] == MODELS[model][0])


@pytest.mark.parametrize("model", MODELS)
async def test_an_outage_is_not_retried_and_a_refusal_names_the_credentials(server, model):
    secret = KEY if model.startswith("azure") else TOKEN
    server.first = [failure(503, {"code": 503})]
    server.answer = failure(403, {"code": 403, "message": f"Signed with {secret}"})
    with pytest.raises(ProviderBusy):
        await call(model)
    with pytest.raises(ProviderUnavailable, match=r"with \[key\].*(AWS_PROFILE|gcloud|az login)"):
        await call(model)
    assert len(server.received) == 2


async def test_bedrock_throttles_inside_its_stream(server):
    slow = frame(
        {"message": "Slow"}, message_type="exception", exception_type="throttlingException"
    )
    server.answer = frames([], last=slow)
    with pytest.raises(ProviderBusy, match=r"Slow.*aws-7") as caught:
        await call(PROFILE)
    assert caught.value.rate_limited and caught.value.usage == Usage()


async def test_bedrock_takes_its_own_kind_of_key(server, monkeypatch):
    monkeypatch.setenv("AWS_BEARER_TOKEN_BEDROCK", KEY)
    server.answer = says(PROFILE, "ok")
    await call(PROFILE)
    assert server.received[0].headers["authorization"] == f"Bearer {KEY}"


async def test_a_conversation_is_cached_where_automatic_caching_is_refused(server):
    server.first = [failure(400, {"message": "cache_control: Extra inputs are not permitted"})]
    server.answer = says(PROFILE, "ok")
    await call(PROFILE, cache="conversation")
    assert "cache_control" not in server.sent
    assert "cache_control" in server.sent["messages"][-1]["content"][-1]


@pytest.mark.parametrize("model", ["azure:our-gpt", "azure:our-claude"])
async def test_azure_signs_in_with_entra_when_it_has_no_key(server, issuer, monkeypatch, model):
    pytest.importorskip("azure.identity")
    monkeypatch.delenv("AZURE_OPENAI_API_KEY")
    server.answer, provider = says(model, "ok"), load_provider("azure")
    assert [(await call(model, provider)).text for _ in range(2)] == ["ok", "ok"]
    assert server.received[1].headers["authorization"] == f"Bearer {TOKEN}"
    assert len(issuer.received) == 1 and "for-its-maker" not in str(server.received)


@pytest.mark.parametrize("model", ["vertex:claude-sonnet-5-6", "vertex:gemini-4-hydrogen"])
async def test_credentials_that_are_turned_down_stop_the_run(server, issuer, model):
    issuer.answer = failure(400, "invalid_grant")
    with pytest.raises(ProviderUnavailable, match=r"invalid_grant.*gcloud auth"):
        await call(model)
    assert not server.received


@pytest.mark.parametrize(
    ("model", "variable"),
    [
        (PROFILE, "AWS_REGION"),
        ("vertex:gemini-4-hydrogen", "GOOGLE_CLOUD_PROJECT"),
        ("azure:our-gpt", "AZURE_OPENAI_ENDPOINT"),
    ],
)
def test_a_missing_setting_is_named_before_any_call(monkeypatch, model, variable):
    monkeypatch.delenv(variable)
    with pytest.raises(BadInput, match=variable):
        Models().load(model)


def test_bedrock_says_how_its_ids_are_written():
    with pytest.raises(BadInput, match=r"global\.anthropic"):
        Models().load("bedrock:claude-sonnet-5-6")
