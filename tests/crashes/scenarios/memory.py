from soda_state.commands import AppendMemory, EditMemory, RecordOutput, ReplaceMemory, RestoreMemory


def append_first(soda, repo):
    return AppendMemory("Tests need a database")


def append_among_others(soda, repo):
    soda.call(AppendMemory("Before"))
    return [
        AppendMemory("One"),
        AppendMemory("Two"),
        RecordOutput("executor", "Between"),
        AppendMemory("Three"),
    ]


def replace(soda, repo):
    old = soda.call(AppendMemory("Long-winded"))
    return ReplaceMemory("Short", if_version=old.version)


def replace_and_back(soda, repo):
    """The file ends as it began, so its content cannot tell whether they were applied."""
    old = soda.call(AppendMemory("Long-winded"))
    return [ReplaceMemory("Short", if_version=old.version), RestoreMemory(old.version)]


def edit(soda, repo):
    soda.call(AppendMemory("Use tabs"))
    return EditMemory("tabs", "tabs, not spaces")


def restore(soda, repo):
    old = soda.call(AppendMemory("Worth keeping"))
    new = soda.call(ReplaceMemory("A mistake"))
    return RestoreMemory(old.version, if_version=new.version)


SCENARIOS = {
    "memory.append": append_first,
    "memory.append:among-others": append_among_others,
    "memory.edit": edit,
    "memory.replace": replace,
    "memory.replace:and-back": replace_and_back,
    "memory.restore": restore,
}
