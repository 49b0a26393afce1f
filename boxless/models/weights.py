"""Where a backbone's pretrained weights come from."""

from pathlib import Path

lazy import timm
lazy from huggingface_hub import constants, hf_hub_download

from boxless.core.errors import BoxlessError
from boxless.core.files import file_digest
from boxless.core.params.backbone import BackboneParams

FILE_NAME = "model.safetensors"
LONGEST_WAIT = 24 * 3600  # seconds


def limit_hub_wait() -> None:
    """Some mirrors have HF_HUB_ETAG_TIMEOUT set to decades, which overflows as the client connects."""
    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, LONGEST_WAIT)


def weights_file(params: BackboneParams) -> Path | None:
    """The file with timm's state dict, downloaded if need be. None stands for random weights."""
    if params.weights == "random":
        return None
    if params.weights != "hub":
        path = Path(params.weights).expanduser() / FILE_NAME
        if not path.is_file():
            raise BoxlessError(f"backbone.weights: {path} does not exist; name a folder with {FILE_NAME}")
        return path

    limit_hub_wait()
    try:
        repository = timm.get_pretrained_cfg(params.name).hf_hub_id  # type: ignore[union-attr]
        return Path(hf_hub_download(str(repository), FILE_NAME))
    except Exception as error:  # the hub's client raises network, HTTP, cache and naming errors alike
        raise BoxlessError(
            f"backbone.name: cannot get the weights of {params.name} ({str(error).splitlines()[0]}). "
            f"Check the name and the network, or put its {FILE_NAME} from huggingface.co/timm "
            "in a folder and set backbone.weights to that folder"
        ) from error


def folder_digest(name: str) -> list[str]:
    """What tells one content of a weights folder from the next. Nothing for a name on the hub."""
    return [file_digest(path) for path in sorted(Path(name).expanduser().glob("*.safetensors"))]
