"""A trained model on disk: `model.json` and `model.safetensors`. Nothing in it is pickled."""

import json
from pathlib import Path

from pydantic import BaseModel, Field, ValidationError
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor

from boxless.core.errors import BoxlessError
from boxless.core.files import atomic, file_digest
from boxless.core.params import Params
from boxless.core.records import Radiometry

FORMAT_VERSION = 2  # only adds keys to 1
CARD, WEIGHTS = "model.json", "model.safetensors"


class ModelCard(BaseModel, frozen=True, extra="forbid"):
    format_version: int = FORMAT_VERSION
    classes: tuple[str, ...]
    radiometry: Radiometry
    gsd: float | None  # the training images' median metres per pixel
    tile: int  # their median longer side, in pixels
    largest_side: int  # the longest side of any image of the dataset
    map_threshold: float = 0.5  # the default least score for maps and pictures
    params: Params = Field(discriminator="task")
    weights_digest: str = ""


def save_weights(weights: dict[str, Tensor], path: Path) -> None:
    with atomic(path) as draft:
        save_file({name: value.detach().cpu().contiguous() for name, value in weights.items()}, draft)


def save_model(card: ModelCard, weights: dict[str, Tensor], folder: Path) -> None:
    with atomic(folder) as draft:
        save_weights(weights, draft / WEIGHTS)
        card = card.model_copy(update={"weights_digest": file_digest(draft / WEIGHTS)})
        (draft / CARD).write_text(card.model_dump_json(indent=2) + "\n", encoding="utf-8")


def load_model(folder: Path) -> tuple[ModelCard, dict[str, Tensor]]:
    """Read a model folder, or the one inside a project folder."""
    if (folder / "model" / CARD).is_file():
        folder = folder / "model"
    if not (folder / CARD).is_file():
        raise BoxlessError(f"{folder}: no {CARD} here; give the `model` folder that `boxless train` wrote")
    try:
        fields = json.loads((folder / CARD).read_bytes())
        if fields["format_version"] > FORMAT_VERSION:
            raise BoxlessError(
                f"{folder}: model format {fields['format_version']} is newer than this boxless reads "
                f"({FORMAT_VERSION}); upgrade boxless"
            )
        card = ModelCard.model_validate(fields)
    except (ValueError, KeyError, TypeError, ValidationError) as error:
        raise BoxlessError(f"{folder / CARD}: damaged ({error}); copy the model folder again") from error
    try:
        if file_digest(folder / WEIGHTS) != card.weights_digest:
            raise OSError(f"its digest differs from the one in {CARD}")
        return card, load_file(folder / WEIGHTS)
    except (OSError, SafetensorError) as error:
        raise BoxlessError(f"{folder / WEIGHTS}: damaged ({error}); copy the model folder again") from error
