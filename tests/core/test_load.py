import pytest

from boxless.core.errors import BoxlessError
from boxless.core.params import DetectParams, SceneParams
from boxless.core.params.load import apply_overrides, read_params


def read(tmp_path, text, encoding="utf-8"):
    (tmp_path / "params.yaml").write_text(text, encoding=encoding)
    return read_params(tmp_path / "params.yaml")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_yaml_as_people_type_it(tmp_path, encoding):
    text = 'stages:\r\n  "1": {after: start, schedule: {lr: 1e-3}}\r\n  "2": {after: 1}\r\nlast_stage: 2\r\n'
    params = read(tmp_path, text, encoding)
    assert (params.stages["1"].schedule.lr, params.stages["2"].after, params.last_stage) == (0.001, "1", "2")


def test_a_partial_section_keeps_the_other_defaults_of_its_task(tmp_path):
    params = read(tmp_path, "task: classify\nbackbone: {weights: random}")
    assert params.backbone.tuned_blocks == SceneParams().backbone.tuned_blocks > 0


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("seed: 1\nscale: 2\nseed: 2", r"params.yaml:3: .*seed is given twice"),
        ("pseudo:\n\tgamma: 1", r"params.yaml:2: not valid YAML"),
        ("pseudo: {gama: 0.5}", r"pseudo.gama: unknown parameter; did you mean gamma\?"),
        ("gamma: 0.5", r"did you mean pseudo.gamma\?"),
        ("pseudo: {gamma: 7}", r"pseudo.gamma: .* less than or equal to 1, not 7"),
        ("scale: .nan", r"scale: .*finite"),
        ("pseudo: 0.5", r"pseudo: this is a section"),
        ("stages: {1: {after: start}}", r'write it in quotes, "1"'),
        ('stages: {"1": {after: start}, "2": {after: start}}', r"stages.2.after must be '1'"),
        ('stages: {"1;x": {after: start}}', r"letters and digits only"),
        ("task: segment", r"detect, classify"),
        ("- seed", r"key: value"),
    ],
)
def test_a_mistake_is_named(tmp_path, text, message):
    with pytest.raises(BoxlessError, match=message):
        read(tmp_path, text)


def test_every_mistake_is_reported_at_once(tmp_path):
    with pytest.raises(BoxlessError) as raised:
        read(tmp_path, "seed: -1\nscale: 0")
    assert len(str(raised.value).splitlines()) == 2


@pytest.mark.parametrize(
    ("override", "names"),
    [
        ("stages=1", ["1"]),
        ("last_stage=2", ["1", "2"]),
        ("stages=5", ["1", "2", "3", "4", "5"]),
        ("stages={1: {}, fine: {strong: true}}", ["1", "fine"]),
    ],
)
def test_the_stage_list_stays_a_chain(override, names):
    params = apply_overrides(DetectParams(), [override])
    assert (list(params.stages), params.last_stage) == (names, names[-1])
    assert [stage.after for stage in params.stages.values()] == ["start", *names[:-1]]


def test_a_star_sets_every_stage_and_a_later_setting_wins():
    params = apply_overrides(
        DetectParams(), ["stages=4", "stages.*.schedule.lr=1e-4", "stages.4.schedule.lr=2"]
    )
    assert [stage.schedule.lr for stage in params.stages.values()] == [1e-4, 1e-4, 1e-4, 2]


@pytest.mark.parametrize("text", ["a #1.csv", "${x}; $(ls)", "{a}: b", "2024", "no", "a=b"])
def test_a_path_stays_text(text):
    assert apply_overrides(DetectParams(), [f"data.boxes={text}"]).data.boxes == text


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("seed", "key=value"),
        ("psuedo.gamma=1", "did you mean pseudo"),
        ("stages.9.weak=false", "choose from 1, 2, 3"),
        ("stages=0", "from 1 to 99"),
        ("stages=all", "give a count"),
        ("last_stage=7", "the stages are 1, 2, 3"),
        ("task=classify", "--preset"),
        ("seed=[1", "not valid YAML"),
        ("seed=!!python/object/apply:os.getpid []", "not valid YAML"),
    ],
)
def test_a_wrong_override_is_named(override, message):
    with pytest.raises(BoxlessError, match=message):
        apply_overrides(DetectParams(), [override])
