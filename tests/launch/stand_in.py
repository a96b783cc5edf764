"""The Cloud TPU API on loopback, with workers that are folders of this machine."""

import contextlib
import json
import os
import re
import shutil
import signal
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlparse

PROJECT, ZONE = "my-project", "us-west4-a"
PARENT = f"projects/{PROJECT}/locations/{ZONE}"
WORKERS = {"v5litepod-4": 1, "v5litepod-16": 2}
# gcloud finds these on the PATH. A worker's address names its home.
PROGRAMS = {
    "ssh": """
        [ "$1" != -V ] || exec echo OpenSSH_9.2p1 >&2
        while [[ $1 != *@* ]]; do shift || exit; done
        export HOME=$WORKER_HOMES/${1#*@} WORKER_ADDRESS=${1#*@}
        cd "$HOME" && exec bash -c "${*:3}"
    """,
    "scp": """
        target=${*: -1} && target=${target#*@}
        exec cp "${*: -2:1}" "$WORKER_HOMES/${target%%:*}/${target#*:}"
    """,
    "hostname": 'echo "$WORKER_ADDRESS 172.17.0.1"',
}


class TpuApi(ThreadingHTTPServer):
    """Holds the nodes and queued resources, and records each creation and deletion."""

    def __init__(self, homes):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.homes, self.nodes, self.requests = homes, {}, {}
        self.changes, self.unexpected = [], []
        self.refusal = None

    def add_node(self, name, node):
        addresses = [f"127.0.0.{n + 1}" for n in range(WORKERS[node["acceleratorType"]])]
        for address in addresses:
            (self.homes / address).mkdir(parents=True, exist_ok=True)
        self.nodes[name] = node | {
            "name": f"{PARENT}/nodes/{name}",
            "id": "1",
            "state": "READY",
            "apiVersion": "V2",
            "networkEndpoints": [
                {"ipAddress": address, "accessConfig": {"externalIp": address}}
                for address in addresses
            ],
        }

    def power_off(self):
        """Kills the workers' jobs and deletes their disks."""
        for file in self.homes.glob("*/labse-jax/pid"):
            if not (file.parent / "exit_status").exists():
                with contextlib.suppress(ProcessLookupError, ValueError):
                    os.killpg(os.getpgid(int(file.read_text())), signal.SIGKILL)
        shutil.rmtree(self.homes, ignore_errors=True)

    def preempt(self, name):
        self.nodes[name]["state"] = "PREEMPTED"
        self.power_off()

    def answer(self, method, path, query, body):
        """Returns the JSON response to one of gcloud's requests."""
        if path in (f"/v1/projects/{PROJECT}", f"/compute/v1/projects/{PROJECT}"):
            return {"name": PROJECT, "commonInstanceMetadata": {}}
        if path.endswith("/storageLayout"):  # The storage emulator lacks this one.
            return {"hierarchicalNamespace": {"enabled": False}}
        route = re.fullmatch(rf"/v2/{PARENT}/(\w+)/?([\w-]*)(:\w+)?", path)
        if route is None:
            return _error(404, "Not found")
        kind, name, action = route.groups()
        if kind == "acceleratorTypes":
            return {"type": name} if name in WORKERS else _error(404, "Not found")
        if kind == "operations":
            return _operation(name)
        resources = {"nodes": self.nodes, "queuedResources": self.requests}[kind]
        if action == ":getGuestAttributes":
            return _error(404, "Guest attributes are off")
        if method == "GET":
            if kind == "queuedResources":
                self._advance_queue()
            return resources[name] if name else {kind: list(resources.values())}
        if method == "POST":
            return self._create(kind, query, body)
        if method == "PATCH":
            resources[name] |= body
            return _operation(f"update-{name}")
        self.changes.append(("delete", kind, name))
        del resources[name]
        self.nodes.pop(name, None)
        self.power_off()
        return _operation("done")

    def _create(self, kind, query, body):
        if self.refusal == "quota":
            return _error(429, "Quota limit 'TPUV5sLitepodPerProjectPerZone' has been exceeded.")
        if self.refusal == "capacity":
            return _operation("refused")
        (name,) = query["nodeId" if kind == "nodes" else "queuedResourceId"]
        self.changes.append(("create", kind, body))
        if kind == "nodes":
            self.add_node(name, body)
        else:
            state = {"name": f"{PARENT}/{kind}/{name}", "state": {"state": "ACCEPTED"}}
            self.requests[name] = body | state
        return _operation("done")

    def _advance_queue(self):
        """Moves each queued resource on by one state: ACCEPTED, PROVISIONING, ACTIVE."""
        for request in self.requests.values():
            if request["state"]["state"] == "PROVISIONING":
                (spec,) = request["tpu"]["nodeSpec"]
                self.add_node(spec["nodeId"], spec["node"])
            following = {"ACCEPTED": "PROVISIONING"}
            request["state"]["state"] = following.get(request["state"]["state"], "ACTIVE")


def _error(code, message):
    return {"error": {"code": code, "message": message}}


def _operation(name):
    refused = _error(8, f'There is no more capacity in the zone "{ZONE}"')
    _, is_update, node = name.partition("update-")
    response = {"name": f"{PARENT}/nodes/{node}"} if is_update else {}
    result = refused if name == "refused" else {"response": response}
    return {"name": f"{PARENT}/operations/{name}", "done": True, **result}


class _Handler(BaseHTTPRequestHandler):
    def respond(self):
        url = urlparse(self.path)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if "/storage/v1/" in url.path and not url.path.endswith("/storageLayout"):
            self._send(*self._ask_the_storage_emulator(url, body))
            return
        query, request = parse_qs(url.query), json.loads(body or "{}")
        answer = self.server.answer(self.command, url.path, query, request)
        status = answer["error"]["code"] if answer.keys() == {"error"} else 200
        self._send(status, json.dumps(answer).encode())

    def _ask_the_storage_emulator(self, url, body):
        """gcloud storage goes through its proxy even for loopback."""
        # The emulator reads a multipart boundary only in double quotes.
        headers = {name: value.replace("'", '"') for name, value in self.headers.items()}
        with contextlib.closing(HTTPConnection("127.0.0.1", url.port)) as emulator:
            emulator.request(self.command, f"{url.path}?{url.query}", body, headers)
            response = emulator.getresponse()
            return response.status, response.read()

    def _send(self, status, content):
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    def do_CONNECT(self):
        """This server is also gcloud's proxy, so a call to any real service ends here."""
        self.server.unexpected.append(self.path)
        self.send_error(403)

    do_GET = do_POST = do_PATCH = do_DELETE = respond

    def log_message(self, *_):
        pass
