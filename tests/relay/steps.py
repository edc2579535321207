"""What the relay's tests do and look at again and again."""

from contextlib import contextmanager

from soda_state.commands import AppendMemory, ReadMemory
from soda_state.system.files import locked


def lines(client):
    """The lines of the memory, which show the order in which appends were applied."""
    return client.call(ReadMemory()).text.split()


def list_of(project):
    return f"soda-state:{project.id}:errands"


def pending_count(broker, project):
    """How many requests the relay has taken and not yet answered."""
    return broker.client.scard(f"soda-state:{project.id}:__acks__.relay.errands")


def append_all(client, numbers):
    return [client.submit(AppendMemory(str(number))) for number in numbers]


def counted(numbers):
    return [str(number) for number in numbers]


@contextmanager
def writer_busy(project):
    """Nothing is applied meanwhile, as during a slow command."""
    with locked(project.writer_lock):
        yield
