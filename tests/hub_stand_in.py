"""Enough of the Hub's HTTP API, on loopback, for the real client to push to and download from."""

import base64
import hashlib
import json
import os
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit


class Hub(ThreadingHTTPServer):
    """`commits[repo]` lists the repository's files, as {path: bytes}, after each commit."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.commits, self.large_files, self.is_private = {}, {}, {}

    def environment(self, home):
        """For a process that knows no other Hub, token or cache."""
        kept = {name: value for name, value in os.environ.items() if not re.match(r"(?i)HF_|MPDRG_|.*_proxy$", name)}
        ours = {"HF_ENDPOINT": self.url, "HF_HOME": str(home), "HF_TOKEN": "hf_stand_in", "HF_HUB_DISABLE_XET": "1"}
        return {**kept, **ours, "HF_HUB_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_PROGRESS_BARS": "1"}

    def sha(self, repo):
        return hashlib.sha1(f"{repo}@{len(self.commits[repo])}".encode()).hexdigest()


@contextmanager
def running_hub():
    with Hub() as hub:
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        try:
            yield hub
        finally:
            hub.shutdown()


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def send(self, content, status=200, **headers):
        body = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        for name, value in {"Content_Length": len(body), **headers}.items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def body(self):
        return self.rfile.read(int(self.headers["Content-Length"]))

    def do_PUT(self):
        self.server.large_files[self.path.rpartition("/")[2]] = self.body()
        self.send({})

    def do_POST(self):
        hub, path, body = self.server, urlsplit(self.path).path, self.body()
        if path == "/api/repos/create":
            request = json.loads(body)
            repo = f"{request.get('organization') or 'me'}/{request['name']}"
            hub.commits.setdefault(repo, [{}])
            hub.is_private.setdefault(repo, bool(request.get("private")) or request.get("visibility") == "private")
            self.send({"url": f"{hub.url}/{repo}"})
        elif path == "/api/validate-yaml":
            self.send({})
        elif "/preupload/" in path:
            names = [file["path"] for file in json.loads(body)["files"]]
            modes = {name: "lfs" if name.endswith(".safetensors") else "regular" for name in names}
            self.send({"files": [{"path": name, "uploadMode": modes[name], "shouldIgnore": False} for name in names]})
        elif path.endswith("/objects/batch"):
            objects = json.loads(body)["objects"]
            self.send(
                {"objects": [o | {"actions": {"upload": {"href": f"{hub.url}/lfs/{o['oid']}"}}} for o in objects]}
            )
        else:
            self.commit(re.fullmatch(r"/api/models/(.+)/commit/main", path)[1], body)

    def commit(self, repo, body):
        hub = self.server
        files = dict(hub.commits[repo][-1])
        for line in map(json.loads, body.splitlines()):
            kind, value = line["key"], line["value"]
            if kind == "file":
                files[value["path"]] = base64.b64decode(value["content"])
            elif kind == "lfsFile":
                files[value["path"]] = hub.large_files[value["oid"]]
            elif kind == "deletedFile":
                del files[value["path"]]
        hub.commits[repo].append(files)
        self.send({"commitUrl": f"{hub.url}/{repo}/commit/{hub.sha(repo)}", "commitOid": hub.sha(repo)})

    def do_GET(self):
        hub, path = self.server, unquote(urlsplit(self.path).path)
        route = re.fullmatch(r"(?:/api/models)?/([^/]+/[^/]+)(?:/(resolve|tree|revision)/[^/]+/?(.*))?", path)
        if not route or route[1] not in hub.commits:
            return self.send({}, 404, X_Error_Code="RepoNotFound")
        repo, verb, name = route.groups()
        files, sha = hub.commits[repo][-1], hub.sha(repo)
        if verb == "resolve" and name in files:
            return self.send(files[name], X_Repo_Commit=sha, ETag=hashlib.sha1(files[name]).hexdigest())
        listed = [file for file in files if file.startswith(name or "")]
        if verb == "tree" and (listed or not name):
            return self.send([{"type": "file", "path": file, "size": len(files[file]), "oid": sha} for file in listed])
        if verb in ("resolve", "tree"):
            return self.send({}, 404, X_Error_Code="EntryNotFound", X_Repo_Commit=sha)
        siblings = [{"rfilename": file} for file in files]
        return self.send({"id": repo, "sha": sha, "private": hub.is_private.get(repo, False), "siblings": siblings})

    do_HEAD = do_GET
