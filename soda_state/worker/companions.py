"""What a worker runs beside each project's lane."""

from soda_state.worker.project_thread import Companion
from soda_state.worker.retention import prune_old_receipts
from soda_state.worker.tracker_watcher import watch_tracker_files

COMPANIONS: list[Companion] = [prune_old_receipts, watch_tracker_files]
