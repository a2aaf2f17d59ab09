"""Anthropic's Messages, direct or through Bedrock, Vertex or Foundry."""

from __future__ import annotations

import base64
from dataclasses import dataclass, field
from typing import Any

from pytest_realism.jury.protocol import (
    CUT_OFF,
    MAX_TOKENS,
    MEDIA_TYPE,
    REFUSED,
    Reply,
    Request,
    token_count,
)

_ABSTAINED = {
    "end_turn": "",
    "refusal": REFUSED,
    "max_tokens": CUT_OFF,
    "model_context_window_exceeded": CUT_OFF,
}
_INPUT = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens")


@dataclass
class AnthropicJudge:
    client: Any = field(repr=False)
    model: str
    max_tokens: int = MAX_TOKENS
    effort: str | None = None
    thinking_budget: int | None = None

    def __post_init__(self) -> None:
        self.client = self.client.with_options(max_retries=0)

    @property
    def host(self) -> str:
        return str(self.client.base_url.netloc.decode())

    def ask(self, request: Request) -> Reply:
        sources = (
            {"type": "base64", "media_type": MEDIA_TYPE, "data": base64.b64encode(image).decode()}
            for image in request.images
        )
        images = [{"type": "image", "source": source} for source in sources]
        effort = {"effort": self.effort} if self.effort else {}
        thinking = {"type": "enabled", "budget_tokens": self.thinking_budget}
        message = self.client.messages.create(
            model=self.model,
            max_tokens=self.max_tokens,
            messages=[
                {"role": "user", "content": [*images, {"type": "text", "text": request.prompt}]}
            ],
            output_config={"format": {"type": "json_schema", "schema": request.schema}, **effort},
            **({"thinking": thinking} if self.thinking_budget else {}),
        )
        reason = str(message.stop_reason)
        return Reply(
            "".join(block.text for block in message.content if block.type == "text"),
            message.model,
            _ABSTAINED.get(reason, f"stopped by {reason}"),
            token_count(message.usage, *_INPUT),
            token_count(message.usage, "output_tokens"),
        )
