"""A clone's end of a mirrored folder. `handlers/mirrors.py` is the writer's.

The clone's folder is the one that counts. It is sent before each command that reads the writer's,
and it takes the writer's changes only as an attempt begins, and after a landing.
"""

from contextlib import closing, suppress
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from soda_state.client import caller_context
from soda_state.client.remote_clone import Clone, CloneContext, WriterSide
from soda_state.commands.attempts import BeginTask, Begun, LandTask, RequestReview, RunCheck
from soda_state.commands.base import Request
from soda_state.commands.mirrors import (
    MAX_SENT_MEGABYTES,
    Captured,
    CaptureWork,
    FetchWork,
    SendWork,
)
from soda_state.commands.parsing import decode_args
from soda_state.commands.receipt import Receipt
from soda_state.commands.tasks import BlockTask, HandBackTask, ReleaseTask, RenewClaim, UpdateTask
from soda_state.core.error_mapping import explain, valid_unicode
from soda_state.errors import Failed, Rejected, SodaError
from soda_state.git import bundles
from soda_state.git.checkout import HEADS, fields, shown
from soda_state.git.runner import CallerRunner
from soda_state.git.status import read_status
from soda_state.landing import commits, handover, mirror, rows, setup, stray_work, unwanted
from soda_state.landing.candidate import read_commit
from soda_state.landing.worktree import (
    SETUP,
    LastingWorktree,
    actor_lock,
    folder_name,
    lasting_paths,
    lock_of,
    work_path,
)
from soda_state.project.checkouts import ACTOR_MARKER, locate
from soda_state.queue.message import Envelope
from soda_state.settings import Settings

WRITERS_BRANCHES = "refs/remotes/writer/"
_HELD = "soda-held"  # The marker that says which attempt a clone's worktree mirrors.
_HAS_ENDED = ("lease_expired", "not_found", "wrong_status")


class _Held(msgspec.Struct):
    project_id: str
    actor: str
    task_id: str
    claim_id: str
    branch: str
    target: str
    base: str | None
    is_review: bool


class _Folder(NamedTuple):
    worktree: LastingWorktree
    held: _Held


def call(writer: WriterSide, path: Path, envelope: Envelope, timeout_seconds: float) -> Receipt:
    """Send the command, with all that its folder needs before and after."""
    if (clone := Clone.at(path, writer.project_id)) is None:
        return writer.call_writer(envelope, timeout_seconds)
    ctx = CloneContext(clone, writer, envelope, timeout_seconds)
    try:
        command = decode_args(ctx.envelope.kind, ctx.envelope.args)
        if isinstance(command, BeginTask):
            _begin(ctx)
        elif folder := _folder_for(ctx, command):
            ctx.create_folders()
            if isinstance(command, LandTask | RequestReview):
                _land(ctx, folder, command)
            elif isinstance(command, RenewClaim):
                _renew(ctx, folder)
            else:
                _send_first(ctx, folder, command)
    except (SodaError, OSError) as raised:
        error = explain(raised, ctx.project)
        if ctx.receipt is None:
            raise error from None
        ctx.warn(error.message)
    receipt = ctx.receipt or ctx.apply()
    receipt.warnings = [*dict.fromkeys(map(valid_unicode, [*receipt.warnings, *ctx.warnings]))]
    return receipt


def _begin(ctx: CloneContext) -> None:
    receipt = ctx.apply()
    begun = None if receipt.error else msgspec.convert(receipt.result, Begun)
    if not (begun and begun.task and begun.path) or _is_of_this_repository(ctx, Path(begun.path)):
        return
    try:
        if not ctx.compare().shared:
            ctx.warn(
                f"{ctx.root} has no recent commit of the project's, so the task's folder is on the "
                "writer's machine. To have it here, begin again in a clone of the project."
            )
            return
        ctx.create_folders()
        with actor_lock(ctx, ctx.actor):
            _fill(ctx, begun)
    except (SodaError, OSError) as raised:
        error = explain(raised, ctx.project)
        if not _find(ctx, begun.claim_id):
            with suppress(SodaError):
                ctx.call(HandBackTask(begun.task.id, claim_id=begun.claim_id))
        ctx.receipt = None  # The command was applied, but has given its caller no folder.
        raise error from None
    receipt.result = msgspec.to_builtins(begun)


