"""What an embedding provider is, and one that runs a small model on this machine."""

import asyncio
import threading
from collections.abc import Sequence
from importlib.util import find_spec
from typing import Any, Protocol

from platformdirs import user_cache_path

from smythe_temporal.spec.errors import BadInput, missing_extra

MINI_LM = "Xenova/all-MiniLM-L6-v2"

_loading = threading.Lock()


class EmbeddingProvider(Protocol):
    """A model that turns texts into vectors, so that memory can recall by meaning."""

    name: str
    """Vectors are kept under this name, so it must change when the model does."""

    async def embed(self, texts: Sequence[str]) -> Sequence[Sequence[float]]:
        """Returns one vector for each text, all of one length."""


class FastEmbedProvider:
    """An embedding provider that runs a small model on this machine.

    Downloads its model on first use. `options` go to `fastembed.TextEmbedding`.
    """

    def __init__(self, model: str = MINI_LM, **options: Any) -> None:
        if not find_spec("fastembed"):
            raise missing_extra("FastEmbedProvider", "embeddings")
        self.name = model
        self._options = {"cache_dir": str(user_cache_path("smythe-temporal") / "models"), **options}
        self._model: Any = None

    async def embed(self, texts: Sequence[str]) -> Sequence[Sequence[float]]:
        """Returns one vector for each text."""
        return await asyncio.to_thread(self.vectors, list(texts))

    def vectors(self, texts: list[str]) -> list[list[float]]:
        """Does what `embed` does, for code that does not await."""
        with _loading:
            self._model = self._model or self._load()
        return [vector.tolist() for vector in self._model.embed(texts, batch_size=16)]

    def _load(self) -> Any:
        from fastembed import TextEmbedding
        from fastembed.common.model_description import ModelSource, PoolingType

        if all(each["model"] != MINI_LM for each in TextEmbedding.list_supported_models()):
            TextEmbedding.add_custom_model(
                MINI_LM, PoolingType.MEAN, True, ModelSource(hf=MINI_LM), dim=384
            )
        try:
            return TextEmbedding(self.name, **self._options)
        except ValueError as error:
            raise BadInput(
                f"The embedding model {self.name!r} cannot be loaded: {error} Check its name and "
                "the way to huggingface.co, or give its folder as specific_model_path."
            ) from error
