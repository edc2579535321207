"""Copy this into an empty folder and run it: a chat that is saved in ./data/checkpoints.sqlite."""

import os
import sys

try:
    from soda_state import Client
    from soda_state.commands import ChangeSetting
except ModuleNotFoundError:
    sys.exit('This needs soda-state. In a clone of it, run: pip install ".[chat]"')

os.chdir(os.path.dirname(os.path.abspath(__file__)))
with Client.open() as soda:
    soda.call(ChangeSetting("checkpoints_path", "data/checkpoints.sqlite"))
os.execv(sys.executable, [sys.executable, "-m", "soda_state", "chat"])
