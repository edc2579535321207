"""The two task trackers, behind one interface."""
