"""`boxless init`: a project folder for some data."""

import shutil
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from boxless.core.errors import BoxlessError
from boxless.core.files import write_text
from boxless.core.params import Params, SceneParams
from boxless.core.params.load import apply_overrides, read_params, validate
from boxless.core.progress import say
from boxless.data.checks import check_data
from boxless.data.datasets import dataset_files, is_class_folders
from boxless.flows.folder import exclusive, is_project, set_up
from boxless.flows.params_file import differences, params_text, update_params
from boxless.flows.presets import load_preset
from boxless.metrics.accuracy import check_groups
from boxless.tasks.graph import DATA
from boxless.tasks.watch import link, named_paths, watch_dataset

PREVIOUS = Path(".boxless", "previous-params.yaml")


def init_project(
    data: Path,
    out: Path,
    preset: str | None = None,
    boxes: Path | None = None,
    overrides: Sequence[str] = (),
) -> Params:
    """Check the data and the parameters, and then write the project, or bring it up to date."""
    if not data.exists():
        raise BoxlessError(f"{data}: no such file or folder; give a tags table or a dataset folder")
    params = apply_overrides(
        load_preset(preset or ("scenes" if is_class_folders(data) else "fast")), overrides
    )
    if any(override.partition("=")[0].strip() == "data.source" for override in overrides):
        raise BoxlessError("--set data.source: give the data as the command's argument")
    if boxes and params.task == "classify":
        raise BoxlessError("--boxes scores detectors, not classifiers: add --preset fast or drop it")
    params = _with_paths(params, str(data), boxes)
    root, (folder, inside) = out.resolve(), _locate(data)
    _check_target(out, folder)
    summary = check_data(params.data)
    say(summary.text())
    if isinstance(params, SceneParams):  # or a misspelt class would show only after the training
        check_groups(params.groups, summary.classes)

    params = _with_paths(params, Path(DATA, inside).as_posix(), None)
    try:
        root.mkdir(parents=True, exist_ok=True)
        with exclusive(root):
            set_up(root, params)
            if root / DATA != folder:
                link(root / DATA, folder)
            _write_params(root, params)
            watch_dataset(root, params)
    except OSError as error:
        raise BoxlessError(
            f"{out}: cannot write the project there ({error}); choose another --out"
        ) from error
    return params


def _locate(data: Path) -> tuple[Path, Path]:
    """The folder to link, which is the dataset's root where that lies above `data`, and the way down."""
    source = data.resolve() if data.is_dir() else data.parent.resolve() / data.name
    top = dataset_files(source)[0].resolve()
    folder = top if source.is_relative_to(top) else source if source.is_dir() else source.parent
    return folder, source.relative_to(folder)


def _with_paths(params: Params, source: str, boxes: Path | None) -> Params:
    """Paths on the command line start at the working folder, but steps run in the project's."""
    values = params.model_dump(mode="json")
    values["data"] |= {"source": source, "boxes": str(boxes) if boxes else params.data.boxes}
    for key, given in named_paths(validate(values, "--set")).items():
        (section, name), path = key.split("."), Path(given).expanduser()
        if section == "data" or path.is_dir():  # else it names a model on the hub
            values[section][name] = str(path.absolute())
    return validate(values, "--set")


def _check_target(out: Path, folder: Path) -> None:
    if not out.exists():
        return
    if not out.is_dir():
        raise BoxlessError(f"{out}: a file; --out names the project folder")
    # A killed `init` leaves only its lock, and Finder leaves its own file in any folder that it showed.
    if not is_project(out) and {path.name for path in out.iterdir()} - {".boxless", ".git", ".DS_Store"}:
        raise BoxlessError(f"{out}: holds other files and is no boxless project; give a new or empty folder")
    own = out.resolve() / DATA
    if folder == out.resolve() or (own.exists() and not own.is_symlink() and own != folder):
        raise BoxlessError(f"{out}: this project holds data of its own; give another folder as --out")


def _write_params(root: Path, params: Params) -> None:
    path, text = root / "params.yaml", params_text(params)
    if path.exists() and path.read_bytes() != text.encode():
        shutil.copyfile(path, root / PREVIOUS)
        with suppress(BoxlessError):  # a broken file is replaced like any other
            if not (changes := differences(path, params)) and read_params(path) == params:
                update_params(path, params)  # a file from an older version lacks keys that DVC needs
                return
            say("\n  ".join([f"params.yaml changes (the old file is {PREVIOUS}):", *changes]))
    write_text(text, path)
