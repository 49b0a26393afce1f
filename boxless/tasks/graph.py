"""The steps of each task, what they read and what they write: the one source of dvc.yaml.

Paths start at the project folder. In a step that runs once per PLMS stage, `${key}` is the stage's
name and `${item.after}` its predecessor's, as DVC spells them.
"""

from dataclasses import dataclass, field
from typing import Literal

from boxless.core.params import DetectParams, Params, SceneParams

Pool = Literal["local", "cpu", "gpu"]
DATA, WATCHED, PACKAGE_LINK, LAUNCHER = "data", ".boxless/watched", ".boxless/package", ".boxless/step"
CODE = "artifacts/code"
# A step that reads one of these sections may load pretrained weights from a folder, which DVC watches.
WEIGHT_FOLDERS = {"backbone": "backbone.weights", "seeds": "seeds.segmenter"}


@dataclass(frozen=True)
class Step:
    name: str
    pool: Pool  # `local` steps need the user's files, so they never go to a worker
    reads: list[str]
    params: list[str]
    writes: list[str]
    metrics: list[str] = field(default_factory=list)
    plots: dict[str, dict[str, str]] = field(default_factory=dict)
    module: str = ""  # under boxless.tasks; the step's name unless given
    per_stage: bool = False
    pixels: bool = False  # may open the images
    trains: bool = False  # runs as `runtime.ranks` processes
    sharded: bool = False  # its time goes to one call of `per_image`

    @property
    def import_name(self) -> str:
        return f"boxless.tasks.{self.module or self.name}"

    @property
    def deps(self) -> list[str]:
        weights = [f"{WATCHED}/{section}" for section in WEIGHT_FOLDERS if section in self.params]
        return self.reads if self.name == "code" else [*self.reads, *weights, f"{CODE}/{self.name}"]


def _in(*names: str) -> list[str]:
    return [f"artifacts/{name}" for name in names]


IMAGES, RADIOMETRY, TAGS, ANCHORS, TRUTH, PROPOSALS, FEATURES = _in(
    "images.parquet", "radiometry.json", "tags.parquet", "anchors.parquet", "truth.parquet",
    "proposals.parquet", "features",
)  # fmt: skip
WEIGHTS, DETECTIONS, TAG_SCORES, LABELS = _in(
    "${key}/weights.safetensors", "${key}/detections.parquet", "${key}/tag_scores.parquet",
    "${key}/labels.parquet",
)  # fmt: skip
START_WEIGHTS, START_LABELS = _in("start/weights.safetensors", "start/labels.parquet")
NETWORK = ["scale", "backbone", "features", "heatmap", "runtime"]


def _of(stage: str, *paths: str) -> list[str]:
    return [path.replace("${key}", stage) for path in paths]


def _all_but(schema: type[Params], *left_out: str) -> list[str]:
    return [name for name in schema.model_fields if name not in left_out]


FIRST_STEPS = [
    # An installed package is no DVC dependency, so this step turns it into one digest per step.
    Step("code", "local", reads=[PACKAGE_LINK], params=["task"], writes=[CODE]),
    Step(
        "prepare",
        "local",
        reads=[DATA, f"{WATCHED}/elsewhere", f"{WATCHED}/anchors"],
        params=["data.source", "data.anchors", "data.bands", "data.val_share", "data.split_seed"],
        writes=[IMAGES, RADIOMETRY, TAGS, ANCHORS],
    ),
]

