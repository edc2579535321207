"""Kimi, through Moonshot's OpenAI-compatible API."""

import os
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import openai
from openai.types.chat import ChatCompletionChunk

from soda_state.contrib.chat.environment import Environment
from soda_state.errors import Failed, Rejected

_READ_TIMEOUT_SECONDS = 120
_ALWAYS_THINKING = ("kimi-k2.7-code",)  # Reported to refuse `disabled`. Others are found by trying.
_ADVICE = {
    400: "Check MOONSHOT_MODEL. If the conversation has grown too long, use /session-clear.",
    401: "Check MOONSHOT_API_KEY.",
    403: "Check MOONSHOT_API_KEY, and what its account may use.",
    404: "Check MOONSHOT_MODEL and MOONSHOT_BASE_URL.",
    429: "Wait a moment or check the account's balance, then send it again.",
}


class Kimi:
    def __init__(self, environment: Environment) -> None:
        self._environment = environment
        self._always_thinks = environment.model.startswith(_ALWAYS_THINKING)

    def reply(self, messages: list[Any]) -> Iterator[str]:
        """The answer as it comes. Raises `Failed` unless it comes whole."""
        if not self._environment.api_key:
            raise Rejected(
                "invalid",
                f"MOONSHOT_API_KEY is not set. Put it in {self._environment.file} or in the "
                "environment, and start the chat again.",
            )
        try:
            yield from self._stream(messages)
        except Exception as error:  # What the SDK's HTTP library raises mid-answer is not wrapped.
            raise Failed("io_error", self._explain(error)) from None

    @cached_property
    def _client(self) -> openai.OpenAI:
        # The SDK turns these into headers, which are not for Moonshot to see.
        for name in [name for name in os.environ if name.startswith("OPENAI_")]:
            del os.environ[name]
        return openai.OpenAI(
            api_key=self._environment.api_key,
            base_url=self._environment.base_url,
            timeout=_READ_TIMEOUT_SECONDS,
            max_retries=0,
        )

    def _request(self, messages: list[Any]) -> openai.Stream[ChatCompletionChunk]:
        thinking = self._environment.thinking
        try:
            return self._client.chat.completions.create(
                model=self._environment.model,
                messages=messages,
                stream=True,
                extra_body={} if self._always_thinks else {"thinking": {"type": thinking}},
            )
        except openai.BadRequestError as error:
            if (
                self._always_thinks
                or thinking != "disabled"
                or "thinking" not in str(error).lower()
            ):
                raise
        self._always_thinks = True
        return self._request(messages)

    def _stream(self, messages: list[Any]) -> Iterator[str]:
        is_finished = has_text = False
        with self._request(messages) as chunks:
            for choice in (choice for chunk in chunks for choice in chunk.choices or ()):
                is_finished |= choice.finish_reason is not None
                if choice.delta and choice.delta.content:
                    has_text = True
                    yield choice.delta.content
        if not (is_finished and has_text):
            raise EOFError("the answer was cut short" if has_text else "the answer was empty")

    def _explain(self, error: Exception) -> str:
        if isinstance(error, openai.APIStatusError):
            detail = error.body.get("message") if isinstance(error.body, dict) else error.body
            problem = f"HTTP {error.status_code}: {detail or error.message}"
            advice = _ADVICE.get(error.status_code, "Send it again in a moment.")
        else:
            problem = str(error) or type(error).__name__
            advice = "Check the network and MOONSHOT_BASE_URL, then send it again."
        problem = problem.replace(self._environment.api_key, "<key>")[:300].rstrip(".")
        return f"Kimi did not answer ({problem}). {advice}"
