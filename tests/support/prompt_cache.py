"""The providers' rules for their prompt caches, as their documentation gives them.

- A prefix is the model, the tools, the schema and the effort, then the system prompt's blocks and
  the messages'. It ends at a marked block, and a request has four marks at most.
- A mark finds an entry that ends at it, or at one of the 20 blocks before it. All that is marked
  beyond the longest entry found is written.
- A prefix below the model's minimum is neither written nor charged as such.
- An entry exists once its request has begun to answer, and lasts from its last use.
"""

import hashlib
import json
import time
from dataclasses import dataclass, field

WRITE, READ = 1.25, 0.1
"""Times the price of input."""
MARKS = ("cache_control", "prompt_cache_breakpoint")
LOOKBACK = 20


@dataclass
class Use:
    read: int = 0
    written: int = 0
    keys: list = field(default_factory=list)


class PromptCache:
    def __init__(self):
        self.is_on, self.life_s = True, None
        self._expiry = {}

    def use(self, request, text_of):
        """What a request that arrives now reads and writes, in tokens."""
        blocks = _blocks(request)
        marks = [n for n, block in enumerate(blocks) if any(mark in block for mark in MARKS)]
        marks += [len(blocks) - 1] * ("cache_control" in request)
        assert len(marks) <= 4
        if not (marks and self.is_on):
            return Use()
        head = [request.get(key) for key in ("model", "output_config", "text", "reasoning")]
        hash, size, prefixes = hashlib.sha256(json.dumps(head).encode()), 0, []
        for block in blocks:
            plain = json.dumps({k: v for k, v in block.items() if k not in MARKS})
            hash.update(plain.encode())
            size += len(plain if "input_schema" in block else text_of(block))
            prefixes.append((hash.hexdigest(), size // 4))
        marks = [n for n in marks if prefixes[n][1] >= _fewest_tokens(request["model"])]
        near = (x for n in marks for x in prefixes[max(n - LOOKBACK, 0) : n + 1])
        found = [x for x in near if self._expiry.get(x[0], 0) > time.monotonic()]
        key, read = max(found, key=lambda x: x[1], default=(None, 0))
        marked = max((prefixes[n][1] for n in marks), default=0)
        return Use(read, marked - read, [key, *(prefixes[n][0] for n in marks)])

    def begin(self, request, use):
        """The request has begun to answer."""
        life_s = self.life_s or (1800 if request["model"].startswith("gpt-") else 300)
        self._expiry |= dict.fromkeys(filter(None, use.keys), time.monotonic() + life_s)


def _fewest_tokens(model):
    return 4096 if "haiku-4-5" in model else 1024 if model.startswith("gpt-") else 512


def _blocks(request):
    def of(content):
        if isinstance(content, str):
            return [{"text": content}]
        return [
            x for each in content or [] for x in (of(each["content"]) if "role" in each else [each])
        ]

    return [*request.get("tools", []), *of(request.get("system")), *of(request["messages"])]