DETECT = [
    *FIRST_STEPS,
    Step(
        "truth",
        "local",
        reads=[IMAGES, DATA, f"{WATCHED}/elsewhere", f"{WATCHED}/boxes"],
        params=["data.source", "data.boxes"],
        writes=[TRUTH],
    ),
    Step(
        "proposals",
        "cpu",
        reads=[IMAGES, RADIOMETRY, f"{WATCHED}/proposals"],
        params=["scale", "proposals", "data.proposals"],
        writes=[PROPOSALS],
        pixels=True,
        sharded=True,
    ),
    Step(
        "features",
        "gpu",
        reads=[IMAGES, RADIOMETRY],
        params=["scale", "backbone", "features", "runtime"],
        writes=[FEATURES],
        pixels=True,
        sharded=True,
    ),
    Step(
        "heatmap",
        "gpu",
        reads=[IMAGES, TAGS, ANCHORS, FEATURES],
        params=[*NETWORK, "model.mil"],
        writes=[START_WEIGHTS],
        trains=True,
    ),
    Step(
        "seeds",
        "gpu",
        reads=[IMAGES, RADIOMETRY, TAGS, ANCHORS, FEATURES, PROPOSALS, START_WEIGHTS],
        params=[*NETWORK, "seeds", "model.mil", "model.miner"],
        writes=[START_LABELS],
        pixels=True,
        sharded=True,
    ),
    Step(
        "train",
        "gpu",
        reads=[
            IMAGES,
            RADIOMETRY,
            TAGS,
            FEATURES,
            PROPOSALS,
            START_LABELS,
            *_of("${item.after}", WEIGHTS, LABELS),
        ],
        params=["seed", *NETWORK, "proposals", "model", "ipr", "pbcl", "predict.sizes", "stages.${key}"],
        writes=[WEIGHTS],
        plots={
            "artifacts/${key}/log.csv": {"x": "step"},
            "artifacts/${key}/sizes.csv": {"template": "bar_horizontal", "x": "percent", "y": "proposals"},
        },
        per_stage=True,
        pixels=True,
        trains=True,
    ),
    Step(
        "predict",
        "gpu",
        reads=[IMAGES, RADIOMETRY, TAGS, FEATURES, PROPOSALS, WEIGHTS],
        params=["seed", *NETWORK, "model", "ipr", "predict"],
        writes=[DETECTIONS, TAG_SCORES],
        per_stage=True,
        pixels=True,
        sharded=True,
    ),
    Step(
        "pseudo",
        "cpu",
        reads=[IMAGES, TAGS, ANCHORS, DETECTIONS, START_LABELS],
        params=["pseudo"],
        writes=[LABELS],
        per_stage=True,
    ),
    Step(
        "evaluate",
        "cpu",
        reads=[IMAGES, TAGS, TRUTH, PROPOSALS, DETECTIONS, TAG_SCORES],
        params=[],
        writes=[],
        metrics=["artifacts/${key}/metrics.json"],
        plots={"artifacts/${key}/curves.csv": {"x": "recall", "y": "precision", "template": "scatter"}},
        per_stage=True,
    ),
    Step(
        "model",
        "cpu",
        reads=[IMAGES, RADIOMETRY, TAGS, *_of("${last_stage}", WEIGHTS, DETECTIONS, TAG_SCORES, LABELS)],
        params=_all_but(DetectParams, "data"),
        writes=["model"],
    ),
    # A static file cannot list every stage's results, so the report depends on their whole folder.
    Step(
        "report",
        "local",
        reads=["artifacts", "model"],
        params=_all_but(DetectParams, "data"),
        writes=["report.html"],
        metrics=["metrics.json"],
        pixels=True,
    ),
]

SCENE_WEIGHTS, SCENE_LOG, BANK, SCORES = _in(
    "train/weights.safetensors", "train/log.csv", "bank.safetensors", "scores.parquet"
)
PLAIN_SCORES = "artifacts/scores_without_bank.parquet"
LISTED = [IMAGES, RADIOMETRY, TAGS]

CLASSIFY = [
    *FIRST_STEPS,
    Step(
        "train",
        "gpu",
        reads=LISTED,
        params=["seed", "backbone", "model", "augment", "schedule", "moments", "runtime"],
        writes=[SCENE_WEIGHTS],
        plots={SCENE_LOG: {"x": "step"}},
        module="scene_train",
        pixels=True,
        trains=True,
    ),
    Step(
        "bank",
        "gpu",
        reads=[*LISTED, SCENE_WEIGHTS],
        params=["seed", "backbone", "model", "predict", "bank", "runtime"],
        writes=[BANK],
        module="scene_bank",
        pixels=True,
    ),
    Step(
        "predict",
        "gpu",
        reads=[*LISTED, SCENE_WEIGHTS, BANK],
        params=["backbone", "model", "predict", "bank", "runtime"],
        writes=[SCORES, PLAIN_SCORES],
        module="scene_predict",
        pixels=True,
    ),
    Step(
        "evaluate",
        "cpu",
        reads=[IMAGES, TAGS, SCORES, PLAIN_SCORES],
        params=["groups"],
        writes=[],
        metrics=["metrics.json"],
        plots={"artifacts/confusion.csv": {"template": "confusion", "x": "predicted", "y": "actual"}},
        module="scene_evaluate",
    ),
    Step(
        "model",
        "gpu",
        reads=[*LISTED, SCENE_WEIGHTS, BANK],
        params=_all_but(SceneParams, "data", "groups"),
        writes=["model"],
        module="scene_model",
        pixels=True,
        trains=True,
    ),
    Step(
        "report",
        "local",
        reads=[*LISTED, SCORES, SCENE_LOG, SCENE_WEIGHTS, BANK, "metrics.json", "model"],
        params=_all_but(SceneParams, "data"),
        writes=["report.html"],
        module="scene_report",
        pixels=True,
    ),
]

STEPS = {"detect": DETECT, "classify": CLASSIFY}
