"""Starting `s2s serve` on a free port of the loopback address, and talking to it."""

import http.client
import json
import re
import socket
import subprocess
from contextlib import closing, contextmanager

from helpers import needs, spawn


class Server:
    def __init__(self, process):
        self.process, self.log = process, ""
        while not (found := re.search(r"Listening on http://.*:(\d+)/", self.log)):
            line = process.stderr.readline().decode()
            assert line, self.log
            self.log += line
        self.port = int(found[1])
        self.url = f"http://127.0.0.1:{self.port}/"

    def request(self, route, body=None, headers=None):
        """Return the status and the parsed answer. A dict or a list is sent as JSON, and bytes as they are."""
        with closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=120)) as connection:
            if isinstance(body, dict | list):
                body, headers = json.dumps(body), {"Content-Type": "application/json", **(headers or {})}
            connection.request("GET" if body is None else "POST", route, body, headers or {})
            response = connection.getresponse()
            return response.status, json.loads(response.read())

    def translate(self, q, **more):
        status, answer = self.request("/translate", {"q": q, "source": "en", "target": "de", **more})
        assert status == 200, answer
        return answer

    def send(self, content):
        """Send these bytes, and return the open socket."""
        connection = socket.create_connection(("127.0.0.1", self.port), timeout=120)
        connection.sendall(content)
        return connection

    def stop(self):
        """Return the exit status. The log is then complete."""
        self.process.terminate()
        self.log += self.process.communicate(timeout=120)[1].decode()
        return self.process.returncode


@contextmanager
def serving(model, *options, languages=("--source-lang=en", "--target-lang=de")):
    needs("aiohttp")
    with spawn("serve", "--model", model, "--port=0", *languages, *options, stdin=subprocess.DEVNULL) as process:
        try:
            yield Server(process)
        finally:
            process.kill()
