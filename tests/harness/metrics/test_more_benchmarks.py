"""Today's THUMOS14 score, four more benchmarks and DETAD give their own evaluators' values, with no option."""

import csv
import gzip
import json
import re
from collections import defaultdict

import numpy as np
import pytest
from helpers import exactly, findings, tadbench

from tadbench.harness import InputError, compare, evaluate, export, read_truth

ACTIONFORMER = "results/thumos14_detections/ActionFormer.json.gz"
EPIC = "epic100/submission.json.gz", "epic100/EPIC_100_validation.csv.gz"


@pytest.fixture
def scored(reference):
    """Each reference entry of a protocol, with our scores for its two files."""

    def each(protocol, where="", **options):
        listed = json.loads((reference / "expected_scores_more.json").read_text())["entries"]
        chosen = [entry for entry in listed if entry["protocol"] == protocol and where in entry["ground_truth"]]
        assert chosen
        return [
            (
                entry,
                evaluate(
                    reference / entry["file"], reference / entry["ground_truth"], task=entry.get("task"), **options
                ),
            )
            for entry in chosen
        ]

    return each


@pytest.mark.parametrize("protocol", ["actionformer", "opentad", "epic100", "ego4d_mq"])
def test_the_default_is_the_benchmarks_own_score(scored, protocol):
    for entry, scores in scored(protocol):
        assert scores.thresholds == exactly(entry["thresholds"])
        assert (scores.mAP, scores.average_mAP) == (exactly(entry["mAP"]), exactly(entry["average_mAP"]))
        assert len(scores.AP) == entry.get("classes", len(scores.AP))
        assert "AP" not in entry or {name: exactly(own) for name, own in entry["AP"].items()} == scores.AP


@pytest.mark.parametrize("protocol", ["tridet", "pointtad"])
def test_multithumos_is_within_a_thousandth_of_the_other_evaluators(scored, protocol):
    for entry, scores in scored(protocol):
        assert scores.mAP == pytest.approx(entry["mAP"], abs=1e-3)
        assert (scores.protocol, scores.AP.keys()) == ("opentad", entry["AP"].keys())


@pytest.mark.parametrize("protocol", ["actionformer", "ego4d_mq_recall"])
def test_recall_at_kx(scored, protocol):
    for entry, scores in scored(protocol):
        assert scores.recall.thresholds == exactly(entry["thresholds"])
        assert scores.recall.at == {key[7:]: exactly(own) for key, own in entry.items() if key.startswith("recall_")}


@pytest.mark.parametrize(
    ("labels", "today", "kit", "name"),
    [
        ("thumos14", 66.87, 39.26, "official test labels, with 213 videos"),
        ("thumos14/conversions/daps_thumos14_test_groundtruth.csv", 66.87, 39.26, "213 videos"),
        ("thumos14/conversions/actionformer_thumos14.json.gz", 66.87, 38.68, "ActionFormer.* 212 videos"),
        ("thumos14/conversions/opentad_thumos_14_anno.json.gz", 67.56, 39.14, "OpenTAD.* 211 videos"),
    ],
)
def test_thumos14_gives_the_papers_number_with_the_kits_beside_it(reference, labels, today, kit, name):
    printed = tadbench("evaluate", reference / ACTIONFORMER, "--truth", reference / labels).stdout
    assert all(f"{value}\n" in printed for value in (today, kit))
    assert "tightest detection" in " ".join(printed.split())
    assert re.search(name, printed)


def test_compare_ranks_by_todays_score_and_prints_the_kit_and_the_audit(reference, tmp_path):
    files = {"ActionFormer": ACTIONFORMER, "CBR": "results/thumos14_detections/CBR_THUMOS-14_IoU0.5.txt.gz"}
    named = [f"{name}={reference / file}" for name, file in files.items()]
    printed = tadbench("compare", *named, "--truth", reference / "thumos14", "--tiou", "0.3", "--out", tmp_path).stdout
    best, second = json.loads((tmp_path / "comparison.json").read_text())["methods"]
    assert (best["name"], round(100 * best["mean"], 2)) == ("ActionFormer", 82.75)
    assert best["official"]["average_mAP"] < second["official"]["average_mAP"]
    assert all(text in printed for text in ("official kit", "[known_bad_videos] all", "< 0.001", "213 videos"))


