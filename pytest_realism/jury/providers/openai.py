"""OpenAI's Chat Completions, which Azure and most local servers speak too."""

from __future__ import annotations

import base64
import re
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

# vLLM refuses a limit that leaves no room in a small model's context.
_COMPATIBLE_MAX_TOKENS = 2048


@dataclass
class OpenAIJudge:
    client: Any = field(repr=False)
    model: str
    max_tokens: int | None = None
    effort: str | None = None
    temperature: float | None = None
    detail: str | None = None
    compatible: bool = False  # the server is not OpenAI's or Azure's

    def __post_init__(self) -> None:
        self.client = self.client.with_options(max_retries=0)

    @property
    def host(self) -> str:
        return str(self.client.base_url.netloc.decode())

    def ask(self, request: Request) -> Reply:
        detail = {"detail": self.detail} if self.detail else {}
        urls = (f"data:{MEDIA_TYPE};base64,{base64.b64encode(i).decode()}" for i in request.images)
        images = [{"type": "image_url", "image_url": {"url": url, **detail}} for url in urls]
        schema = {"name": "verdict", "schema": request.schema, "strict": True}
        completion = self.client.chat.completions.create(
            model=self.model,
            messages=[
                {"role": "user", "content": [*images, {"type": "text", "text": request.prompt}]}
            ],
            response_format={"type": "json_schema", "json_schema": schema},
            **self._options(),
        )
        choice, usage = completion.choices[0], completion.usage
        read = token_count(usage, "prompt_tokens")
        # Gemini's compatible endpoint leaves its thinking out of `completion_tokens`.
        written = max(
            token_count(usage, "completion_tokens"), token_count(usage, "total_tokens") - read
        )
        text = getattr(choice.message, "content", "")
        return Reply(text, completion.model, _abstained(choice), read, written)

    def _options(self) -> dict[str, Any]:
        options: dict[str, Any] = {"reasoning_effort": self.effort, "temperature": self.temperature}
        # OpenAI's reasoning models refuse `max_tokens`, and Ollama knows nothing else.
        if self.compatible and not re.match(r"gpt-[5-9]|o\d", self.model):
            options["max_tokens"] = self.max_tokens or _COMPATIBLE_MAX_TOKENS
        else:
            options["max_completion_tokens"] = self.max_tokens or MAX_TOKENS
        if not self.compatible:
            options["store"] = False
        return {name: value for name, value in options.items() if value is not None}


def _abstained(choice: Any) -> str:
    reason = str(choice.finish_reason)
    if reason.startswith("content_filter") or getattr(choice.message, "refusal", None):
        return REFUSED
    return {"stop": "", "length": CUT_OFF}.get(reason, f"stopped by {reason}")
