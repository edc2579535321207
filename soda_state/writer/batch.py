"""Which commands share a batch, and applying each of them: once, and all or nothing."""

import time
from functools import lru_cache

from soda_state.commands.base import KINDS, Command
from soda_state.commands.receipt import Receipt, Stale
from soda_state.core.context import CommandContext, QueryContext
from soda_state.core.error_mapping import explain, valid_unicode
from soda_state.core.registry import Effect, Handler, handler_of, open_envelope
from soda_state.db import plugin_versions, receipts
from soda_state.db.pending_files import PendingFile
from soda_state.db.receipts import Outcome
from soda_state.errors import Rejected, SodaError, StalePreparation
from soda_state.queue.message import ABOVE_NEW_IDS, Envelope, Key
from soda_state.system import clock
from soda_state.writer.events import Events
from soda_state.writer.retry import RetryPolicy
from soda_state.writer.stores import Stores
from soda_state.writer.transaction import Transaction


class Batch:
    """Commands on the database and on files mix freely. Checkpoint saves and new branches share a
    batch only with their like, and a command that runs alone, with nothing."""

    def __init__(self, stores: Stores, retries: RetryPolicy, events: Events) -> None:
        self.outcomes: list[Outcome] = []
        self.new: dict[str, Outcome] = {}  # The outcomes that are not repeats, by id.
        self.error: SodaError | None = None  # Why the next command could not be applied now.
        self.is_alone = False
        self._project, self._db = stores.project, stores.db
        self._retries, self._events = retries, events
        self._kind: str | None = None
        self._only: Effect | None = None  # Its commands' effect, if that does not mix.
        self._transaction = Transaction(stores)
        self.seq, self._greatest_id = receipts.latest(self._db)

    @property
    def may_run_programs(self) -> bool:
        return self._transaction.may_commit_early

    def admit(self, envelope: Envelope) -> bool:
        """Whether this command can be next, by the effect that its handler declares."""
        if self.is_alone or self.error:
            return False
        if envelope.kind == self._kind:  # The command before it had the same effect.
            return True
        self._kind = envelope.kind
        self._transaction.memo.clear()
        effect, is_alone = self._plan(envelope)
        only = None if effect is None or effect.mixes else effect
        if self.outcomes:
            return not is_alone and only is self._only
        self.is_alone, self._only = is_alone, only
        self._transaction.may_commit_early = is_alone or effect is Effect.BRANCHES
        return True

    def apply(self, envelope: Envelope) -> Receipt | None:
        """Add the command's outcome. If there is none to add yet, `error` says why."""
        try:
            self.outcomes.append(self._outcome_of(envelope))
        except Exception as error:
            self.error = self._explain(error, envelope)
            return None
        receipt = self.outcomes[-1].receipt
        return None if isinstance(receipt, Stale) else receipt

    def commit(self) -> list[PendingFile]:
        """Make the effects and their receipts last."""
        if self.error and not (self.outcomes and self._db.in_transaction):
            raise self.error
        pending = self._transaction.save_staged()
        receipts.insert(self._db, self.new.values(), clock.timestamp(time.time()))
        self._transaction.commit()
        return pending

    def close(self) -> None:
        self._transaction.close()

    def _plan(self, envelope: Envelope) -> tuple[Effect | None, bool]:
        """Its effect, and whether it runs alone. What cannot be told is left to `apply`."""
        try:
            _, effect, is_alone, _ = _handler_of_kind(envelope.kind)
            if effect is Effect.TRACKER and not is_alone:
                from soda_state.trackers.select import tracker_name

                is_alone = tracker_name(QueryContext(self._project, self._db, envelope)) == "trace"
        except Exception:
            return None, True
        return effect, is_alone

    def _outcome_of(self, envelope: Envelope) -> Outcome:
        key, refusal = envelope.key(), self._retries.refusal_of(envelope)
        wait_ms = _milliseconds(max(time.time() - envelope.accepted_at, 0))
        earlier = self._earlier_receipt(key)
        if earlier is not None and earlier.seq is None:
            # The id is another command's. This one is journalled, payload and all, under an alias.
            refusal = receipts.id_conflict(key)
            key = Key(f"{key.id}~{key.fingerprint.hex()[:8]}", key.kind, key.fingerprint)
            earlier = self._earlier_receipt(key)
        if earlier is not None:
            earlier.id = envelope.id
            return Outcome(envelope, key, earlier, wait_ms, is_repeat=True)

        started, ctx = time.perf_counter(), CommandContext(self._transaction, envelope)
        receipt, result_json = (_refused(envelope, refusal), None) if refusal else self._run(ctx)
        if isinstance(receipt, Stale):
            return Outcome(envelope, key, receipt, wait_ms)
        may_have_intents = refusal or ctx.has_recalled or not self.outcomes
        had_intents = may_have_intents and self._transaction.remove_intents(key)
        if had_intents and receipt.error:
            _warn_of_partial_effect(receipt, ctx)
        receipt.seq = self.seq = self.seq + 1
        duration_ms = _milliseconds(time.perf_counter() - started)
        outcome = Outcome(envelope, key, receipt, wait_ms, duration_ms, ctx.now, result_json)
        self.new[key.id] = outcome
        return outcome

    def _earlier_receipt(self, key: Key) -> Receipt | None:
        """One with no sequence number says that the id was a different command's."""
        if duplicate := self.new.get(key.id):
            assert isinstance(duplicate.receipt, Receipt)
            if duplicate.key == key:
                return duplicate.receipt
            return Receipt.of_error(receipts.id_conflict(key), key.id, key.kind)
        if self._greatest_id < key.id < ABOVE_NEW_IDS:
            return None
        return receipts.find_receipt(self._db, key)

    def _run(self, ctx: CommandContext) -> tuple[Receipt | Stale, str | None]:
        """Call the handler. Gives its receipt and the result as JSON, or raises to be retried."""
        envelope, transaction, has_begun = ctx.envelope, self._transaction, False
        try:
            command = open_envelope(envelope)
            if not isinstance(command, Command):
                raise Rejected("invalid", f"{envelope.kind} is a query, which is never queued.")
            handler = handler_of(type(command))
            transaction.begin_command(handler)
            has_begun = True
            ctx.is_last_try = not self.outcomes and self._retries.is_last_try
            if envelope.plugin is not None:
                plugin_versions.migrate(self._db, envelope.plugin)
            result = handler.function(command, ctx)
            result_json = receipts.as_json(result)  # What cannot be stored fails this command only.
            transaction.keep_command()
        except Exception as raised:
            error = self._explain(raised, envelope)
            if has_begun and not transaction.undo_command():
                raise error from raised
            if isinstance(error, StalePreparation):
                return Stale(envelope.id), None
            if self._retries.should_retry(envelope, error, not self.outcomes, self.is_alone):
                raise error from raised
            return _refused(envelope, error), None
        warnings = ctx.warnings and [valid_unicode(warning) for warning in ctx.warnings]
        receipt = Receipt(envelope.id, envelope.kind, "applied", None, result, None, warnings)
        return receipt, result_json

    def _explain(self, raised: Exception, envelope: Envelope) -> SodaError:
        error = explain(raised, self._project)
        if error is not raised and error.code == "internal":
            self._events.internal_error("apply", raised, envelope)
        return error


@lru_cache(maxsize=512)
def _handler_of_kind(kind: str) -> Handler:
    return handler_of(KINDS[kind])


def _refused(envelope: Envelope, error: SodaError) -> Receipt:
    error.message = valid_unicode(error.message)
    try:
        receipts.as_json(error.details)
    except (TypeError, ValueError):
        error.details = {}
    return Receipt.of_error(error, envelope.id, envelope.kind)


def _warn_of_partial_effect(receipt: Receipt, ctx: CommandContext) -> None:
    """A handler that saw its intents, and ended in an error of its own, has dealt with them."""
    assert receipt.error is not None
    if not ctx.has_recalled or receipt.error.code == "internal":
        receipt.status = "failed"
        receipt.error.message += " An earlier attempt was cut short, and may have taken effect."


def _milliseconds(seconds: float) -> float:
    return int(seconds * 1e6) / 1000
