"""The aiotb tab in stock TensorBoard, which finds `Loader` by an entry point.

TensorBoard imports every entry point as it starts, and does not start if one fails. So this module
lies outside the package, and imports only what TensorBoard has loaded. aiotb itself is imported,
and the runs are listed, when the tab is first opened.
"""

import json
import re
import threading
from collections.abc import Iterable
from importlib.util import find_spec
from typing import Any
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from tensorboard.plugins import base_plugin
from werkzeug import Response

# In --logdir_spec, "name:" may come before a path. A URL's scheme and a drive are no names.
_NAME = re.compile(r"^(?![A-Za-z][A-Za-z0-9.]*://|[A-Za-z]:\\|/)[^:]*:")


class Loader(base_plugin.TBLoader):
    def load(self, context: Any) -> "_Tab | None":
        """There is no tab without the board extra, or if another server holds the data."""
        spec = context.flags.logdir_spec or ""
        paths = [_NAME.sub("", each) for each in spec.split(",") if each]
        paths = [context.logdir] if context.logdir else paths
        return _Tab(paths) if paths and find_spec("plotly") else None


class _Tab(base_plugin.TBPlugin):
    plugin_name = "aiotb"

    def __init__(self, paths: list[str]) -> None:
        self._paths = paths
        self._app: WSGIApplication | None = None
        self._opening = threading.Lock()

    def is_active(self) -> bool:
        return True

    def frontend_metadata(self) -> object:
        return base_plugin.FrontendMetadata(es_module_path="/index.js", disable_reload=True)

    def get_plugin_apps(self) -> dict[str, WSGIApplication]:
        return {"/*": self._serve}

    def _serve(self, environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        try:
            with self._opening:
                if self._app is None:
                    from aiotb.board.server import plugin

                    self._app = plugin(self._paths)
            app = self._app
        except Exception as error:
            app = _excuse(f"The aiotb tab cannot open. {type(error).__name__}: {error}")
        return app(environ, start_response)


def _excuse(message: str) -> Response:
    """It stands in for the tab's script, which is the first thing that TensorBoard asks for."""
    style = "font: 15px system-ui; color: gray; margin: 20vh 20%"
    script = f"""export function render() {{
        Object.assign(document.body, {json.dumps({"textContent": message, "style": style})});
    }}"""
    headers = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}
    return Response(script, headers=headers, mimetype="text/javascript")
