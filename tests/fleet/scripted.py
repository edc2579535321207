"""`soda-state`, with two more drivers, `one` and `two`, whose agent is a shell script.

The agent prints `session ID` to name its session, `spend DOLLARS TOKENS` as it spends, and anything
else as its words.
"""

import os
from typing import ClassVar

from soda_state.cli import main
from soda_state.fleet import drivers
from soda_state.fleet.drivers.base import Driver, Ending, Launch, Reader, Usage, identity


class Scripted(Driver):
    reports_dollars = True

    def __init__(self, name):
        self.name, self.program = name, os.environ["AGENT"]

    def launch(self, brief):
        env = {"PROVIDER": self.name, "RESUMED": brief.resume.session_id if brief.resume else ""}
        env["DOLLARS"] = str(brief.dollars_left)
        return Launch((self.program, *brief.extra_args), identity(brief) | env, brief.prompt)

    def permissions(self, brief):
        return "It follows its script."

    def reader(self, brief):
        return ScriptedReader()


class ScriptedReader(Reader):
    OUTCOMES: ClassVar = {0: "done", 69: "outage", 75: "quota", 77: "bad_login"}
    resets_at = None

    def feed(self, line):
        match line.split():
            case ["session", id]:
                self.session_id = id
            case ["spend", dollars, tokens]:
                self.usage += Usage(int(tokens), 0, float(dollars))
            case ["resets", at]:
                self.resets_at = float(at)
            case _:
                self._show(line)
                self._keep(line)

    def end(self, exit_code):
        return Ending(self.OUTCOMES.get(exit_code, "crash"), self._last_lines(), self.resets_at)


if __name__ == "__main__":
    drivers.DRIVERS.update(one=Scripted("one"), two=Scripted("two"))
    main()
