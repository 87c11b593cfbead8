"""Claude on Amazon Bedrock, with the credentials that the AWS SDK finds."""

import re
from importlib.util import find_spec
from typing import Any

from anthropic import AsyncAnthropicBedrock, AsyncAnthropicBedrockMantle
from anthropic.resources import AsyncMessages

from smythe_temporal.providers._http import Json
from smythe_temporal.providers.anthropic import AnthropicProvider
from smythe_temporal.providers.lookup import Account
from smythe_temporal.spec.errors import BadInput, missing_extra

# Such an id, with no region before it and no version after it, is served by the newer endpoint.
_ON_MANTLE = re.compile(r"anthropic\.claude-[a-z]+(-\d{1,2})+")


async def _pass_on(request: Any, call_next: Any) -> Any:
    return await call_next(request)


class BedrockProvider(AnthropicProvider):
    """The provider of `bedrock:ID` models: a model id, an inference profile or a profile's ARN."""

    name = "bedrock"
    sign_in = (
        "Check the AWS credentials (AWS_PROFILE, AWS_ACCESS_KEY_ID or AWS_BEARER_TOKEN_BEDROCK), "
        "and that they may invoke this model in this region."
    )

    def _set_up(self, account: Account) -> None:
        if not find_spec("boto3"):
            raise missing_extra("A Bedrock model", "bedrock")
        options: Json = {
            "api_key": account.key or None,
            "base_url": account.base_url,
            "max_retries": 0,
            "open_telemetry": False,
            "http_client": self._http,
        }
        try:
            # With any middleware, the SDK turns AWS's binary frames into server-sent events.
            runtime = AsyncAnthropicBedrock(middleware=[_pass_on], **options)
        except Exception as error:  # The SDK's for no region, or botocore's for a bad profile.
            raise BadInput(
                f"Bedrock is not set up. Set AWS_REGION, or check AWS_PROFILE. {error}"
            ) from None
        self._messages = runtime.messages
        self._mantle = AsyncAnthropicBedrockMantle(
            aws_region=runtime.aws_region, **options
        ).messages

    def objection_to(self, model_id: str) -> str | None:
        """Says why no request may be sent for this model, if it is not one of Claude's."""
        if "anthropic." in model_id or model_id.startswith("arn:"):
            return None
        return (
            f"bedrock:{model_id} is not the Bedrock id of a Claude model. Write it as in "
            "bedrock:global.anthropic.claude-sonnet-5-6. For another maker's model, use "
            "openai-chat:ID with OPENAI_BASE_URL set to Bedrock's compatible endpoint."
        )

    def _messages_for(self, model_id: str) -> AsyncMessages:
        return self._mantle if _ON_MANTLE.fullmatch(model_id) else self._messages

    def _is_regional(self, usage: Json) -> bool:
        return False  # A regional id has a price of its own.
