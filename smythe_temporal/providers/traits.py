"""What a model's id says about it, which no price table or SDK lists."""

import re

from smythe_temporal.spec.provider import ModelTraits

# The first match counts. Ids are searched, since clouds and gateways put prefixes before them.
_FAMILIES = (
    (r"-image|dall-e|nano-banana", False, None),
    (r"claude-[a-z]+-([5-9]|\d\d)(\b|$)", True, 128_000),
    (r"claude-opus-4-[6-9]", False, 128_000),
    (r"claude-(sonnet-4|haiku-4|opus-4-5)", False, 64_000),
    (r"claude-opus-4", False, 32_000),
    (r"gpt-[\d.]+-chat|gpt-4o", False, 16_384),
    (r"gpt-4\.1", False, 32_768),
    (r"gpt-([5-9]|1\d)", True, 128_000),
    (r"(^|/)o\d(-|$)", True, 100_000),
    (r"gemini-(2\.5|[3-9])", True, 65_536),
    (r"gpt-oss|deepseek-(r1|reasoner)|qwq|qwen3|magistral|thinking", True, None),
)


def traits_of(model: str) -> ModelTraits:
    """Returns what is known of a model, named with or without its provider."""
    for family, thinks, most in _FAMILIES:
        if re.search(family, model.replace(":", "/"), re.IGNORECASE):
            return ModelTraits(thinks=thinks, max_output_tokens=most)
    return ModelTraits()
