"""ActionFormer gives its authors' detections, learns real data, and goes on or shares its training exactly."""

import gzip
import json
import math
import shutil

import numpy as np
import pytest
import torch
from helpers import found, saved, torchrun
from numpy.lib.stride_tricks import sliding_window_view

from tadbench.baselines.actionformer.decoding import soft_nms
from tadbench.baselines.actionformer.network import ActionFormerNetwork, attention
from tadbench.baselines.actionformer.recipe import Decoding, Network, load_recipe
from tadbench.baselines.training.weights import load_tensors
from tadbench.harness import InputError, detect, reproduce


@pytest.fixture(scope="module")
def hapt(reference, tmp_path_factory):
    folder = tmp_path_factory.mktemp("hapt")
    for path in (reference / "hapt/signals").glob("*.npy"):
        windows = sliding_window_view(np.load(path), 50, axis=0)[::25]
        np.save(folder / path.name, windows.reshape(len(windows), -1).astype(np.float32))
    shutil.copy(reference / "hapt/annotations.json", folder)
    return folder


def test_the_authors_checkpoint_gives_their_detections(reference, hapt, tmp_path):
    theirs = reference / "hapt/actionformer"
    files = {"recipe": theirs / "config.yaml", "weights": theirs / "epoch_200.pth.tar"}
    run = reproduce("custom", hapt, method="actionformer", out=tmp_path, **files)
    assert run.results.detection.mAP == pytest.approx(
        json.loads((theirs / "expected.json").read_text())["mAP"], abs=1e-3
    )
    ours = found(tmp_path)
    for video, rows in json.loads(gzip.decompress((theirs / "detections.json.gz").read_bytes()))["results"].items():
        assert len(ours[video]) == len(rows)
        for row in (row for row in rows if row["score"] > rows[-1]["score"] + 1e-4):  # The last places are near-ties.
            assert any(
                own["label"] == row["label"]
                and abs(own["score"] - row["score"]) < 1e-4
                and np.allclose(own["segment"], row["segment"], 0, 1e-3)
                for own in ours[video]
            ), (video, row)
    again = detect(tmp_path, hapt / f"{video}.npy").detections
    assert again.score.tolist() == pytest.approx([own["score"] for own in ours[video]], abs=1e-6)
    with pytest.raises(InputError, match="does not fit the recipe"):
        reproduce("custom", hapt, method="actionformer", out=tmp_path / "other", settings=["network.width=32"], **files)


@pytest.mark.slow
def test_a_short_training_learns_hapt(hapt, tmp_path):
    settings = ["features.stride=25", "features.window=50", "training.steps=250", "training.learning_rate=0.003"]
    run = reproduce("custom", hapt, method="actionformer", settings=settings, out=tmp_path)
    assert run.results.detection.average_mAP > 0.8  # Four seeds gave 0.90 to 0.92.


@pytest.fixture
def generated(tmp_path):
    """Steps of noise, raised in one channel during an action of that class. One training video has no action."""
    rng, rows, folder = np.random.default_rng(0), "video,start,end,label,subset\nv0,,,,train\n", tmp_path / "data"
    folder.mkdir()
    for video in range(7):
        features = rng.normal(size=(40 + 25 * video, 4)).astype(np.float32)
        if video:
            features[10:20, video % 2] += 4
            rows += f"v{video},10,20,{'AB'[video % 2]},{'train' if video < 5 else 'test'}\n"
        np.save(folder / f"v{video}.npy", features)
    saved(folder, rows, "annotations.csv")
    return folder


TINY = [
    *("features.stride=1", "features.fps=1", "network.length=64", "network.width=8", "network.head_width=8"),
    *("network.windows=[5,0]", "network.ranges=[[0,4],[4,1000]]", "network.drop_path=0", "network.positions=true"),
    *("training.steps=8", "training.batch=2", "training.average=0.5", "checkpoint_seconds=0"),
]


def weights(folder):
    return load_tensors(folder / "actionformer.safetensors")


def test_an_interrupted_training_goes_on_to_the_same_weights(generated, tmp_path):
    def stop(task, done, total):
        if task.startswith("Training") and done == 5:
            raise KeyboardInterrupt

    def run(name, **options):
        return reproduce("custom", generated, method="actionformer", settings=TINY, out=tmp_path / name, **options)

    with pytest.raises(KeyboardInterrupt):
        run("resumed", progress=stop)
    steps = []
    run("resumed", progress=lambda task, done, total: steps.append(done) if task.startswith("Training") else None)
    assert (steps[0], "--method actionformer" in run("whole").results.provenance.command) == (5, True)
    torch.testing.assert_close(weights(tmp_path / "resumed"), weights(tmp_path / "whole"))
    assert run("tested", weights=tmp_path / "whole").results.detection == run("whole").results.detection
    with pytest.raises(InputError, match=r"another network\.heads"):
        reproduce("custom", generated, method="actionformer", weights=tmp_path / "whole", settings=["network.heads=1"])


@pytest.mark.parametrize("name", ["cut.safetensors", "cut.pth.tar"])
def test_damaged_weights_are_refused_and_nothing_is_trained(generated, tmp_path, name):
    damaged = saved(tmp_path, "J", name)
    with pytest.raises(InputError, match=name):
        reproduce("custom", generated, method="actionformer", settings=TINY, weights=damaged, out=tmp_path / "run")
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("setting", "cause"), [("class_count=3", "labels have 2"), ('subsets=["test"]', "subset 'test'")]
)
def test_a_recipe_for_other_labels_is_refused(generated, tmp_path, setting, cause):
    with pytest.raises(InputError, match=cause):
        reproduce(
            "custom", generated, method="actionformer", settings=[*TINY, f"training.{setting}"], out=tmp_path / "run"
        )


