"""One agent of the demo. It keeps no state of its own, and works until no task is left."""

from soda_state.client.client import Client
from soda_state.commands import (
    AppendMemory,
    ClaimTask,
    CloseTask,
    CommentOnTask,
    CreateBranch,
    RecordOutput,
    TakeInputs,
    Task,
)


def work_on(task: Task, soda: Client) -> None:
    for request in soda.call(TakeInputs(limit=1)).inputs:
        soda.submit(CommentOnTask(task.id, f"The supervisor says: {request.content}"))
    # Every agent asks for the same name, and each gets one of its own.
    branch = soda.call(CreateBranch(name="work/importer")).branch
    soda.submit(RecordOutput(agent_type="executor", summary=f"{task.title}, on {branch}"))
    soda.submit(AppendMemory(f"- {task.title}: see {branch}"))
    soda.submit(CommentOnTask(task.id, f"The work is on {branch}."))
    soda.call(CloseTask(task.id))


if __name__ == "__main__":
    with Client.open() as soda:
        while task := soda.call(ClaimTask()).task:
            work_on(task, soda)
