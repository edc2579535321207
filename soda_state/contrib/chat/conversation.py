"""The graph: one node, which asks Kimi, on one thread of a `SodaSaver`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from langchain_core.messages import AIMessage, HumanMessage, convert_to_openai_messages
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import (
    ChannelVersions,
    Checkpoint,
    CheckpointMetadata,
    CheckpointTuple,
)
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.runtime import Runtime

from soda_state.cli.session import complain
from soda_state.contrib.chat.kimi import Kimi
from soda_state.contrib.langgraph.saver import SodaSaver
from soda_state.errors import SodaError


class FallbackSaver(SodaSaver):
    """Treats a thread that cannot be loaded as empty, and leaves its data in the history."""

    _is_unreadable = False

    def get_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        was_unreadable, self._is_unreadable = self._is_unreadable, False
        try:
            return super().get_tuple(config)
        except Exception as error:  # A serialiser may raise anything.
            self._is_unreadable = True
            if not was_unreadable:
                reason = error if isinstance(error, SodaError) else f"{error!r:.200}."
                complain(
                    "warning",
                    f"This thread cannot be loaded, so it goes on empty. {reason} Nothing was "
                    "deleted; `soda-state doctor` checks the store.",
                )
            return None

    def put(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        if self._is_unreadable:
            metadata = {**metadata, "source": "fork"}
        return super().put(config, checkpoint, metadata, new_versions)


@dataclass
class _Turn:
    """Not part of the state, so a question is remembered only together with its answer."""

    question: str
    show: Callable[[str], object]
    is_answered: bool = False


class Conversation:
    def __init__(self, saver: SodaSaver, thread: str, kimi: Kimi) -> None:
        self.thread = thread
        self._saver, self._kimi = saver, kimi
        self._config: RunnableConfig = {"configurable": {"thread_id": thread}}
        builder = StateGraph(MessagesState, context_schema=_Turn).add_node("kimi", self._answer)
        self._graph = builder.add_edge(START, "kimi").compile(saver)

    def count_messages(self) -> int:
        return len(self._graph.get_state(self._config).values.get("messages", ()))

    def ask(self, question: str, show: Callable[[str], object]) -> None:
        """Show the answer as it comes, then save both."""
        turn = _Turn(question, show)
        try:
            self._graph.invoke({"messages": []}, self._config, context=turn, durability="exit")
        except SodaError as error:
            if turn.is_answered and error.code not in ("conflict", "still_queued"):
                error.message = f"This turn was not saved. {error.message}"
            raise

    def clear(self) -> None:
        self._saver.delete_thread(self.thread)

    def _answer(self, state: MessagesState, runtime: Runtime[_Turn]) -> dict[str, Any]:
        turn, answer = runtime.context, ""
        question = HumanMessage(turn.question)
        for text in self._kimi.reply(convert_to_openai_messages([*state["messages"], question])):
            turn.show(text)
            answer += text
        turn.is_answered = True
        # JSON lets a character's two halves come in two chunks, or one half alone.
        answer = answer.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        return {"messages": [question, AIMessage(answer)]}
