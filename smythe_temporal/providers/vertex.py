"""Gemini and Claude on Google's Vertex AI, with Application Default Credentials."""

from anthropic import AsyncAnthropicVertex

from smythe_temporal.providers._base import CloudProvider
from smythe_temporal.providers._http import Json
from smythe_temporal.providers.anthropic import AnthropicProvider
from smythe_temporal.providers.gemini import GeminiProvider
from smythe_temporal.providers.lookup import Account, first_set
from smythe_temporal.spec.errors import BadInput

_SIGN_IN = (
    "Run `gcloud auth application-default login` or set GOOGLE_APPLICATION_CREDENTIALS, "
    "and check that the project may use this model in this location."
)


def _project() -> str:
    if project := first_set("GOOGLE_CLOUD_PROJECT", "ANTHROPIC_VERTEX_PROJECT_ID"):
        return project
    raise BadInput("The provider 'vertex' has no project. Set GOOGLE_CLOUD_PROJECT.")


def _location() -> str:
    return first_set("GOOGLE_CLOUD_LOCATION", "CLOUD_ML_REGION") or "global"


class _VertexClaude(AnthropicProvider):
    name = "vertex"
    sign_in = _SIGN_IN

    def _set_up(self, account: Account) -> None:
        self._regional = _location() != "global"
        self._messages = AsyncAnthropicVertex(
            project_id=_project(),
            region=_location(),
            base_url=account.base_url and f"{account.base_url.rstrip('/')}/v1",
            max_retries=0,
            open_telemetry=False,
            http_client=self._http,
        ).messages

    def _is_regional(self, usage: Json) -> bool:
        return self._regional


class _VertexGemini(GeminiProvider):
    name = "vertex"
    sign_in = _SIGN_IN

    def _set_up(self, account: Account) -> None:
        from google.genai import Client  # Here, so that a missing extra has been named by now.

        self._client = Client(
            enterprise=True, project=_project(), location=_location(), http_options=self._options()
        )
        self._storage = {}  # Vertex has no such setting.
        self._regional = _location() != "global"


class VertexProvider(CloudProvider):
    """The provider of `vertex:ID` models, in the environment's project and location."""

    name = "vertex"
    _kinds = _VertexClaude, _VertexGemini
