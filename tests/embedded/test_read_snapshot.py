"""A query sees the database, the tasks and the memory at one moment, while a worker writes."""

from concurrent.futures import ThreadPoolExecutor

from soda_state.commands import AddInput, AppendMemory, CreateTask, ReadSnapshot

ROUNDS = 40


def test_a_query_never_sees_a_later_command_without_an_earlier_one(client, start):
    client.send(CreateTask("First")).raise_for_error()
    start("worker").wait_for("lane.started")

    def write():
        for _ in range(ROUNDS):
            for command in AddInput(content="x"), CreateTask("More"), AppendMemory("note"):
                client.call(command)

    with ThreadPoolExecutor() as pool:
        writing, notes = pool.submit(write), 0
        while notes < ROUNDS and not (writing.done() and writing.exception()):
            seen = client.call(ReadSnapshot())
            inputs, tasks = len(seen.inputs.inputs), len(seen.work.open) - 1
            notes = seen.memory.text.count("note")
            assert notes + 1 >= inputs >= tasks >= notes
        writing.result()
