import subprocess
import sys

import pytest

from smythe_temporal.providers import default_model, known_price, load_provider, split_model
from smythe_temporal.spec.errors import BadInput
from smythe_temporal.spec.provider import ProviderRejected
from smythe_temporal.worker.models import Models
from tests.providers.wires import KEY, ask

VARIABLES = {
    "anthropic": ("ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL"),
    "openai": ("OPENAI_API_KEY", "OPENAI_BASE_URL"),
    "openai-chat": ("OPENAI_API_KEY", "OPENAI_BASE_URL"),
    "gemini": ("GEMINI_API_KEY", "GOOGLE_GEMINI_BASE_URL"),
}


@pytest.mark.parametrize(
    ("model", "parts"),
    [
        ("offline", ("offline", "offline")),
        ("claude-haiku-4-5", ("anthropic", "claude-haiku-4-5")),
        ("gpt-6-luna", ("openai", "gpt-6-luna")),
        ("o3", ("openai", "o3")),
        (" gemini-4-carbon ", ("gemini", "gemini-4-carbon")),
        ("openai:ft:gpt-4o:acme::7", ("openai", "ft:gpt-4o:acme::7")),
        ("openai-chat:meta/llama3:8b", ("openai-chat", "meta/llama3:8b")),
    ],
)
def test_a_name_tells_its_provider(model, parts):
    assert split_model(model) == parts


@pytest.mark.parametrize(
    ("model", "fix"),
    [
        ("llama3:8b", "openai-chat:ID"),
        ("", "anthropic:ID"),
        ("antropic:claude-x", "Did you mean 'anthropic'"),
        ("gemini:", "gemini:ID"),
    ],
)
def test_any_other_name_gets_the_fix(model, fix):
    with pytest.raises(BadInput, match=fix):
        split_model(model)


@pytest.mark.parametrize("name", ["anthropic", "openai", "gemini"])
def test_the_default_model_follows_the_key_and_has_a_price(name, monkeypatch):
    monkeypatch.setenv(VARIABLES[name][0], KEY)
    provider_name, model_id = split_model(default_model())
    assert provider_name == name and known_price(name, model_id).output > 0


def test_offline_is_never_chosen_silently(monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", " ")
    with pytest.raises(BadInput, match="--model offline"):
        default_model()


async def test_a_provider_is_set_up_from_the_environment(name, wire, server, monkeypatch):
    for variable, value in zip(VARIABLES[name], (f"{KEY}\n", server.url), strict=True):
        monkeypatch.setenv(variable, value)
    provider = load_provider(name)
    assert provider.name == name and not server.connections
    server.answer = wire.says("ok")
    assert (await provider.complete(ask())).text == "ok"


def test_a_missing_key_names_its_variable(name):
    with pytest.raises(BadInput, match=VARIABLES[name][0]):
        load_provider(name)


@pytest.mark.parametrize("base_url", ["localhost:8080", "http://", "http://127.0.0.1:port"])
def test_a_bad_address_names_its_variable(name, wire, base_url):
    with pytest.raises(BadInput, match=VARIABLES[name][1]):
        wire.provider(api_key=KEY, base_url=base_url)


def test_a_mangled_key_is_refused_without_being_shown(wire):
    with pytest.raises(BadInput, match="character") as caught:
        wire.provider(api_key=f"{KEY}\n{KEY}")
    assert KEY not in str(caught.value)


def test_a_missing_extra_gives_the_install_command(monkeypatch):
    monkeypatch.setenv("GEMINI_API_KEY", KEY)
    monkeypatch.setitem(sys.modules, "google.genai", None)
    monkeypatch.delitem(sys.modules, "smythe_temporal.providers.gemini")
    with pytest.raises(BadInput, match=r"pip install .*\[gemini\]"):
        load_provider("gemini")


def test_nothing_slow_is_imported_before_it_is_needed():
    program = """
import contextlib, sys
from smythe_temporal.providers import known_price, load_provider
load_provider("offline"), known_price("offline", "offline")
with contextlib.suppress(ValueError):
    load_provider("anthropic")
print(sorted({"anthropic", "openai", "google.genai", "genai_prices"} & sys.modules.keys()))
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "[]"


@pytest.mark.parametrize(
    "model",
    ["openai-chat:local", "openai-chat:gpt-oss-20b", "openai:llama3", "anthropic:qwen3-coder"],
)
async def test_somebodys_own_model_is_not_sent_to_a_provider_by_default(model, monkeypatch):
    name, id = split_model(model)
    monkeypatch.setenv(VARIABLES[name][0], KEY)
    provider = load_provider(name)
    monkeypatch.setattr(provider, "_stream", lambda _: pytest.fail("It would have been sent."))
    with pytest.raises(ProviderRejected, match=VARIABLES[name][1]):
        await provider.complete(ask(model=id))
    with pytest.raises(BadInput, match=VARIABLES[name][1]):  # as a run's first check asks
        Models().load(model)


@pytest.mark.parametrize("id", ["gpt-6-luna", "o3", "ft:gpt-4o:acme::7", "gpt-image-2"])
def test_openais_own_models_need_no_address(id, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    assert Models().load(f"openai-chat:{id}")[1] == id
