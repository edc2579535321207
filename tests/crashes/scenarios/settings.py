from soda_state.commands import ChangeSetting


def change(soda, repo):
    return ChangeSetting("retention_days", 7)


SCENARIOS = {"settings.set": change}
