"""The run of a job that this thread is in. A job that runs out of memory is run again."""

from contextvars import ContextVar


class Attempt:
    """One run of a job. `halvings` is how often that job has run out of memory before."""

    __slots__ = ("halvings",)

    def __init__(self, halvings: int) -> None:
        self.halvings = halvings


in_progress: ContextVar[Attempt | None] = ContextVar("attempt", default=None)
current_attempt = in_progress.get