def _fill(ctx: CloneContext, begun: Begun) -> None:
    """Give the actor its folder in the clone, and put that in `begun`."""
    assert ctx.actor and begun.task and begun.claim_id and begun.branch and begun.into
    last = _find(ctx, None)
    worktree = last.worktree if last else LastingWorktree(ctx, work_path(ctx, ctx.actor))
    begun.path, begun.saved = shown(str(worktree.path)), None
    captured = ctx.call(CaptureWork(begun.claim_id))
    if last and last.held.claim_id == begun.claim_id:
        _set_up(worktree, captured, is_new_attempt=False)
        return
    held = _Held(
        *(ctx.project.id, ctx.actor, begun.task.id, begun.claim_id),
        *(begun.branch, begun.into, captured.base, begun.is_review),
    )
    shared = _fetch(ctx, held, last.held.branch if last else "HEAD")
    head = read_commit(CallerRunner(ctx, ctx.root), captured.image).parents[0]
    if has_leftovers := worktree.exists():
        worktree.set_marker(_HELD, "")
        begun.saved = handover.vacate(worktree, f"{rows.saved_ref(held.branch)}-before")
    else:
        worktree.create(head)
    handover.fill(worktree, held.branch, head, None, has_leftovers=has_leftovers)
    mirror.apply(worktree, held.branch, head, captured.image)
    if last and worktree.find_commit(HEADS + last.held.branch) in shared:
        worktree.attempt("branch", "--delete", "--force", last.held.branch)
    worktree.set_marker(ACTOR_MARKER, ctx.actor)
    _set_up(worktree, captured, is_new_attempt=True)
    worktree.set_marker(_HELD, msgspec.json.encode(held).decode())


def _land(ctx: CloneContext, folder: _Folder, command: LandTask | RequestReview) -> None:
    worktree, held = folder
    with actor_lock(ctx, held.actor):
        if not held.is_review:
            commits.begin_commit(worktree, held)
            _warn_of_what_stays(folder, command.allow_paths)
        sent = _send(ctx, folder, command.allow_paths)
        ctx.envelope.origin |= caller_context.capture(["author"], worktree.path)
        receipt = ctx.apply()
        if sent is None or receipt.status == "queued":
            return
        # The writer has committed the files, and may have merged the target into them.
        captured = ctx.call(CaptureWork(held.claim_id))
        _fetch(ctx, held, held.branch)
        if _image_of(folder, command.allow_paths) != sent:
            ctx.warn(
                f"{worktree.path} was edited meanwhile. Those edits are only there, and nothing "
                "has been committed or merged there."
            )
        elif captured.received == sent:
            mirror.apply(worktree, held.branch, sent, captured.image)
            if receipt.error and receipt.error.code == "check_failed":
                _set_up(worktree, captured, is_new_attempt=False)


def _renew(ctx: CloneContext, folder: _Folder) -> None:
    """A landing that holds the lock has sent the folder, and must not hold up the lease."""
    if ctx.apply().error is None:
        with closing(lock_of(ctx, folder_name(folder.held.actor))) as lock:
            if lock.acquire(wait=False):
                _send(ctx, folder, [])


def _send_first(ctx: CloneContext, folder: _Folder, command: Request[Any]) -> None:
    """A task can be given up though its work cannot be sent, which then stays in the clone."""
    with actor_lock(ctx, folder.held.actor):
        try:
            _send(ctx, folder, [])
        except (Failed, Rejected) as error:
            gives_up = isinstance(command, BlockTask | HandBackTask | ReleaseTask)
            if not (gives_up or getattr(command, "force", False)):
                raise
            ctx.warn(f"The latest work is only in {folder.worktree.path}. {error.message}")
        ctx.apply()


def _send(ctx: CloneContext, folder: _Folder, allow_paths: list[str]) -> str | None:
    """Gives the image that the writer now has. None means that the attempt has ended."""
    worktree, held = folder
    tips = map(worktree.find_commit, ("HEAD", "MERGE_HEAD"))
    try:
        comparison = ctx.compare(held.claim_id, held.base, *tips)
    except Rejected as error:
        if error.code in _HAS_ENDED:
            return None  # The command itself is told so, or has its receipt already.
        raise
    image = _image_of(folder, allow_paths)
    if image != comparison.received:
        worktree.run("update-ref", mirror.IMAGE, image)
        bundle = bundles.create(worktree, [mirror.IMAGE], comparison.shared, MAX_SENT_MEGABYTES)
        if bundle is None:
            raise Rejected(
                "too_large",
                f"The work in {worktree.path} is over {MAX_SENT_MEGABYTES} MB when packed, which "
                "is too much for the relay. Delete large files or have git ignore them, and take "
                "them out of any commit that you made.",
            )
        ctx.report("Sending the work")
        ctx.call(SendWork(held.claim_id, bundle))
    ctx.envelope.origin = {**ctx.envelope.origin, mirror.ORIGIN: image}
    return image


