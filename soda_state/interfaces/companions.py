"""What a worker runs beside each project's lane."""

from soda_state.interfaces.retention import prune_old_receipts
from soda_state.interfaces.watcher import watch_tracker_files
from soda_state.writer.lane import Companion

COMPANIONS: list[Companion] = [prune_old_receipts, watch_tracker_files]
