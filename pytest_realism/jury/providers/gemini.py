"""Gemini's `generate_content`, direct or through Google Cloud."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

from pytest_realism.jury.protocol import (
    CUT_OFF,
    MAX_TOKENS,
    MEDIA_TYPE,
    REFUSED,
    Reply,
    Request,
    token_count,
)

_BLOCKED = "SAFETY RECITATION BLOCKLIST PROHIBITED_CONTENT SPII IMAGE_SAFETY MODEL_ARMOR"
_ABSTAINED = {
    "STOP": "",
    "MAX_TOKENS": CUT_OFF,
    "CONTINUATION": CUT_OFF,
    **dict.fromkeys(_BLOCKED.split(), REFUSED),
}


@dataclass
class GeminiJudge:
    client: Any = field(repr=False)
    model: str
    max_tokens: int = MAX_TOKENS
    effort: str | None = None
    temperature: float | None = None
    thinking_budget: int | None = None
    detail: str | None = None

    @property
    def host(self) -> str:
        return str(urlsplit(self.client._api_client._http_options.base_url).netloc)

    def ask(self, request: Request) -> Reply:
        images = [{"inline_data": {"data": i, "mime_type": MEDIA_TYPE}} for i in request.images]
        response = self.client.models.generate_content(
            model=self.model,
            contents=[{"role": "user", "parts": [*images, {"text": request.prompt}]}],
            config=self._config(request),
        )
        usage = response.usage_metadata
        read = token_count(usage, "prompt_token_count")
        written = token_count(usage, "candidates_token_count", "thoughts_token_count")
        if getattr(response.prompt_feedback, "block_reason", None):
            return Reply("", response.model_version, REFUSED, read, written)
        candidate = response.candidates[0]
        parts = getattr(candidate.content, "parts", None) or []
        text = "".join(part.text for part in parts if part.text and not part.thought)
        reason = getattr(candidate.finish_reason, "value", "nothing")
        abstained = _ABSTAINED.get(reason, f"stopped by {reason}")
        return Reply(text, response.model_version, abstained, read, written)

    def _config(self, request: Request) -> dict[str, Any]:
        thinking = {
            "thinking_level": self.effort and self.effort.upper(),
            "thinking_budget": self.thinking_budget,
        }
        return {
            "response_mime_type": "application/json",
            "response_json_schema": request.schema,
            "max_output_tokens": self.max_tokens,
            "temperature": self.temperature,
            "media_resolution": self.detail and f"MEDIA_RESOLUTION_{self.detail.upper()}",
            "thinking_config": None if set(thinking.values()) == {None} else thinking,
            # Either would make further billed requests behind the budget's back.
            "automatic_continuation": False,
            "automatic_function_calling": {"disable": True},
        }
