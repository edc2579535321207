"""The embedded tracker: issues and specs in `.sudocode/`, in Sudocode's format."""
