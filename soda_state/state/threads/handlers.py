"""The modules that register this package's handlers."""

from soda_state.state.threads import removal, saving, viewing

__all__ = ["removal", "saving", "viewing"]
