from soda_state.commands import AddInput, ConsumeInputs, TakeInputs


def add(soda, repo):
    return AddInput("Prefer small commits")


def consume(soda, repo):
    return ConsumeInputs([soda.call(AddInput("Prefer small commits")).id])


def take(soda, repo):
    soda.call(AddInput("First"))
    soda.call(AddInput("Left for the next taker"))
    return TakeInputs(limit=1)


SCENARIOS = {"input.add": add, "input.consume": consume, "input.take": take}
