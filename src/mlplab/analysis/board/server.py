"""TensorBoard's own pages and server, over mlplab's view of the folders."""

import io
import re
import zipfile

from tensorboard import assets, default, program
from tensorboard.backend.application import TensorBoardWSGIApp
from tensorboard.plugins.debugger_v2.debugger_v2_plugin import DebuggerV2Plugin

from mlplab.analysis.board.provider import FolderProvider
from mlplab.analysis.board.snapshot import Folders
from mlplab.errors import InputError

# TensorBoard has no flag for these. They are defaults: what the reader sets in the page wins.
_SETTINGS = b"""try {
  const key = "_tb_global_settings";
  const defaults = {
    autoReload: true,
    ignoreOutliers: false, // or the best trial's curve is the one that is cut off
    scalarSmoothing: 0,
    sideBarWidthInPercent: 28,
    timeSeriesSettingsPaneOpened: false,
  };
  const chosen = JSON.parse(localStorage.getItem(key));
  localStorage.setItem(key, JSON.stringify({...defaults, ...chosen}));
} catch {}
"""
# HParams starts with five settings on show, however many were swept.
_FIVE_COLUMNS = re.compile(rb"Math\.min\(5,(\w+)\.length\)(?=;for\([^)]*\)\1\[\w+\]\.displayed=)")
_CHOSEN_COLUMNS = rb"\1.filter(column=>column.info.differs).length"
# HParams has room for 15 characters of a run's name, which seldom reach the trial's number.
_NAME_COLUMN = b'<vaadin-grid-column flex-grow="0" width="%dem"'


def make_server(folders: Folders, port: int | None) -> program.TensorBoardServer:
    """It listens on this machine only. With no port, it takes the first free one from 6006."""
    # The debugger, like the plugins of other packages, would read the folders by itself.
    plugins = [p for p in default.get_static_plugins() if p is not DebuggerV2Plugin]
    tensorboard = program.TensorBoard(plugins)
    tensorboard.configure(logdir=str(folders.root), host="127.0.0.1", port=port)
    flags = tensorboard.flags
    app = TensorBoardWSGIApp(flags, tensorboard.plugin_loaders, FolderProvider(folders), _pages)
    try:
        return program.create_port_scanning_werkzeug_server(app, flags)
    except program.TensorBoardServerException as error:
        raise InputError(error.msg) from None


def _pages() -> io.BytesIO:
    edited = io.BytesIO()
    with (
        assets.get_default_assets_zip_provider()() as file,
        zipfile.ZipFile(file) as source,
        zipfile.ZipFile(edited, "w") as target,
    ):
        for name in source.namelist():
            content = source.read(name)
            if name == "index.js":
                content = _SETTINGS + _FIVE_COLUMNS.sub(_CHOSEN_COLUMNS, content)
                content = content.replace(_NAME_COLUMN % 10, _NAME_COLUMN % 16)
            elif name == "index.html":  # or a browser would reuse a plain TensorBoard's script
                content = content.replace(b"index.js?", b"index.js?mlplab&")
            target.writestr(name, content)
    return edited
