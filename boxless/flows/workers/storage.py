"""The project's DVC remote, and the images that travel through it."""

from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

from boxless.core.errors import BoxlessError
from boxless.data.sources import sidecars
from boxless.flows.dvc import Dvc
from boxless.flows.folder import has_braces
from boxless.tasks.guard import InputEdited, unchanged_images
from boxless.tasks.per_image import run_each
from boxless.tasks.project import Image
from boxless.tasks.shared import FETCHED, Shared

DEFAULT_REMOTE = ".boxless/shared"  # relative, so that it moves with the project
# DVC's name of each S3 setting that workers are told, and s3fs's. Keys are never among them.
S3_OPTIONS = {"endpointurl": "endpoint_url", "profile": "profile"}


def shared_storage(root: Path) -> Shared:
    """The default DVC remote. A project that has none gets a folder of its own."""
    config = dict(line.split("=", 1) for line in Dvc(root)("config", "--list").splitlines() if "=" in line)
    if "core.remote" not in config:
        Dvc(root)("remote", "add", "--default", "--force", "shared", DEFAULT_REMOTE)
        return shared_storage(root)
    remote = f"remote.{config['core.remote']}"
    url = config.get(f"{remote}.url", "")
    if url and "://" not in url:
        return usable(Shared(str((root / ".dvc" / Path(url).expanduser()).resolve())))
    if not url.startswith("s3://"):
        raise BoxlessError(f"{root}: workers need a folder or s3:// as the default DVC remote, not {url!r}")
    options = {
        ours: config[key] for dvcs, ours in S3_OPTIONS.items() if (key := f"{remote}.{dvcs}") in config
    }
    return usable(Shared(url, options))


def usable(shared: Shared) -> Shared:
    if has_braces(shared.url):
        raise BoxlessError(
            f"{shared.url}: DVC fails on braces here; `dvc remote add -d NAME FOLDER` picks another"
        )
    if shared.url.startswith("s3://") and not find_spec("dvc_s3"):
        raise BoxlessError(f"{shared.url} needs DVC's S3 support: pip install 'boxless[s3]'")
    return shared


def remote_config(shared: Shared) -> str:
    """The lines of a DVC config that make `shared` the default remote."""
    options = {dvcs: shared.options[ours] for dvcs, ours in S3_OPTIONS.items() if ours in shared.options}
    settings = [f"    {key} = '''{value}'''" for key, value in {"url": shared.url, **options}.items()]
    return "\n".join(
        ["[core]", "    no_scm = true", "    remote = shared", "['remote \"shared\"']", *settings]
    )


def send_images(images: Sequence[Image], shared: Shared) -> None:
    there = shared.names("images")

    def send(image: Image) -> None:
        try:
            with unchanged_images([image]):
                for file in [*sidecars(image.path), image.path]:  # the image last: it marks the set whole
                    shared.put(file, f"images/{image.digest}/{file.name}")
        except InputEdited:
            shared.remove(f"images/{image.digest}")  # or it would pass for the image that was listed
            raise

    missing = [image for image in images if f"{image.digest}/{image.path.name}" not in there]
    run_each(send, missing, "sending images", threads=8)


def fetch_images(images: Sequence[Image], shared: Shared, workspace: Path) -> None:
    digests = {image.digest for image in images}
    names = [name for name in shared.names("images") if name.partition("/")[0] in digests]
    missing = [name for name in names if not (workspace / FETCHED / name).exists()]
    run_each(
        lambda name: shared.get(f"images/{name}", workspace / FETCHED / name), missing, "fetching images", 8
    )
