from soda_state.commands import (
    AbortRun,
    AddInput,
    BeginIteration,
    DeleteRun,
    FinishIteration,
    FinishRun,
    PauseRun,
    RecordOutput,
    ResumeRun,
    StartRun,
    UpdateIteration,
    UpdateRun,
)


def during_an_iteration(command):
    def prepare(soda, repo):
        soda.call(StartRun("Build a parser"))
        soda.call(BeginIteration("Read the grammar"))
        return command

    return prepare


def start(soda, repo):
    soda.call(AddInput("Held for the next run"))
    return StartRun("Build a parser", base="main")


def resume(soda, repo):
    soda.call(StartRun("Build a parser"))
    soda.call(PauseRun())
    return ResumeRun()


def delete(soda, repo):
    run = soda.call(StartRun("Build a parser"))
    soda.call(BeginIteration("Read the grammar"))
    soda.call(RecordOutput("executor", "Read it"))
    soda.call(AddInput("Hurry"))
    return DeleteRun(run.id)


SCENARIOS = {
    "run.start": start,
    "run.update": during_an_iteration(UpdateRun(branch="parser", base="main")),
    "run.finish": during_an_iteration(FinishRun("done")),
    "run.pause": during_an_iteration(PauseRun()),
    "run.resume": resume,
    "run.abort": during_an_iteration(AbortRun()),
    "run.delete": delete,
    "iteration.begin": during_an_iteration(BeginIteration("Write the lexer")),
    "iteration.finish": during_an_iteration(FinishIteration("continue")),
    "iteration.update": during_an_iteration(UpdateIteration(intent="Skim the grammar")),
}
