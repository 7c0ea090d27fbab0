"""Serves the little of Ray's job API that `ray job submit` needs, while a command runs."""

import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer


class Jobs(BaseHTTPRequestHandler):
    def do_GET(self):
        self.answer({"version": "4", "ray_version": "2.50.0", "ray_commit": "", "session_name": ""})

    def do_POST(self):
        job = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        variables = job["runtime_env"].get("env_vars", {})
        subprocess.run(job["entrypoint"], shell=True, env=os.environ | variables, check=True)
        self.answer({"job_id": "1", "submission_id": "1"})

    def answer(self, content):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(content).encode())


server = HTTPServer(("127.0.0.1", 8265), Jobs)
threading.Thread(target=server.serve_forever, daemon=True).start()
sys.exit(subprocess.call(sys.argv[1:]))
