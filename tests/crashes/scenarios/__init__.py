"""What the crash test prepares before it crashes a command. Every module here is collected.

A module's `SCENARIOS` maps "noun.verb", or "noun.verb:variant", to `function(soda, repo)`, which
prepares the world and gives a command that will be applied, or a list of them to queue together.
A name that ends in ":trace" runs with Trace as its tracker; all others with the embedded one.
"""

import pkgutil
from importlib import import_module


def collect():
    modules = (
        import_module(f"{__name__}.{found.name}") for found in pkgutil.iter_modules(__path__)
    )
    return {name: prepare for module in modules for name, prepare in module.SCENARIOS.items()}
