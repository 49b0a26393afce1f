from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import pytest
import torch
from huggingface_hub import constants

from boxless.core.errors import BoxlessError
from boxless.core.params.backbone import BackboneParams
from boxless.models.device import Compute
from boxless.models.segmenter import Segmenter
from boxless.models.weights import weights_file

LOADERS = {
    "model.safetensors": lambda: weights_file(BackboneParams()),
    "config.json": lambda: Segmenter("some/segmenter", 448, Compute(torch.device("cpu"), bf16=False)),
}


@pytest.mark.parametrize("file", LOADERS)
def test_a_mirror_is_asked_even_with_an_endless_timeout(file, monkeypatch, tmp_path):
    asked = []

    class EmptyMirror(BaseHTTPRequestHandler):
        def do_HEAD(self):
            asked.append(self.path)
            self.send_error(404)

    with HTTPServer(("127.0.0.1", 0), EmptyMirror) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        settings = {
            "ENDPOINT": url,
            "HUGGINGFACE_CO_URL_TEMPLATE": url + "/{repo_id}/resolve/{revision}/{filename}",
            "HF_HUB_CACHE": str(tmp_path),
            "HF_HUB_OFFLINE": False,
            "HF_HUB_ETAG_TIMEOUT": 1_500_000_000,
        }
        for name, value in settings.items():
            monkeypatch.setattr(constants, name, value)
        with pytest.raises(BoxlessError):
            LOADERS[file]()
        server.shutdown()
    assert any(path.endswith(file) for path in asked)