def test_detad_in_full(scored):
    ((entry, scores),) = scored("detad", diagnose=True)
    ours, theirs, names = scores.diagnosis, entry["false_positives"], {"duplicate": "double_detection"}
    assert (ours.N, ours.thresholds) == (entry["N"], entry["thresholds"])
    assert ours.average_mAP_N == exactly(entry["sensitivity"]["average_mAP_N"])
    top = ours.top_ranked
    assert (top.average_mAP_N, top.AP_N) == (exactly(theirs["average_mAP_N"]), exactly(theirs["AP_N"]))
    assert (top.detections, ours.hits) == (theirs["profile_detections"], theirs["counts"]["true_positive"])
    assert top.hits == exactly(theirs["profile"]["true_positive"])
    for mistake in ours.false_positives:
        kind = names.get(mistake.kind, mistake.kind.replace(" ", "_"))
        assert (mistake.count, mistake.among_top) == (theirs["counts"][kind], theirs["profile_counts"][kind][0])
        assert (mistake.profile, mistake.mAP_gain) == (exactly(theirs["profile"][kind]), exactly(theirs["gain"][kind]))
    for own, key in (("coverage", "coverage"), ("length", "length"), ("instances", "num-instances")):
        buckets = ours.buckets[own]
        assert [bucket.instances for bucket in buckets] == entry["buckets"][key]["instances"]
        assert {b.name: b.miss_rate for b in buckets} == exactly(entry["false_negatives"]["rate"][key])
        assert {b.name: b.mAP_N for b in buckets} == exactly(entry["sensitivity"]["mAP_N"][key])
    assert sum(group.missed for group in ours.misses) == entry["false_negatives"]["missed"]


def test_detad_is_the_same_from_the_other_forms_of_the_labels(reference):
    forms = ("conversions/detad_thumos14_test.json.gz", "conversions/actionformer_thumos14.json.gz", "annotation_test")
    own, with_durations, folder = (
        evaluate(reference / ACTIONFORMER, reference / "thumos14" / form, diagnose=True).diagnosis for form in forms
    )
    assert with_durations.buckets == own.buckets
    assert folder.buckets == {key: own.buckets[key] for key in ("length", "instances")}
    assert folder.false_positives == own.false_positives


def test_charades_frames(reference, tmp_path):
    for entry in json.loads((reference / "expected_scores_more.json").read_text())["entries"]:
        if entry["protocol"] == "charades_frames":
            lines = gzip.decompress((reference / entry["file"]).read_bytes()).decode().splitlines()
            lines = lines[: entry.get("first_lines")]
            from_0 = [f"{video} {int(frame) - 1} {rest}" for video, frame, rest in (own.split(" ", 2) for own in lines)]
            for own in (lines, from_0[::-1]):
                (tmp_path / "frames.txt").write_text("\n".join(own))
                scores = evaluate(tmp_path / "frames.txt", reference / entry["ground_truth"], metric="frame")
                assert scores.average_mAP == exactly(entry["mAP"])
                assert {name: value for name, (value,) in scores.AP.items()} == exactly(entry["AP"])
                assert ("frames_without_scores" in findings(scores)) == ("first_lines" in entry)
    with pytest.raises(InputError, match="--metric frame"):
        evaluate(tmp_path / "frames.txt", reference / "charades/invented_test.csv")


def test_charades_segments_from_its_table_and_from_super_events(reference, tmp_path):
    path = reference / "charades/invented_test.csv"
    with path.open() as stream:
        rows = {f"{at:05}": row for at, row in enumerate(csv.DictReader(stream))}
    actions = {video: [own.split() for own in row["actions"].split(";") if own] for video, row in rows.items()}
    triples = {
        video: {"actions": [[int(c[1:]), float(a), float(b)] for c, a, b in own]} for video, own in actions.items()
    }
    (tmp_path / "labels.json").write_text(json.dumps(triples))
    for labels in (path, tmp_path / "labels.json"):
        found = read_truth(labels).instances.to_frame()
        scores = evaluate(found.assign(label=found.label.str[1:].astype(int)), labels)
        assert (scores.protocol, len(scores.thresholds), scores.labels[:8]) == ("opentad", 9, "Charades")
        assert scores.average_mAP == pytest.approx(1, abs=0.02)  # Its repeated instances are dropped.
    with pytest.raises(InputError, match="no official way"):
        evaluate(tmp_path / "labels.json", path, metric="frame")


def test_epic_gives_each_task_and_can_name_its_classes(reference):
    submission, labels = (reference / name for name in EPIC)
    printed = json.loads(tadbench("evaluate", submission, "--truth", labels, "--json").stdout)
    assert {task: round(own["average_mAP"], 4) for task, own in printed.items()} == {
        "verb": 0.1134,
        "noun": 0.1895,
        "action": 0.2774,
    }
    named = evaluate(submission, labels.parent, task="verb", classes=labels.with_name("EPIC_100_verb_classes.csv"))
    assert named.AP["take"] == printed["verb"]["AP"]["0"]
    assert compare({"a": submission}, labels, task="noun", bootstrap=0).methods[0].mean == exactly(0.18953439384400844)


