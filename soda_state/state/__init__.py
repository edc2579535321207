"""The state itself: for each subject in `commands`, a module or package of its handlers."""
