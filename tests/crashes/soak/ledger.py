"""What a producer began and what it was promised, in a file that outlives it."""

import time

import msgspec

from soda_state.commands.parsing import decode_args, encode_args
from soda_state.commands.receipt import Receipt


class Entry(msgspec.Struct):
    """`store` is where the id should turn up. Times are the machine's monotonic clock."""

    id: str
    kind: str
    args: bytes
    store: str | None
    expected: list[str]  # The error codes that it may end with.
    begun_at: float
    accepted_at: float | None = None
    receipt: Receipt | None = None

    @property
    def command(self):
        return decode_args(self.kind, self.args)


class Ledger:
    def __init__(self, path):
        self._path = path
        self.entries = {}
        lines = path.read_bytes().split(b"\n") if path.exists() else []
        for line in lines:
            if line.endswith(b";"):  # Or its writer was killed in the middle of it.
                entry = msgspec.json.decode(line[:-1], type=Entry)
                self.entries[entry.id] = entry

    def begin(self, id, command, store, expected):
        args = encode_args(command)
        self._note(Entry(id, command.kind, args, store, list(expected), time.monotonic()))

    def accept(self, id, receipt):
        entry = self.entries[id]
        entry.accepted_at, entry.receipt = time.monotonic(), receipt
        self._note(entry)

    def _note(self, entry):
        self.entries[entry.id] = entry
        with self._path.open("ab") as file:
            file.write(b"\n" + msgspec.json.encode(entry) + b";")