def test_epic_takes_one_tasks_ids_and_refuses_an_id_out_of_range(reference):
    labels, row = reference / EPIC[1], {"segment": [0, 1.89], "score": 1}
    verbs = {"results": {"P01_11": [row | {"label": 0}, row | {"label": 96}]}}
    assert evaluate(verbs, labels, task="verb").AP["0"][0] > 0
    with pytest.raises(InputError, match="--task"):
        evaluate(verbs, labels)
    with pytest.raises(InputError, match="97 verbs"):
        evaluate({"results": {"P01_11": [row | {"verb": 97, "noun": 2, "action": "97,2"}]}}, labels, task="noun")
    with pytest.raises(InputError, match="no tasks"):
        evaluate(verbs, reference / "thumos14", task="verb")


def test_ego4ds_release_and_its_challenge_submission(reference, tmp_path):
    flat, results = (reference / f"ego4d_mq/invented_{name}.json" for name in ("clip_annotations", "results"))
    other = {"label": "stir_pot", "start_time": 1, "end_time": 2, "primary": False}
    videos = [
        {
            "split": own["subset"],
            "clips": [{"clip_uid": clip, "annotations": [{"labels": [one, other]} for one in own["annotations"]]}],
        }
        for clip, own in json.loads(flat.read_text()).items()
    ]
    videos.append({"split": "val", "clips": [{"clip_uid": "unlabelled", "annotations": [{"labels": [other]}]}]})
    (tmp_path / "moments_val.json").write_text(json.dumps({"version": "2", "videos": videos}))
    expected, table = evaluate(results, flat), json.loads(results.read_text())["results"]
    scores = evaluate(results, tmp_path)
    assert (scores.AP, scores.recall, scores.labels) == (expected.AP, expected.recall, expected.labels)
    perfect = defaultdict(list)
    for clip, start, end, label, _ in read_truth(flat).subset("val").instances.rows():
        perfect[clip].append({"label": label, "segment": [start, end], "score": 0})
    scores = evaluate({"detect_results": table, "retrieve_results": perfect}, flat)
    assert (scores.AP, scores.recall.at["1x"]) == (expected.AP, [1, 1, 1])
    scores = evaluate({"detect_results": table, "retrieve_results": {}}, flat)
    assert (scores.recall.at["5x"], findings(scores)["videos_without_results"].count) == ([0, 0, 0], 3)


def test_export_refuses_what_its_formats_would_lose(reference, tmp_path):
    with pytest.raises(InputError, match="holds more than"):
        export(reference / EPIC[0], reference / EPIC[1], tmp_path / "out.json")


def test_multithumos_as_it_is_released(reference, tmp_path):
    converted, files = reference / "multithumos/superevents_multithumos.json.gz", defaultdict(str)
    for video, start, end, label, _ in read_truth(converted).instances.rows():
        files[label] += f"{video} {start} {end}\n"
    for label, text in files.items():
        (tmp_path / f"{label}.txt").write_text(text)
    found, classes = reference / "multithumos/generated_segments.json.gz", reference / "multithumos/class_list.txt"
    assert evaluate(found, tmp_path).AP == evaluate(found, converted, classes=classes).AP


def test_what_a_training_loop_has_scores_as_its_file(reference):
    torch = pytest.importorskip("torch")
    truth = read_truth(reference / "thumos14/conversions/actionformer_thumos14.json.gz")
    results = json.loads(gzip.decompress((reference / ACTIONFORMER).read_bytes()))
    ids = {name: int(number) for number, name in truth.class_ids.items()}
    rows = [
        (v, *own["segment"], ids[own["label"]], own["score"]) for v, each in results["results"].items() for own in each
    ]
    videos, *numbers = map(list, zip(*rows, strict=True))
    arrays = dict(zip(("t-start", "t-end", "label", "score"), map(np.array, numbers), strict=True))
    tensors = {key: torch.tensor(own, requires_grad=key == "score") for key, own in arrays.items()}
    in_parts = {key: list(own.split(200)) for key, own in tensors.items()}
    with_arrays = {
        video: [own | {"segment": np.float32(own["segment"]), "score": np.float32(own["score"])} for own in each]
        for video, each in results["results"].items()
    }
    for found in (results, with_arrays, *({"video-id": videos} | own for own in (arrays, tensors, in_parts))):
        assert evaluate(found, truth).average_mAP == exactly(0.6686649347801639)
    assert compare({"a": results}, truth, bootstrap=0).methods[0].mean == exactly(0.6686649347801639)
    with pytest.raises(InputError, match="one value a row"):
        evaluate({"video-id": videos[1:]} | arrays, truth)
