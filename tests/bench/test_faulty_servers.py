"""ringcache-bench against mocks that misbehave, and against a user's mistakes."""

import json
import socketserver
import threading
import time

import pytest


@pytest.fixture
def mock():
    """`mock(answer)` serves gets with `answer(key, stored)`, and returns the flags to reach it."""
    class Handler(socketserver.StreamRequestHandler):
        def handle(self):
            stored = {}
            for line in self.rfile:
                verb, key, *fields = line.split()
                if verb == b"set":
                    stored[key] = self.rfile.read(int(fields[-1]) + 2)[:-2]
                    server.writes.append((key, fields[0], stored[key]))
                self.wfile.write(b"STORED\r\n" if verb == b"set" else server.answer(key, stored))

    def start(answer):
        server.answer = answer
        return ["-p", server.server_address[1], "-c1", "-k2", "--prefill", "--mix=get"]

    with socketserver.TCPServer(("127.0.0.1", 0), Handler) as server:
        server.writes = start.writes = []
        server.handle_error = lambda *_: None  # The benchmark closes with a reset.
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield start
        server.shutdown()


def hit(key, value):
    return b"VALUE %s 0 %d\r\n%s\r\nEND\r\n" % (key, len(value), value)


@pytest.mark.parametrize("value_for, wrong", [
    pytest.param(lambda key, stored: stored[key], 0, id="right"),
    pytest.param(lambda key, stored: stored[key][:-1], 10, id="cut short"),
    pytest.param(lambda key, stored: b"", 10, id="empty"),
    pytest.param(lambda key, stored: stored[key][:50] + bytes(50), 10, id="torn"),
    pytest.param(lambda key, stored: stored[min(stored)], 5, id="another key's"),
])
def test_wrong_values_are_counted_and_fail_the_run(bench, mock, value_for, wrong):
    flags = mock(lambda key, stored: hit(key, value_for(key, stored)))
    done = bench.run(*flags, "--popularity=sequential", "-n10", "--json")
    assert json.loads(done.stdout)["wrong_values"] == wrong
    assert done.returncode == (1 if wrong else 0)


@pytest.mark.parametrize("choose, is_stale", [(lambda writes: writes[-1], False),
                                              (lambda writes: writes[0], True)])
def test_a_replaced_value_is_counted_as_stale(bench, mock, choose, is_stale):
    def answer(key, stored):
        _, flags, value = choose([write for write in mock.writes if write[0] == key])
        return b"VALUE %s %s %d\r\n%s\r\nEND\r\n" % (key, flags, len(value), value)

    done = bench.run(*mock(answer), "--mix=get:1,set:1", "--check-stale", "-n100", "--json")
    figures = json.loads(done.stdout)
    assert (figures["stale_values"] > 0, figures["wrong_values"]) == (is_stale, 0)
    assert done.returncode == is_stale


@pytest.mark.parametrize("reply, message", [
    (hit(b"unasked", b"x"), "does not fit the request"),
    (b"STORED\r\n", "does not fit the request"),
    (b"CLIENT_ERROR \x1b[2Jlog in\r\n", 'rejected a request: "CLIENT_ERROR .[2Jlog in"'),
    (b"HTTP/1.1 400 Bad Request\r\n", "not in the chosen --protocol"),
])
def test_a_senseless_reply_ends_the_run(bench, mock, reply, message):
    assert message in bench.complaint(1, *mock(lambda *_: reply), "-n1")


def test_a_silent_server_ends_the_run(bench, mock):
    assert "no reply from" in bench.complaint(1, *mock(lambda *_: b""), "--timeout=0.1")


def test_an_open_loop_charges_a_stall_to_every_request_that_it_delays(bench, mock):
    stalls = [0.3]

    def stall_once(key, stored):
        time.sleep(stalls.pop() if stalls else 0)
        return b"END\r\n"

    # All 100 requests are due in the first 0.1 s or so. A closed loop would see one slow reply.
    done = bench.run(*mock(stall_once), "--rate=1000", "-n100", "--json")
    assert json.loads(done.stdout)["p50_us"] > 200_000


def test_nothing_listening(bench, launcher):
    assert "Connection refused" in bench.complaint(1, "-p", launcher.free_port())


@pytest.mark.parametrize("arguments, message", [
    ("--nonsense", "--help lists the options"),
    ("localhost:11211", "--host and --port"),
    ("--port=70000", "--port takes PORT from 1 to 65535"),
    ("--pipeline=1.5", "--pipeline takes"),
    ("--keys=-1", "--keys takes"),
    ("--key-size=5", "from 10 to 250"),
    ("--mix=get:9,put:1", "--mix takes"),
    ("--mix=get:0", "--mix takes"),
    ("--popularity=zipf", "--popularity takes"),
    ("--preset=twitter0", "no preset"),
    ("--udp --tls", "--udp cannot be used with --tls"),
    ("--udp --pipeline=2", "drop --pipeline"),
    ("--trace=x --threads=2", "--trace cannot be used with --threads"),
    ("--values-format=sized", "needs --values"),
    ("-t4 -c2", "--threads exceeds --connections"),
])
def test_a_mistaken_flag_is_named(bench, arguments, message):
    assert message in bench.complaint(2, *arguments.split())
