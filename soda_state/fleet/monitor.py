"""What people see of a running fleet: its log or display, its slots, and its notifications.

None of this may stop the work, so whatever fails here is logged and tried again.
"""

import asyncio
import os
import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, closing, contextmanager
from datetime import UTC, datetime
from functools import partial

from rich.console import Console

from soda_state import Client, SodaError, commands
from soda_state.fleet.assignments import is_for_a_person
from soda_state.fleet.display import Display
from soda_state.fleet.notifications import Notifier
from soda_state.fleet.processes import wait_for
from soda_state.fleet.state import Fleet, Slot
from soda_state.fleet.supervisor import Summary, spending, supervise
from soda_state.log import Log, process_log

_SHOW_SECONDS = 0.5
_NOTIFY_SECONDS = 5


@contextmanager
def fleet_log() -> Iterator[Log]:
    """The live display if standard error is a terminal that can be redrawn, and else events."""
    console = Console(stderr=True)
    if sys.stderr.isatty() and console.is_interactive:
        with closing(Display(console)) as display:
            yield display
    else:
        with process_log() as log:
            yield log


async def supervise_in_view(fleet: Fleet, notifier: Notifier | None) -> Summary:
    if notifier is None:
        return await _supervise_and_show(fleet)
    with Client.open(fleet.root) as soda:

        async def send_end(text: str) -> None:
            send = partial(notifier.send_end, soda, text, fleet.state_folder)
            if failure := await _failure_of(_send(send)):
                fleet.log.warning("notify.failed", text=failure)

        def is_due(item: commands.AttentionItem) -> bool:
            """A review that only waits for a free slot needs nobody while the fleet runs."""
            if item.reason != "review" or summary:
                return True
            return is_for_a_person(fleet, soda.call(commands.ShowTask(str(item.task_id))))

        summary = None
        send_due = partial(notifier.send_attention, soda, fleet.state_folder, is_due)
        try:
            async with _repeating(fleet, "notify.failed", lambda: _send(send_due), _NOTIFY_SECONDS):
                summary = await _supervise_and_show(fleet)
        except Exception as error:
            await send_end(f"The fleet stopped on an error: {error}")
            raise
        await send_end(_in_short(summary))
    return summary


def _in_short(summary: Summary) -> str:
    """Services take short messages, and the items that need a person have been sent already."""
    return (
        f"{summary.reason} Landed on {summary.branch}: {len(summary.landed)}. "
        f"Still open: {len(summary.open)}. Needing a person: {summary.attention.total}. "
        f"{spending(summary.budget)} {summary.publishing or ''}"
    ).strip()


async def _supervise_and_show(fleet: Fleet) -> Summary:
    async with AsyncExitStack() as stack:
        if not fleet.is_remote:
            board = stack.enter_context(closing(fleet.soda.slot_board()))

            async def show() -> None:
                board.show(_slots(fleet))

            await stack.enter_async_context(_repeating(fleet, "slots.failed", show, _SHOW_SECONDS))
        if isinstance(fleet.log, Display):
            draw = partial(_draw, fleet, fleet.log)
            await stack.enter_async_context(_repeating(fleet, "draw.failed", draw, _SHOW_SECONDS))
        return await supervise(fleet)


@asynccontextmanager
async def _repeating(
    fleet: Fleet, event: str, step: Callable[[], Awaitable[None]], seconds: float
) -> AsyncIterator[None]:
    """The step runs now, after each interval, and at the end. A lasting failure is logged once."""
    is_over = asyncio.Event()

    async def repeat() -> None:
        previous = None
        while True:
            is_last = is_over.is_set()
            if (failure := await _failure_of(step())) and failure != previous:
                fleet.log.warning(event, text=failure)
            if is_last:
                return
            previous = failure
            await wait_for(is_over, seconds)

    task = asyncio.create_task(repeat())
    try:
        yield
    finally:
        is_over.set()
        await task


async def _failure_of(step: Awaitable[None]) -> str | None:
    try:
        await step
    except (SodaError, OSError) as error:
        return str(error)
    return None


async def _send(send: Callable[[], list[str]]) -> None:
    if failed := await asyncio.to_thread(send):
        raise ConnectionError(f"A notification could not be sent to: {', '.join(failed)}.")


async def _draw(fleet: Fleet, display: Display) -> None:
    budget = await fleet.soda.call(commands.ShowBudget(fleet.run.id))
    totals = f"Landed: {len(fleet.landed)}. {spending(budget)}"
    await asyncio.to_thread(display.draw, _slots(fleet), totals)


def _slots(fleet: Fleet) -> list[commands.Slot]:
    return [_describe(slot, _why_idle(fleet)) for slot in fleet.slots]


def _describe(slot: Slot, why_idle: str | None) -> commands.Slot:
    task = slot.task
    return commands.Slot(
        fleet_pid=os.getpid(),
        actor=slot.name,
        agent=slot.provider.name if slot.provider else None,
        state=slot.phase,
        since=_timestamp(slot.since),
        task_id=task.id if task else None,
        title=task.title if task else None,
        activity=(slot.activity or None) if task else why_idle,
        active_at=_timestamp(slot.active_at) if slot.phase in ("working", "reviewing") else None,
        tokens=slot.usage.tokens,
        cost=slot.usage.dollars,
    )


def _why_idle(fleet: Fleet) -> str | None:
    if fleet.halt or any(provider.is_available for provider in fleet.providers):
        return fleet.halt
    return ", ".join(
        f"{one.name} cannot work"
        if one.fault
        else f"{one.name} is paused until {datetime.fromtimestamp(one.paused_until):%H:%M:%S}"
        for one in fleet.providers
    )


def _timestamp(epoch_seconds: float) -> str:
    return f"{datetime.fromtimestamp(epoch_seconds, UTC):%Y-%m-%dT%H:%M:%S.%fZ}"
