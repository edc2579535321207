from soda_state.commands.mirrors import CaptureWork, FetchWork, SendWork
from tests.crashes.callers import Prepared
from tests.crashes.scenarios.attempts import at_work
from tests.git.helpers import write


def capture_work(soda, repo):
    return Prepared(CaptureWork(at_work(soda).claim_id))


def send_work(soda, repo):
    """It brings back a file that the writer's folder has lost."""
    begun = at_work(soda)
    soda.call(CaptureWork(begun.claim_id))
    bundle = soda.call(FetchWork(begun.claim_id, [])).bundle
    write(begun.path, {"a.txt": None})
    return Prepared(SendWork(begun.claim_id, bundle))


SCENARIOS = {"task.capture_work": capture_work, "task.send_work": send_work}
