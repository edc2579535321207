"""The embedded tracker: issues and specs in `.sudocode/`, in Sudocode's format."""

from soda_state.state.embedded import handlers
from soda_state.state.embedded.folder import tracked_paths
from soda_state.state.embedded.tracker import open_tracker, read_board

__all__ = ["handlers", "open_tracker", "read_board", "tracked_paths"]
