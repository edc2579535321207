"""Publishing: merging what is new upstream, pushing the target, and its pull request."""
