"""Whether calls can overlap, settled by making them wait for each other and not by their length."""

import threading


class PatientBarrier:
    """Holds each caller until `parties` are waiting at once, or for `seconds`. Then it stays open.

    Calls that can overlap do so however busy the machine is, and cost no time.
    """

    def __init__(self, parties: int, seconds: float) -> None:
        self._parties, self._seconds = parties, seconds
        self._changed = threading.Condition()
        self._waiting = 0
        self.met = False

    def wait(self) -> float:
        """Returns 0, the seconds still to wait, so that it can serve as a step's `delay`."""
        with self._changed:
            self._waiting += 1
            if self._waiting >= self._parties:
                self.met = True
                self._changed.notify_all()
            self._changed.wait_for(lambda: self.met, self._seconds)
            self._waiting -= 1
        return 0.0
