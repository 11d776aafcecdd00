"""Values like an application's, and a client that leaves the server time to compress them."""

import json
import random

from harness.waiting import wait_until

CITIES = ["Aarhus", "Bologna", "Cusco", "Dakar", "Esfahan", "Fukuoka", "Graz", "Hobart"]


def record(number, orders=2):
    draw = random.Random(number)
    return json.dumps({"customer": number, "newsletter": draw.random() < 0.5, "orders": [
        {"ship_to": draw.choice(CITIES), "status": draw.choice(["delivered", "returned"]),
         "total_in_cents": draw.randrange(10_000), "currency": "EUR", "gift_wrapped": False}
        for _ in range(orders)]}).encode()


RECORDS = [record(number, 8) for number in range(1000)]


def has_room(client, fullness):
    stats = client.stats()
    return stats["bytes"] + stats["memory_compression"] < fullness * stats["limit_maxbytes"]


def fill_steadily(client, megabytes, prefix="fill", fullness=0.82):
    """Returns the number of keys. After each quarter of a MiB it waits for the server."""
    step = (1 << 18) // len(RECORDS[0])
    for first in range(0, 4 * megabytes * step, step):
        client.set_many((f"{prefix}{n}", RECORDS[n % len(RECORDS)])
                        for n in range(first, first + step))
        wait_until(lambda: has_room(client, fullness), "compression has made room")
    return first + step
