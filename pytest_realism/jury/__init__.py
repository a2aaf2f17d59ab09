"""Vision-language judges: what they are asked, how they are reached, and what they answered.

The names here are those that a judge of your own needs. None of them imports an SDK.
"""

from pytest_realism.jury.protocol import Judge, Reply, Request, TryAgain, register_judge
from pytest_realism.jury.providers.anthropic import AnthropicJudge
from pytest_realism.jury.providers.gemini import GeminiJudge
from pytest_realism.jury.providers.openai import OpenAIJudge

__all__ = [
    "AnthropicJudge",
    "GeminiJudge",
    "Judge",
    "OpenAIJudge",
    "Reply",
    "Request",
    "TryAgain",
    "register_judge",
]