@pytest.mark.slow
def test_more_processes_than_videos_in_a_batch_train_as_one(generated, tmp_path):
    words = [word for setting in TINY for word in ("--set", setting)]
    torchrun(3, "reproduce", "custom", "--data", generated, "--method", "actionformer", *words, "--out", tmp_path / "3")
    reproduce("custom", generated, method="actionformer", settings=TINY, out=tmp_path / "1")
    one, three = (json.loads((tmp_path / name / "actionformer.training.json").read_text())["loss"] for name in "13")
    assert three == pytest.approx(one, rel=1e-3)


def test_without_classes_it_takes_them_from_video_scores_in_the_data(generated, tmp_path):
    settings = [
        *TINY,
        "network.classes=false",
        "network.resize=true",
        "decoding.by_class=false",
        "decoding.video_scores=s.json",
    ]
    with pytest.raises(InputError, match=r"s\.json, which is not in"):
        reproduce("custom", generated, method="actionformer", settings=settings, out=tmp_path / "run")
    saved(generated, '{"v5": {"class": "B", "score": 1}, "v6": {"class": "A", "score": 1}}', "s.json")
    reproduce("custom", generated, method="actionformer", settings=settings, out=tmp_path / "run")
    assert {video: {row["label"] for row in rows} for video, rows in found(tmp_path / "run").items()} == {
        "v5": {"B"},
        "v6": {"A"},
    }


def test_the_authors_options_become_ours_or_are_refused_by_name(tmp_path):
    text = "dataset: {num_classes: 1, feat_folder: ./x, file_prefix: ~}\nopt: {learning_rate: 1e-4}\n"
    text += "model: {n_mha_win_size: [7, 7, 7, 7, 7, -1], fpn_type: identity}\ntest_cfg: {ext_score_file: ./a/s.json}\n"
    recipe = load_recipe(saved(tmp_path, text, "mine.yaml"), "custom", ["training.batch=3"])
    assert (recipe.network.windows, recipe.network.classes) == ((7, 7, 7, 7, 7, 0), False)
    assert (recipe.training.learning_rate, recipe.training.batch, recipe.decoding.video_scores) == (1e-4, 3, "s.json")
    for option in (
        "model: {fpn_type: fpn}",
        "model: {use_rel_pe: true}",
        "opt: {type: SGD}",
        "train_cfg: {loss_weight: -1}",
    ):
        with pytest.raises(InputError, match=option.split("{")[1].split(":")[0]):
            load_recipe(saved(tmp_path, option, "mine.yaml"), "custom")


def test_the_thumos14_network_has_the_published_size():
    recipe = load_recipe("thumos14", "thumos14")
    with torch.device("meta"):
        network = ActionFormerNetwork(recipe.network, recipe.features.channels, 20)
    assert round(sum(own.numel() for own in network.parameters()) / 1e6, 2) == 29.25


@pytest.mark.parametrize(("steps", "window"), [(5, 3), (70, 19), (70, 99), (33, 0)])
def test_attention_in_blocks_equals_one_masked_softmax(steps, window):
    query, key, value = torch.randn(3, 2, steps, 8, dtype=torch.float64)
    place = torch.arange(steps)
    real = (place < torch.tensor([[steps], [steps - 3]]))[..., None]
    allowed = real.transpose(1, 2) & ((place - place[:, None]).abs() <= (window // 2 or steps))
    plain = (query @ key.transpose(1, 2) / 8**0.5).masked_fill(~allowed, -math.inf).softmax(dim=2) @ value
    torch.testing.assert_close(
        attention(query, key, value, real.double(), 1, window)[real[..., 0]], plain[real[..., 0]]
    )


def test_a_videos_prediction_does_not_depend_on_its_batch():
    network = ActionFormerNetwork(Network(length=128, width=8, head_width=8, windows=(5,) * 6), 3, 2).eval()
    for weight in network.parameters():
        torch.nn.init.normal_(weight, std=0.5)
    videos = [torch.randn(steps, 3) for steps in (1, 60, 64, 128, 127)]
    for video, together in zip(videos, network(videos), strict=True):
        torch.testing.assert_close(network([video])[0][:2], together[:2], atol=1e-3, rtol=1e-3)


def test_soft_nms_that_stops_early_equals_the_plain_loop():
    rng, settings = np.random.default_rng(0), Decoding(most=30, least_score=0.05)
    spans, scores, groups = np.sort(rng.uniform(0, 30, (200, 2))), rng.uniform(0.05, 1, 200), rng.integers(3, size=200)
    left, plain = dict(enumerate(scores)), []
    while left:
        plain.append((best := max(left, key=left.get), left.pop(best)))
        for row in (row for row in list(left) if groups[row] == groups[best]):
            overlap = max(min(spans[[row, best], 1]) - max(spans[[row, best], 0]), 0)
            left[row] *= math.exp(-((overlap / np.ptp(spans[[row, best]])) ** 2) / 0.5)
        left = {row: score for row, score in left.items() if score >= 0.05}
    rows, decayed = soft_nms(spans, scores, groups, settings)
    assert (rows.tolist(), decayed) == (
        [row for row, _ in plain[:30]],
        pytest.approx([own for _, own in plain[:30]], abs=1e-5),
    )
