"""All that the board takes from TensorBoard's internals. It works with 2.18 to 2.22.

`provider` uses only `tensorboard.data.provider` and `tensorboard.errors`, which are meant for that.
"""

import argparse
import io
from collections.abc import Callable, Mapping
from importlib import resources
from typing import Any, NamedTuple, TypeAlias, cast
from wsgiref.types import WSGIApplication
from zipfile import ZipFile

from tensorboard import assets, data_compat, dataclass_compat
from tensorboard.backend import application
from tensorboard.compat.proto import event_pb2
from tensorboard.plugins import base_plugin
from tensorboard.plugins.audio import audio_plugin
from tensorboard.plugins.core import core_plugin
from tensorboard.plugins.custom_scalar import custom_scalars_plugin
from tensorboard.plugins.distribution import distributions_plugin
from tensorboard.plugins.graph import graphs_plugin
from tensorboard.plugins.histogram import histograms_plugin
from tensorboard.plugins.hparams import api_pb2, hparams_plugin, plugin_data_pb2
from tensorboard.plugins.image import images_plugin
from tensorboard.plugins.mesh import mesh_plugin
from tensorboard.plugins.metrics import metrics_plugin
from tensorboard.plugins.pr_curve import pr_curves_plugin
from tensorboard.plugins.scalar import scalars_plugin
from tensorboard.plugins.text import text_plugin
from tensorboard.util import tensor_util

from aiotb.format.points import Array
from aiotb.format.schema import Message

GRAPH_PLUGIN, GRAPH_TAG = "graphs", "__run_graph__"
PROJECTOR_PAGE = resources.files("tensorboard") / "plugins/projector/tf_projector_plugin"

# How many steps of one key these tabs offer. By default it is 10.
_SAMPLES = {"images": 100, "audio": 100}
_TABS = (
    metrics_plugin.MetricsPlugin,
    scalars_plugin.ScalarsPlugin,
    custom_scalars_plugin.CustomScalarsPlugin,
    images_plugin.ImagesPlugin,
    audio_plugin.AudioPlugin,
    graphs_plugin.GraphsPlugin,
    distributions_plugin.DistributionsPlugin,
    histograms_plugin.HistogramsPlugin,
    text_plugin.TextPlugin,
    pr_curves_plugin.PrCurvesPlugin,
    hparams_plugin.HParamsPlugin,
    mesh_plugin.MeshPlugin,
)
_TRIAL_STATUSES = {
    "running": api_pb2.STATUS_RUNNING,
    "finished": api_pb2.STATUS_SUCCESS,
    "failed": api_pb2.STATUS_FAILURE,
    "interrupted": api_pb2.STATUS_FAILURE,
    "killed": api_pb2.STATUS_FAILURE,
}

Metadata: TypeAlias = Any  # TensorBoard's own class of `SummaryMetadata`


class Tab(NamedTuple):
    """A tab that is shown in a frame, by the `render` function of the module at "/index.js"."""

    name: str
    routes: Mapping[str, WSGIApplication]
    is_active: Callable[[], bool]


def wsgi_application(
    provider: object, first: Tab, last: Tab, texts: WSGIApplication, path_prefix: str
) -> WSGIApplication:
    """TensorBoard, with its own tabs between two others. The page opens on the first.

    `texts` answers the Text tab in place of TensorBoard's own route.
    """
    flags = argparse.Namespace(
        logdir="",
        logdir_spec="",
        path_prefix=path_prefix,
        samples_per_plugin=_SAMPLES,
        window_title="",
    )
    plugins = [core_plugin.CorePlugin, _FramedTab(first), *_TABS, _FramedTab(last)]
    app = application.TensorBoardWSGIApp(flags, plugins, provider, _front_end)
    app.exact_routes["/data/plugin/text/text"] = texts
    return cast(WSGIApplication, app)


def _front_end() -> io.BytesIO:
    """TensorBoard's zip of web files, with `new-tabs.js` and relative addresses for the fonts.

    Its own page asks the top of the host for the fonts, which behind a proxy is another server.
    """
    result = io.BytesIO()
    open_stock = assets.get_default_assets_zip_provider()
    with open_stock() as file, ZipFile(file) as stock, ZipFile(result, "w") as mended:
        for name in stock.namelist():
            data = stock.read(name)
            if name == "index.html":
                data = data.replace(b"url(/font-", b"url(font-")
                data += b'<script type="module" src="new-tabs.js"></script>'
            mended.writestr(name, data)
        mended.writestr("new-tabs.js", (resources.files(__package__) / "new-tabs.js").read_bytes())
    return result


class _FramedTab(base_plugin.TBPlugin, base_plugin.TBLoader):
    def __init__(self, tab: Tab) -> None:
        self.plugin_name, self._tab = tab.name, tab

    def load(self, context: object) -> "_FramedTab":
        return self

    def get_plugin_apps(self) -> Mapping[str, WSGIApplication]:
        return self._tab.routes

    def is_active(self) -> bool:
        return self._tab.is_active()

    def frontend_metadata(self) -> object:
        return base_plugin.FrontendMetadata(es_module_path="/index.js")


def metadata_of(first: Message) -> Metadata:
    """What TensorBoard's loader would make of a tag, from its first `Summary.Value`."""
    return _migrated([first]).metadata


def array_of(first: Message, value: Message) -> Array:
    """A later `Summary.Value` of that tag, as the array that the tag's tab expects."""
    array: Array = tensor_util.make_ndarray(_migrated([first, value]).tensor)
    return array


def _migrated(values: list[Message]) -> Any:
    event = event_pb2.Event()
    for value in values:
        event.summary.value.add().MergeFromString(value.SerializeToString())
        event.summary.value[-1].tag = values[0].tag
    (event,) = dataclass_compat.migrate_event(data_compat.migrate_event(event), {})
    return event.summary.value[-1]


def text_html(texts: Array, is_markdown: bool) -> str:
    """A text, or a table of texts, as HTML that is safe to show."""
    return str(text_plugin.text_array_to_html(texts, is_markdown))


def trial_contents(cells: Mapping[str, Mapping[str, Any]], status: str) -> dict[str, bytes]:
    """The tags and plugin contents that make one row of the HParams tab."""
    start = plugin_data_pb2.HParamsPluginData()
    start.session_start_info.SetInParent()
    for name, cell in cells.items():
        for field, value in cell.items():
            setattr(start.session_start_info.hparams[name], field, value)
    ending = {"status": _TRIAL_STATUSES.get(status, api_pb2.STATUS_UNKNOWN)}
    end = plugin_data_pb2.HParamsPluginData(session_end_info=ending)
    return {
        "_hparams_/session_start_info": start.SerializeToString(),
        "_hparams_/session_end_info": end.SerializeToString(),
    }
