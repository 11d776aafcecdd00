"""Requests to the port of --metrics."""

import urllib.error
import urllib.request

from harness.process import LOOPBACK
from harness.waiting import PATIENCE_SECONDS


def fetch(port, path, data=None):
    """The status and the body."""
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        response = opener.open(f"http://{LOOPBACK}:{port}{path}", data, PATIENCE_SECONDS)
    except urllib.error.HTTPError as error:
        response = error
    with response:
        return response.status, response.read().decode()
