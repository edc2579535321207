from soda_state.commands import (
    AddInput,
    ConsumeInputs,
    FinishRun,
    ForwardInput,
    StartRun,
    TakeInputs,
)


def add(soda, repo):
    return AddInput("Prefer small commits")


def consume(soda, repo):
    return ConsumeInputs([soda.call(AddInput("Prefer small commits")).id])


def take(soda, repo):
    soda.call(AddInput("First"))
    soda.call(AddInput("Left for the next taker"))
    return TakeInputs(limit=1)


def forward(soda, repo):
    soda.call(StartRun("Build a parser"))
    unread = soda.call(AddInput("Too late"))
    soda.call(FinishRun("done"))
    return ForwardInput(unread.id)


SCENARIOS = {
    "input.forward": forward,
    "input.add": add,
    "input.consume": consume,
    "input.take": take,
}
