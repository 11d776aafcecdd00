"""Decides whether a recorded history of one key could have come from a single-threaded cache.

It searches, depth first, for an order of the operations that a model of one item accepts, that
keeps each client's own order, and in which nothing comes after an operation that was sent only
once it had been answered.
"""

from typing import NamedTuple, Optional


class Reply(NamedTuple):
    status: str  # "done", "missing", or "refused" by an item that is there
    value: Optional[bytes] = None
    token: Optional[int] = None
    marks: str = ""  # the meta flags W, X and Z, sorted


class Operation(NamedTuple):
    client: int
    key: str
    verb: str
    value: Optional[bytes]
    token: Optional[int]  # for cas; one that this client has read
    sent: int
    answered: int
    reply: Reply


class Item(NamedTuple):
    value: bytes
    token: Optional[int] = None  # unknown until a read shows it
    stale: bool = False
    won: bool = False


class State(NamedTuple):
    item: Optional[Item] = None
    highest_token: int = 0


def apply_to_nothing(operation):
    """The model, for a missing item: returns the item that results, and the reply."""
    if operation.verb in ("set", "add"):
        return Item(operation.value), Reply("done")
    if operation.verb == "lease":
        return Item(b"", won=True), Reply("done", b"", marks="W")
    return None, Reply("missing")


def apply_to_item(operation, item):
    verb, done = operation.verb, Reply("done")
    if verb == "add" or (verb == "cas" and operation.token != item.token):
        return item, Reply("refused")
    if verb in ("set", "cas"):
        return Item(operation.value), done
    if verb == "append":
        return Item(item.value + operation.value), done
    if verb == "incr":
        value = b"%d" % (int(item.value) + 1)
        return Item(value), Reply("done", value)
    if verb == "invalidate":
        return Item(item.value, stale=True), done
    if verb == "lease":
        marks = "X" * item.stale + "Z" if item.won else "WX" * item.stale
        return item._replace(won=item.won or item.stale), Reply("done", item.value, marks=marks)
    return {"delete": (None, done), "touch": (item, done),
            "get": (item, Reply("done", item.value))}[verb]


def step(state, operation, may_evict):
    """The state after the operation, or None if it cannot have had its reply in this state."""
    seen = operation.reply
    outcomes = [apply_to_item(operation, state.item)] if state.item else []
    if may_evict or not state.item:
        outcomes.append(apply_to_nothing(operation))
    for item, reply in outcomes:
        if reply != seen._replace(token=None):
            continue
        if seen.token is None or seen.token == item.token:
            return State(item, state.highest_token)
        if item.token is None and seen.token > state.highest_token:
            return State(item._replace(token=seen.token), seen.token)
    return None


def find_violation(history, may_evict):
    """None if the history is linearizable, else a description of where the search got stuck."""
    clients = sorted({operation.client for operation in history})
    queues = [[each for each in history if each.client == client] for client in clients]
    furthest = start = ((0,) * len(queues), State())
    pending, visited = [start], {start}
    while pending:
        positions, state = node = pending.pop()
        heads = next_operations(queues, positions)
        if not heads:
            return None
        furthest = max(furthest, node, key=lambda each: sum(each[0]))
        for index, operation in heads:
            after = step(state, operation, may_evict)
            successor = (*positions[:index], positions[index] + 1, *positions[index + 1:]), after
            if after and successor not in visited:
                visited.add(successor)
                pending.append(successor)
    positions, state = furthest
    lines = [state, *(operation for _, operation in next_operations(queues, positions))]
    return (f"after {sum(positions)} operations, none of these can come next:\n" +
            "\n".join(repr(abridged(line)) for line in lines))


def next_operations(queues, positions):
    """Those that may come next, with their queue's index. The likeliest is last."""
    heads = [(index, queue[position])
             for index, (queue, position) in enumerate(zip(queues, positions))
             if position < len(queue)]
    deadline = min((operation.answered for _, operation in heads), default=0)
    return sorted((head for head in heads if head[1].sent <= deadline),
                  key=lambda head: -head[1].sent)


def abridged(thing):
    if isinstance(thing, tuple):
        return type(thing)(*map(abridged, thing))
    if isinstance(thing, bytes) and len(thing) > 80:
        return b"%s...%s (%d bytes)" % (thing[:30], thing[-30:], len(thing))
    return thing


def violations(history, may_evict):
    """Checks each key of a history by itself, and returns {key: description} for the bad ones."""
    by_key = {}
    for operation in history:
        by_key.setdefault(operation.key, []).append(operation)
    found = {key: find_violation(operations, may_evict) for key, operations in by_key.items()}
    return {key: description for key, description in found.items() if description}
