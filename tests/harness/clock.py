"""Moves a server's clock by exactly the seconds asked for."""


class Clock:
    def __init__(self, client):
        self._client = client

    def advance(self, seconds):
        self._client.advance_clock(seconds)


class StockClock(Clock):
    """memcached-debug jumps by the sum of all `debugtime` arguments so far, until its next tick.

    So this stops the ticks, and sends the difference that makes that sum the jump wanted.
    """

    def __init__(self, client):
        super().__init__(client)
        self.movable = client.command("debugtime p") == "OK"
        self._sum = 0

    def advance(self, seconds):
        super().advance(seconds - self._sum)
        self._sum = seconds
