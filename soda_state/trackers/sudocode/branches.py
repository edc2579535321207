"""Deciding which commits the live tasks take in, as the checkout's branch and the target move."""

from typing import TYPE_CHECKING

from soda_state.trackers.sudocode import jsonl_file
from soda_state.trackers.sudocode.repository import Repository
from soda_state.trackers.sudocode.store import Tip

if TYPE_CHECKING:
    from soda_state.trackers.sudocode.intake import Intake

MAX_BRANCHES = 100  # The tips of older ones are forgotten.


class Branches:
    """A new branch with task changes that we lack may be a stranger's, so it is passed over.

    It is read once somebody works on it: it moves while it is checked out, or is used as a target.
    """

    def __init__(self, intake: "Intake", repository: Repository) -> None:
        self._intake, self._repository, self._state = intake, repository, intake.store.state

    def read(self, *, follows_branch: bool, is_target: bool) -> None:
        intake, state, branch = self._intake, self._state, self._repository.branch
        tip, target_tip, left_tip = self._repository.tips(branch, intake.run_branch, state.branch)
        # The last branch may have moved before it was left, as by a pull that a switch followed.
        if state.branch and left_tip and left_tip != state.passed_over:
            self._read(state.branch, left_tip)
        if branch and tip:
            if follows_branch and branch != state.branch and state.last_read:
                intake.follow(state.last_read.commit, tip.commit)
                state.tips[branch] = tip
            if is_target or branch == intake.run_branch or not self._is_strange(branch, tip):
                self._read(branch, tip)
            else:
                state.passed_over = tip
        elif intake.is_first_use and (head := self._repository.git.find_commit("HEAD")):
            intake.merge_commits(None, head)
        if target_tip:
            self._advance(state.target_tip or state.last_read, target_tip)
            state.target_tip = target_tip
        state.branch = branch or state.branch

    def _read(self, branch: str, tip: Tip) -> None:
        state = self._state
        self._advance(state.tips.get(branch, state.last_read), tip)
        others = [pair for pair in state.tips.items() if pair[0] != branch]
        state.tips = dict([*others[-MAX_BRANCHES:], (branch, tip)])
        state.last_read, state.passed_over = tip, None

    def _advance(self, last: Tip | None, tip: Tip) -> None:
        if tip.tree is None or tip == last:
            return
        # The same files may hide a change of ours that was committed and then reverted.
        if not (last and last.tree == tip.tree) or self._repository.steps(last.commit, tip.commit):
            self._intake.merge_commits(last.commit if last else None, tip.commit)

    def _is_strange(self, branch: str, tip: Tip) -> bool:
        """Whether we have never read the branch, and its own commits change the tasks."""
        last, repository, versions = self._state.last_read, self._repository, self._intake.versions
        if branch in self._state.tips or self._intake.is_first_use or tip.tree is None:
            return False
        if (last and last.tree == tip.tree) or repository.is_default(branch):
            return False
        base = repository.merge_base(last.commit, tip.commit) if last else None
        fork, folder = repository.folder(base) if base else None, repository.folder(tip.commit)
        if fork and fork.blobs == folder.blobs:
            return False
        old, new = (jsonl_file.read(one).rows for one in (fork, folder))
        lines = {id: row.line for id, row in new.items() if row != old.get(id)}
        names = [n for n in folder.page_names() if not fork or folder.blobs[n] != fork.blobs.get(n)]
        folder.load(names)
        contents = lines | {name: folder.read(name) or b"" for name in names}
        return not (
            old.keys() <= new.keys() and all(map(versions.find, contents, contents.values()))
        )