def _fetch(ctx: CloneContext, held: _Held, tip: str) -> list[str]:
    """Get the writer's last image and the target. Gives commits that the writer had before."""
    repository, copy = CallerRunner(ctx, ctx.root), WRITERS_BRANCHES + held.target
    shared = ctx.compare(None, tip, copy).shared
    fetched = ctx.call(FetchWork(held.claim_id, shared))
    bundles.unpack(repository, fetched.bundle, strict=False)
    if fetched.target_tip:
        # Another slot may be moving these refs too. A fetch moves no branch that is checked out,
        # or that has commits of its own.
        repository.attempt("update-ref", copy, fetched.target_tip)
        fetch = ("fetch", "--quiet", "--no-write-fetch-head", "--no-recurse-submodules", ".")
        repository.attempt(*fetch, f"{fetched.target_tip}:{HEADS}{held.target}")
        if held.is_review and not repository.is_ancestor(held.base or copy, HEADS + held.target):
            ctx.warn(f"This clone's {held.target} is behind. Compare with writer/{held.target}.")
    return shared


def _image_of(folder: _Folder, allow_paths: list[str]) -> str:
    worktree, held = folder
    stray = stray_work.in_other_repositories(worktree, read_status(worktree))
    stray |= dict.fromkeys(_new_in_lfs(worktree, held), "is in Git LFS, whose files are not sent")
    return mirror.capture(worktree, stray, lambda path: unwanted.matches(shown(path), allow_paths))


def _new_in_lfs(worktree: LastingWorktree, held: _Held) -> list[str]:
    """A bundle has only their pointers."""
    in_lfs = ("--", ":(attr:filter=lfs)")
    paths = fields(worktree.read("ls-files", "-z", "--others", "--exclude-standard", *in_lfs))
    diff = ("diff", "-z", "--name-only", "--no-renames", "--diff-filter=d", "--merge-base")
    return paths + fields(worktree.ask(*diff, WRITERS_BRANCHES + held.target, *in_lfs).stdout)


def _warn_of_what_stays(folder: _Folder, allow_paths: list[str]) -> None:
    worktree, held = folder
    stray_work.warn_of_stashes(worktree, held.branch)
    stray_work.warn_of_hidden_edits(worktree)
    caches = unwanted.caches(worktree, read_status(worktree).untracked, "HEAD")
    if tops := {top for path, top in caches.items() if not unwanted.matches(path, allow_paths)}:
        unwanted.warn_of_caches(worktree, tops)


def _set_up(worktree: LastingWorktree, captured: Captured, *, is_new_attempt: bool) -> None:
    """The setup has succeeded on the writer's machine, so a failure here is this machine's."""
    setup.copy_in(worktree, setup.included_files(worktree), overwrite=is_new_attempt)
    if not (line := captured.setup_command):
        return
    if worktree.marker(SETUP) != setup.manifests_digest(worktree, line, untracked=True):
        worktree.set_marker(SETUP, "")
        settings = Settings(
            worktree_setup_command=line, check_timeout_seconds=captured.setup_seconds
        )
        setup.run(worktree, settings)
        worktree.set_marker(SETUP, setup.manifests_digest(worktree, line, untracked=True))


def _folder_for(ctx: CloneContext, command: Request[Any]) -> _Folder | None:
    """None if the command does not depend on the files of any folder here."""
    if isinstance(command, RunCheck) and command.target_only:
        return None
    if isinstance(command, UpdateTask) and not (command.status or command.archived):
        return None
    folder = _find(ctx, getattr(command, "claim_id", None))
    is_of_its_task = folder and getattr(command, "task_id", None) in (None, folder.held.task_id)
    return folder if is_of_its_task else None


def _find(ctx: CloneContext, claim_id: str | None) -> _Folder | None:
    """The folder of that claim, or else of the actor."""
    for path in sorted(lasting_paths(ctx)):
        worktree = LastingWorktree(ctx, path)
        if worktree.exists() and (marker := worktree.marker(_HELD)):
            held = msgspec.json.decode(marker, type=_Held)
            is_meant = held.claim_id == claim_id if claim_id else held.actor == ctx.actor
            if is_meant and held.project_id == ctx.project.id:
                return _Folder(worktree, held)
    return None


def _is_of_this_repository(ctx: CloneContext, path: Path) -> bool:
    """A caller may use the relay from the writer's own repository, which needs no mirror."""
    with suppress(SodaError, OSError):
        return (path / ".git").is_file() and locate(path).git_folder == ctx.location.git_folder
    return False
