"""Telling a person, through Apprise, what needs them and that the fleet has ended."""

import hashlib
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import msgspec

from soda_state import Client, Rejected
from soda_state.commands import AttentionItem, ListAttention, ReportRun, ShowStatus
from soda_state.errors import needs_extra
from soda_state.system import files
from soda_state.system.redaction import Redactor
from soda_state.system.terminal import harmless

if TYPE_CHECKING:
    from apprise import Apprise

VARIABLE = "SODA_NOTIFY_URL"
_ALL_ITEMS = ListAttention(limit=100_000)


class _Sent(msgspec.Struct):
    """What one service has been sent: the items that still last, and the latest end."""

    items: list[str] = []
    end: str = ""


class _Service(NamedTuple):
    name: str  # Such as "Slack". Unlike the URL, it is no secret.
    digest: str
    apprise: "Apprise"


class Notifier:
    """Each method gives the names of the services that failed. A later call tries those again.

    A message is recorded after it is sent, so a kill between the two repeats it, and loses nothing.
    """

    def __init__(self, urls: str) -> None:
        with needs_extra("notify"):
            from apprise import Apprise, OverflowMode

        self._redactor = Redactor([*os.environ.items(), (VARIABLE, urls)])
        everyone = Apprise()
        if not everyone.add(urls):
            raise Rejected(
                "invalid",
                f"{VARIABLE} holds a URL that Apprise cannot use. It takes URLs such as "
                "ntfys://TOPIC or jsons://HOST/PATH. To see what is wrong, run: "
                f'apprise --dry-run -vv -b test "${VARIABLE}"',
            )
        for service in everyone.find():
            # By default Apprise sends a long message whole, and a service may refuse it for ever.
            if service.overflow_mode == OverflowMode.UPSTREAM:
                service.overflow_mode = OverflowMode.TRUNCATE
        self._services = [
            _Service(
                str(service.service_name),
                hashlib.sha256(service.url().encode()).hexdigest()[:32],
                Apprise(service),
            )
            for service in everyone.find()
        ]

    @classmethod
    def from_environment(cls) -> "Notifier | None":
        """This takes the URLs out of the environment, so that no child process inherits them."""
        urls = os.environ.pop(VARIABLE, "").strip()
        return cls(urls) if urls else None

    def send_attention(
        self,
        soda: Client,
        state_folder: Path | None = None,
        is_due: Callable[[AttentionItem], bool] = lambda item: True,
    ) -> list[str]:
        """Send each item that is new, once it is due."""
        failed = []
        with _records(soda, state_folder) as (folder, project):
            items = {item.key: item for item in soda.call(_ALL_ITEMS).items}
            for service in self._services:
                sent = _load(folder / service.digest)
                # An item that has gone is forgotten, as its key may come back with a new cause.
                lasting = [key for key in sent.items if key in items]
                if lasting != sent.items:
                    sent.items = lasting
                    _store(folder / service.digest, sent)
                for key in [key for key in items if key not in lasting and is_due(items[key])]:
                    if not self._send(service, f"{project} needs you", items[key].as_text()):
                        failed.append(service.name)
                        break
                    sent.items.append(key)
                    _store(folder / service.digest, sent)
        return failed

    def send_end(self, soda: Client, text: str, state_folder: Path | None = None) -> list[str]:
        """Send it, unless nothing has been attempted or landed since the last end that was sent."""
        failed = []
        with _records(soda, state_folder) as (folder, project):
            report = soda.call(ReportRun(limit=1))
            total = report.total
            end = f"{report.run_id} {total.attempts} {total.reviews} {total.commits}"
            for service in self._services:
                sent = _load(folder / service.digest)
                if sent.end == end:
                    continue
                if self._send(service, f"{project}: the fleet has ended", text):
                    _store(folder / service.digest, _Sent(sent.items, end))
                else:
                    failed.append(service.name)
        return failed

    def _send(self, service: _Service, title: str, text: str) -> bool:
        body = self._redactor.redact_str(harmless(text))
        # With the format named, Apprise escapes the text for services that take HTML.
        return bool(service.apprise.notify(body, title=harmless(title), body_format="text"))


@contextmanager
def _records(soda: Client, state_folder: Path | None) -> Iterator[tuple[Path, str]]:
    """Their folder, and the project's name. The lock keeps two fleets from both sending an item."""
    status = soda.call(ShowStatus())
    folder = (state_folder or Path(status.state_folder)) / "notified"
    folder.mkdir(mode=0o700, exist_ok=True)
    with files.locked(folder):
        yield folder, Path(status.root or status.project_id).name


def _load(path: Path) -> _Sent:
    return msgspec.json.decode(files.read(path) or b"{}", type=_Sent)


def _store(path: Path, sent: _Sent) -> None:
    files.replace(path, msgspec.json.encode(sent))
