"""The vocabulary: every command, query and result, defined once. Nothing here does I/O."""

from soda_state.commands.base import Command as Command
from soda_state.commands.base import Query as Query
from soda_state.commands.embedded import *
from soda_state.commands.git import *
from soda_state.commands.inputs import *
from soda_state.commands.journal import *
from soda_state.commands.memory import *
from soda_state.commands.outputs import *
from soda_state.commands.runs import *
from soda_state.commands.search import *
from soda_state.commands.settings import *
from soda_state.commands.snapshot import *
from soda_state.commands.specs import *
from soda_state.commands.status import *
from soda_state.commands.tasks import *
from soda_state.commands.threads import *
from soda_state.commands.upkeep import *
