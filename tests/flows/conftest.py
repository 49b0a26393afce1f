import shutil
import socketserver
import threading

import pytest
from filelock import FileLock

from boxless.flows.create import init_project
from tests.flows.support import TINY_DETECTOR, TINY_SCENES, as_options, finished, write_scenes


@pytest.fixture(scope="session")
def trained(tmp_path_factory, tiny_data):
    """A folder with `tiles` and the `project` that `boxless train` made of them, once for all processes."""
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if base.name.startswith("popen-") else base) / "trained"
    with FileLock(folder / "lock"):
        if not (folder / "output.txt").exists():
            shutil.copytree(tiny_data, folder / "tiles", dirs_exist_ok=True)
            arguments = ["tiles/tags.csv", "--boxes", "tiles/boxes.csv", "--out", "project"]
            output = finished("boxless", "train", *arguments, *as_options(TINY_DETECTOR), cwd=folder)
            (folder / "output.txt").write_text(output)
    return folder


@pytest.fixture
def tiles(tiny_data, tmp_path):
    return shutil.copytree(tiny_data, tmp_path / "tiles")


@pytest.fixture
def fresh(tiles, tmp_path):
    """The project of `trained`, before its first run."""
    init_project(tiles / "tags.csv", tmp_path / "project", boxes=tiles / "boxes.csv", overrides=TINY_DETECTOR)
    return tmp_path / "project"


@pytest.fixture
def copied(trained, tiles, tmp_path):
    """The project of `trained` in another folder, linked to this test's own copy of the tiles."""
    root = shutil.copytree(trained / "project", tmp_path / "project", symlinks=True)
    (root / "data").unlink()
    (root / "data").symlink_to(tiles)
    return root


@pytest.fixture
def scene_project(tmp_path):
    """Makes a classifier's project, which has the fewest steps."""

    def make(*overrides, name="scenes"):
        data = tmp_path / "classes"
        init_project(
            data if data.exists() else write_scenes(data),
            tmp_path / name,
            "dwsl-dinov2",
            None,
            [*TINY_SCENES, *overrides],
        )
        return tmp_path / name

    return make


@pytest.fixture
def proxy(monkeypatch):
    """A proxy that forwards nothing. Yields the environment that leads to it, and what it was asked for."""
    asked = []
    for name in ("CI", "GITHUB_ACTIONS", "DO_NOT_TRACK"):  # each would silence usage reports by itself
        monkeypatch.delenv(name, raising=False)

    class Handler(socketserver.StreamRequestHandler):
        def handle(self):
            asked.append(self.rfile.readline())

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_address[1]}"
        names = ("http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY")
        yield {**dict.fromkeys(names, url), "no_proxy": "127.0.0.1", "NO_PROXY": "127.0.0.1"}, asked
        server.shutdown()
