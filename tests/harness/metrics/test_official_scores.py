"""Real result files score what the benchmarks' own evaluators give for them."""

import gzip
import json

import pandas as pd
import pytest
from helpers import exactly

from tadbench.harness import InputError, evaluate, export, read_truth, recall

DAPS = "thumos14/conversions/daps_thumos14_test_groundtruth.csv"
SCNN = "results/thumos14_detections/SCNN-C3D_iou0.5.txt.gz"
CBR = "results/thumos14_detections/CBR_THUMOS-14_IoU0.5.txt.gz"


def entries(reference, protocol):
    listed = json.loads((reference / "expected_scores.json").read_text())["entries"]
    chosen = [entry for entry in listed if entry["protocol"] == protocol]
    assert chosen
    return chosen


@pytest.mark.parametrize("protocol", ["thumos14", "activitynet", "opentad"])
def test_detections_agree_with_the_official_kit_class_by_class(reference, protocol):
    for entry in entries(reference, protocol):
        scores = evaluate(
            reference / entry["file"],
            reference / entry["ground_truth"],
            subset=entry["subset"],
            protocol=protocol,
            tiou=entry["thresholds"],
            classes=entry.get("class_ids") and reference / entry["class_ids"],
            exclude=entry.get("blocked_videos") and reference / entry["blocked_videos"],
        )
        assert scores.mAP == exactly(entry["mAP"]), entry["file"]
        assert scores.AP.keys() == entry["AP"].keys()
        for name, values in entry["AP"].items():
            assert scores.AP[name] == exactly(values), (entry["file"], name)


def ssn_list(path):
    lines, truth, proposals = iter(gzip.decompress(path.read_bytes()).decode().splitlines()), [], []
    for _ in lines:
        video, _, _ = next(lines), next(lines), next(lines)
        for rows in (truth, proposals):
            rows += [(video, *map(float, next(lines).split()[-2:])) for _ in range(int(next(lines)))]
    columns = ["video", "start", "end"]
    return pd.DataFrame(proposals, columns=columns), pd.DataFrame(truth, columns=columns).assign(label="action")


def test_proposals_agree_with_activitynets_kit(reference):
    for entry in entries(reference, "activitynet_proposals"):
        path = reference / entry["file"]
        if "embedded" in entry["ground_truth"]:
            scores = recall(*ssn_list(path))
        else:
            scores = recall(path, reference / entry["ground_truth"], units="frames", fps=reference / DAPS)
        assert (exactly(entry["AN"]), exactly(entry["AR"])) == (scores.AN, scores.AR), entry["file"]
        assert scores.AUC_percent == exactly(entry["AUC_percent"])
        assert scores.recall_at_AN.recall == exactly(entry["recall_at_max_AN"])


@pytest.mark.parametrize("truth", [DAPS, "thumos14/annotation_test"])
def test_proposals_agree_with_turns_code(reference, truth):
    for entry in entries(reference, "daps_turn_proposals"):
        scores = recall(reference / entry["file"], reference / truth, protocol="turn", units="frames")
        assert scores.thresholds == entry["thresholds"]
        assert (exactly(entry["AN"]), exactly(entry["AR"])) == (scores.AN, scores.AR), entry["file"]
        assert scores.recall_at_AN.thresholds == entry["recall_at_AN100"]["thresholds"]
        assert scores.recall_at_AN.recall == exactly(entry["recall_at_AN100"]["recall"])


def test_the_published_figures_of_its_time_are_the_kits(reference):
    truth = reference / "thumos14"
    assert round(100 * evaluate(reference / CBR, truth).by_kit().at(0.5), 2) == 30.98
    scores = evaluate(reference / SCNN, truth, classes=truth / "detclasslist_1to20.txt")
    assert round(100 * scores.official.mAP[2], 2) == 18.97


@pytest.mark.parametrize("protocol", ["thumos14", "opentad"])
def test_ids_of_another_numbering_are_refused(reference, protocol):
    with pytest.raises(InputError, match="never guessed"):
        evaluate(reference / SCNN, reference / "thumos14/annotation_test", protocol=protocol)


@pytest.mark.parametrize(
    ("name", "subset", "videos", "instances"),
    [
        ("thumos14/conversions/actionformer_thumos14.json.gz", "test", 212, 3358),
        ("thumos14/conversions/opentad_thumos_14_anno.json.gz", "validation", 211, 3325),
        ("thumos14/conversions/gtad_thumos_gt.json", "test", 210, 3311),
        ("thumos14/conversions/detad_thumos14_test.json.gz", "test", 212, 3358),
        (DAPS, "test", 213, 3358),
        ("thumos14", "validation", 200, 3007),
        ("activitynet/activity_net.v1-3.validation.rebuilt.json.gz", "validation", 4926, 7654),
    ],
)
def test_label_files_read_as_they_are(reference, name, subset, videos, instances):
    truth = read_truth(reference / name).subset(subset)
    assert (len(truth.videos), len(truth.instances)) == (videos, instances)


def test_mpii_has_64_classes_seven_persons_and_frames_from_one(reference):
    path = reference / "mpii_cooking/detectionGroundtruth-1-0.csv"
    truth = read_truth(path)
    assert (len(truth.videos), len(truth.instances), len(truth.classes)) == (44, 3748, 64)
    persons = json.loads((reference / "mpii_cooking/splits.json").read_text())["leave_one_out"]
    assert set(truth.subsets) == {"train", "test", *(f"s{person:02}" for person in persons)}
    assert truth.instances.rows()[0][:4] == ("s08-d02-cam-002", 119 / 29.4, 303 / 29.4, "take out from fridge")
    assert read_truth(path, fps=25).instances.rows()[0][1:3] == (119 / 25, 303 / 25)
    scores = evaluate(truth.subset("test").instances.to_frame(), path)
    assert (scores.subset, scores.thresholds, scores.mAP) == ("test", [0.5], [1])
    assert "nominal_fps" in [finding.code for finding in scores.audit]


@pytest.mark.parametrize("name", ["out.txt", "out.json", "out.json.gz"])
def test_an_export_needs_no_class_list_and_keeps_its_score(reference, tmp_path, name):
    labels = reference / "thumos14/conversions/actionformer_thumos14.json.gz"
    export(reference / SCNN, labels, tmp_path / name, classes=reference / "thumos14/detclasslist_1to20.txt")
    assert round(100 * evaluate(tmp_path / name, reference / "thumos14").by_kit().at(0.5), 2) == 18.97
    if name == "out.json":
        assert json.loads((tmp_path / name).read_text()).keys() == {"version", "results", "external_data"}
