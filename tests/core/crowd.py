"""Real processes that all start at the same moment."""

import multiprocessing
import traceback


def in_processes(count, work):
    """What `work(index)` returns in each of `count` forked processes."""
    processes = multiprocessing.get_context("fork")
    ready, results = processes.Barrier(count), processes.SimpleQueue()

    def run(index):
        try:
            ready.wait()
            results.put((index, work(index), None))
        except BaseException:
            results.put((index, None, traceback.format_exc()))

    crowd = [processes.Process(target=run, args=(index,)) for index in range(count)]
    for process in crowd:
        process.start()
    returned = sorted(results.get() for _ in crowd)
    for process in crowd:
        process.join()
    assert [error for _, _, error in returned if error] == []
    return [value for _, value, _ in returned]
