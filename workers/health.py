"""Health checks: `health.py worker`, `health.py relay` or `health.py web PORT`. 0 is healthy."""

import sys
from http.client import HTTPConnection

from soda_state.errors import SodaError
from soda_state.project.folder import default_home
from soda_state.system.sockets import Sender


def worker() -> None:
    if not Sender(default_home() / "workers").send_to_all():
        sys.exit(f"No worker is running in {default_home()}.")


def relay() -> None:
    from soda_state.broker.redis import Broker

    if not Sender(default_home() / "relays").send_to_all():
        sys.exit(f"No relay is running in {default_home()}.")
    broker = Broker.from_environment()
    with broker.explained():
        broker.connect().ping()


def web(port: int) -> None:
    connection = HTTPConnection("127.0.0.1", port, timeout=5)
    connection.request("GET", "/health")
    if (status := connection.getresponse().status) != 200:
        sys.exit(f"/health answered {status}.")


try:
    match sys.argv[1:]:
        case ["worker"]:
            worker()
        case ["relay"]:
            relay()
        case ["web", port] if port.isdecimal():
            web(int(port))
        case _:
            sys.exit(__doc__)
except (SodaError, OSError) as error:
    sys.exit(str(error))
