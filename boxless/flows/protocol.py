"""The DWSL paper's protocol: several seeded 50% splits, each network with and without the object bank."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, cast

from boxless.core.errors import BoxlessError
from boxless.core.files import write_json, write_text
from boxless.core.params import Params, SceneParams
from boxless.core.params.load import apply_overrides
from boxless.core.progress import say
from boxless.data.findings import Findings
from boxless.data.readers import read_listing
from boxless.flows.create import init_project
from boxless.flows.presets import load_preset
from boxless.flows.variants import run_variant
from boxless.metrics.accuracy import over_splits
from boxless.reports.protocol import protocol_markdown

Metrics = dict[str, Any]
PAPER_NETWORKS = ("baseline", "top", "dwsl")
NETWORKS = (*PAPER_NETWORKS, "moments")
BANK_SCALES = (0.8, 1.25)  # of model.size, for a preset that has no bank of its own


def run_protocol(
    data: Path,
    out: Path,
    preset: str | None,
    overrides: Sequence[str],
    splits: int,
    networks: Sequence[str],
    bank: bool,
) -> str:
    """Run the protocol in the project `out`, whose cache keeps finished runs. Returns its tables."""
    if unknown := [name for name in networks if name not in NETWORKS]:
        raise BoxlessError(f"--network {unknown[0]}: choose from {', '.join(NETWORKS)}")
    if data.exists() and any(
        entry.split in ("val", "test") for entry in read_listing(data, "tags", Findings()).entries
    ):
        raise BoxlessError(
            f"{data}: has a split of its own, but the protocol draws its splits; give one folder per class"
        )
    # `scenes` has a size and views that suit frozen features, and are far dearer to fine-tune with.
    preset = preset or ("dwsl-dinov2" if set(networks) & set(PAPER_NETWORKS) else "scenes")
    if not isinstance(load_preset(preset), SceneParams):
        raise BoxlessError(
            f"--preset {preset}: trains a detector; the protocol is for classifiers, such as `scenes`"
        )
    params = init_project(data, out, preset, overrides=["data.val_share=0.5", *overrides])
    results = compare(
        cast(SceneParams, params), lambda each: run_variant(out, each, "evaluate"), splits, networks, bank
    )
    tables = protocol_markdown(results)
    write_json(results, out / "protocol.json")
    write_text(tables, out / "protocol.md")
    return tables


def compare(
    params: SceneParams,
    run: Callable[[Params], Metrics],
    splits: int = 3,
    networks: Sequence[str] = (),
    bank: bool = True,
) -> dict[str, Metrics]:
    """Each variant's figures over the splits, by name. `run` gives the metrics of one set of parameters.

    The held-out half is only scored: every run takes its last step's weights.
    """
    frozen = params.model.head == "moments"
    networks = networks or (["moments"] if frozen else PAPER_NETWORKS)
    sizes = params.bank.sizes or [min(max(32, round(params.model.size * each)), 2048) for each in BANK_SCALES]
    m = params.model.m or params.model.k
    variants = {
        "baseline": ("Baseline", ["model.head=baseline"]),
        "top": (f"DWSL, K = {params.model.k}, M = 0", ["model.head=dwsl", "model.m=0"]),
        "dwsl": (f"DWSL, K = {params.model.k}, M = {m}", ["model.head=dwsl", f"model.m={m}"]),
        "moments": ("Moments of frozen features", ["model.head=moments"]),
    }
    results = {}
    for name, settings in (variants[network] for network in NETWORKS if network in networks):
        runs = []
        for split in range(splits):
            say(f"protocol: {name}, split {split + 1} of {splits}")
            seeds = [f"seed={params.seed + split}", f"data.split_seed={params.data.split_seed + split}"]
            runs.append(
                run(apply_overrides(params, [*settings, *seeds, f"bank.sizes={list(sizes) if bank else []}"]))
            )
        results[name] = over_splits([each.get("without_bank", each) for each in runs])
        if bank:
            results[f"{name}, with the bank"] = over_splits(runs)
    return results
