"""A stand-in for the hub, on loopback: repositories, commits, large files, downloads."""

import base64
import hashlib
import json
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

TOKEN = "hf_for_the_mock"


class Handler(BaseHTTPRequestHandler):
    def answer(self):
        hub, path = self.server.hub, self.path.partition("?")[0]
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        hub.requests.append(path)
        if found := re.fullmatch("/storage/(.*)", path):
            hub.stored[found[1]] = body
            return self.reply({})
        if found := re.fullmatch("/(.*)/resolve/main/(.*)", path):
            return self.download(hub.repositories.get(found[1]), found[2])
        if self.headers["Authorization"] != f"Bearer {TOKEN}":
            return self.reply({"error": "Invalid credentials"}, 401)
        if path == "/api/repos/create":
            return self.create(hub, json.loads(body))
        if path.endswith("/info/lfs/objects/batch"):
            objects = json.loads(body)["objects"]
            for one in objects:
                one["actions"] = {"upload": {"href": f"{hub.url}/storage/{one['oid']}"}}
            return self.reply({"transfer": "basic", "objects": objects})
        if found := re.fullmatch(r"/api/models/([^/]+/[^/]+)(?:/(\w+)/main)?", path):
            return self.model(hub, found[1], found[2], body)
        return self.reply({})  # the card's metadata is valid

    do_GET = do_HEAD = do_POST = do_PUT = answer

    def create(self, hub, asked):
        name = f"{asked['organization']}/{asked['name']}"
        new = SimpleNamespace(private=asked["visibility"] == "private", files={})
        exists = hub.repositories.setdefault(name, new) is not new
        self.reply({"url": f"{hub.url}/{name}"}, 409 if exists else 200)

    def model(self, hub, name, action, body):
        repository = hub.repositories[name]
        if action == "preupload":
            listed = json.loads(body)["files"]
            for file in listed:
                is_large = file["path"].endswith(".safetensors")
                file |= {"uploadMode": "lfs" if is_large else "regular", "shouldIgnore": False}
            return self.reply({"files": listed})
        if action == "commit":
            for line in map(json.loads, body.splitlines()):
                value = line["value"]
                if line["key"] == "file":
                    repository.files[value["path"]] = base64.b64decode(value["content"])
                elif line["key"] == "lfsFile":
                    repository.files[value["path"]] = hub.stored[value["oid"]]
            return self.reply({"commitUrl": f"{hub.url}/{name}/commit/1", "commitOid": "1"})
        return self.reply({"id": name, "private": repository.private})

    def download(self, repository, name):
        if repository is None:
            return self.reply({}, 404, {"X-Error-Code": "RepoNotFound"})
        if name not in repository.files:
            return self.reply({}, 404, {"X-Error-Code": "EntryNotFound"})
        key = hashlib.sha1(repository.files[name]).hexdigest()
        return self.reply(repository.files[name], 200, {"ETag": key, "X-Repo-Commit": key})

    def reply(self, content, status=200, headers=None):
        data = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        for name, value in {"Content-Length": len(data), **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(data)

    def log_message(self, *_):
        pass


@contextmanager
def serving():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        url = f"http://127.0.0.1:{server.server_port}"
        server.hub = SimpleNamespace(url=url, repositories={}, stored={}, requests=[])
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server.hub
        server.shutdown()
