"""How a scheduler's warning reaches the loops that have work to save."""


class Pause:
    """A loop that finds `requested` saves, and then calls `take`. This one never asks."""

    @property
    def requested(self) -> bool:
        return False

    def take(self) -> None:
        """May end the process. If it returns, the loop goes on."""


NO_PAUSE = Pause()
