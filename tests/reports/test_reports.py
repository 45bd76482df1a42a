"""Reports and verdicts, on results made from CBR's real detections and TURN's real proposals, under those names."""

import csv
import json
import shutil
import subprocess
import sys
from copy import deepcopy
from xml.etree import ElementTree

import pytest
from helpers import detections, labels, tadbench
from msgspec.structs import replace

from tadbench.datasets.files import write_json
from tadbench.harness import InputError, compare, evaluate, recall, report
from tadbench.harness.reporting import join
from tadbench.reports.results import Transfer

NAMES = ["<script>alert(1)</script>", "=SUM(A1)", "$x_1$ & 50%", "_hidden", "[a]\\b^{c}~#"]


def rows(path):
    with path.open(encoding="utf-8") as stream:
        return list(csv.DictReader(stream))


def saved(folder, results):
    write_json(folder / "results.json", results)
    return folder


@pytest.fixture(scope="module")
def real(reference, tiny_run):
    """The cost and provenance, which no published file has, are the tiny run's."""
    truth, files = reference / "thumos14", reference / "results"
    turn = files / "thumos14_proposals/TURN_test_proposals.txt.gz"
    return replace(
        tiny_run.results,
        name="CBR with TURN's proposals",
        synthetic=False,
        comparable=True,
        papers_method=True,
        detection=evaluate(
            files / "thumos14_detections/CBR_THUMOS-14_IoU0.5.txt.gz", truth, protocol="thumos14", diagnose=True
        ),
        proposals=recall(turn, truth, protocol="turn", units="frames", every_video=True),
        methods={},
        gate=[],
        timeline=None,
    )


@pytest.fixture(scope="module")
def paper(real, tiny_run, tmp_path_factory):
    folder = tmp_path_factory.mktemp("paper")
    report([saved(folder / "real", real), tiny_run.folder], folder)
    return folder


@pytest.fixture(scope="module")
def comparison(reference, tmp_path_factory):
    folder, files = tmp_path_factory.mktemp("comparison"), reference / "results/thumos14_detections"
    tadbench(
        "compare",
        f"S-CNN={files}/SCNN-C3D_iou0.5.txt.gz",
        f"TURN={files}/TURN-FLOW-16_SCNN_thumos14_iou0.5.txt.gz",
        f"CBR={files}/CBR_THUMOS-14_IoU0.5.txt.gz",
        f"CBR@0.7={files}/CBR_THUMOS-14_IoU0.7.txt.gz",
        *("--classes", f"S-CNN={reference}/thumos14/detclasslist_1to20.txt"),
        *("--truth", reference / "thumos14", "--protocol", "thumos14", "--out", folder),
    )
    return folder


@pytest.fixture(scope="module")
def hostile(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hostile")
    truth = [(name, 0, 10, name) for name in NAMES]
    compare(
        {name: detections(*((*row, 1) for row in truth[at:])) for at, name in enumerate(NAMES)}, labels(*truth), folder
    )
    return folder


def test_compare_shows_the_published_figures(comparison):
    ranking = rows(comparison / "tables/ranking.csv")
    assert [(row["Method"], row["0.5"]) for row in ranking] == [("CBR", "31.0"), ("TURN", "25.6"), ("S-CNN", "19.0")]
    assert ranking[0]["0.7"] == "9.9"
    assert rows(comparison / "tables/protocols.csv")[2]["thumos14"] == "18.97"


def test_the_papers_tables_hold_the_saved_numbers_beside_published_ones(paper, real):
    table = {row["Method"]: row for row in rows(paper / "tables/table-3.csv")}
    assert [table[real.name][key] for key in ("0.4", "0.5", "Source")] == ["40.7", "31.0", "measured"]
    assert table["Coarse-to-fine (the paper)"]["0.5"] == ""
    bsn = table["BSN + UntrimmedNet, 2018"]
    assert (bsn["0.5"], bsn["Input"], bsn["Split"], bsn["Source"][:19]) == (
        "36.9",
        "RGB+flow",
        "test",
        "https://github.com/",
    )
    figure = (paper / "figures/figure-3.svg").read_text()
    assert all(
        f"{name} (published)" in figure
        for name in ("TURN", "DAPs", "TAG", "SCNN-prop", "Sparse-prop", "Sliding window")
    )
    assert "S-CNN (published)" in (paper / "figures/figure-4.svg").read_text()


def test_generated_data_is_marked_and_never_meets_published_figures(paper, tiny_run):
    generated = list(paper.glob("*/*-generated*"))
    assert len(generated) > 10
    for path in generated:
        assert "generated" in path.read_text().lower()
        assert "published" not in path.read_text()
    assert tiny_run.results.name not in (paper / "tables/table-3.csv").read_text()
    assert rows(paper / "tables/table-3-generated.csv")[0]["0.5"] == f"{100 * tiny_run.results.detection.at(0.5):.1f}"


def test_seeds_are_joined_into_mean_and_spread(real, tmp_path):
    runs = [deepcopy(real), deepcopy(real)]
    for seed, run in enumerate(runs):
        run.provenance.seed, run.detection.mAP[2] = seed, 0.30 + 0.04 * seed
    paper = report([saved(tmp_path / str(at), run) for at, run in enumerate([*runs, runs[0]])], tmp_path)
    assert rows(tmp_path / "tables/table-3.csv")[0]["0.5"] == "32.0 ± 2.8"
    assert "32.00" in paper.verdicts[3].reason
    runs[1].provenance.seed = 0
    with pytest.raises(InputError, match="other scores"):
        join(runs)


def outcomes(*runs, tables=None):
    return [{"reproduced": True, "not reproduced": False}.get(v.outcome) for v in join(runs, tables).verdicts]


def test_the_thumos14_verdicts_go_both_ways(real, reference):
    truth, files = reference / "thumos14", reference / "results"
    # CBR's file scores 30.98, a hair under its printed 31.0.
    assert outcomes(real)[3:5] == [False, True]
    windows = recall(files / "thumos14_proposals/SCNN-C3D_windows.txt.gz", truth, protocol="turn", units="frames")
    turn = evaluate(files / "thumos14_detections/evalkit_Run-1.txt", truth, protocol="thumos14")
    assert outcomes(replace(real, detection=turn, proposals=windows))[:5] == [False] * 5
    own = files.parent / "thumos14/conversions/bsn_test_Annotation.csv"
    perfect = recall(own, truth, protocol="turn")
    cbr = evaluate(
        files / "thumos14_detections/CBR_THUMOS-14_IoU0.5.txt.gz",
        truth,
        protocol="thumos14",
        exclude=["video_test_0000270"],
    )
    assert outcomes(replace(real, detection=cbr, proposals=perfect))[:5] == [True] * 5


@pytest.mark.parametrize("holds", [True, False])
def test_the_other_verdicts_go_both_ways(real, tmp_path, holds):
    run = deepcopy(replace(real, settings={}))
    run.detection.mAP[2] = 0.4965 if holds else 0.4964
    run.cost.measured.Cour = run.cost.measured.Cdec * (0.5 if holds else 0.51)
    for stage in run.profile.stages.values():
        stage.seconds = run.profile.frames / 2 / (71 if holds else 69)
    transfer = {"thumos14": Transfer(0.4, 0.36), "activitynet": Transfer(0.6, 0.535 if holds else 0.53)}
    runs = [replace(run, dataset=name, transfer=transfer) for name in ("activitynet", "mpii-cooking", "generalization")]
    assert outcomes(*runs)[5:] == [holds, None, holds, holds, holds]
    made_up = (
        "dataset;method;metric;at;value\nMPII Cooking;Sliding window;mAP;0,5;39,15\nMPII Cooking;Other;mAP;0,5;40\n"
    )
    (tmp_path / "tables.csv").write_text(made_up)
    assert outcomes(*runs, tables=tmp_path / "tables.csv")[6] is holds


@pytest.mark.parametrize("unfit", [{"synthetic": True}, {"comparable": False}, {"papers_method": False}])
def test_an_unfit_run_tests_no_claim(real, unfit):
    assert set(outcomes(replace(real, **unfit))) == {None}


def test_names_stay_text_in_csv_and_plots(hostile):
    assert [row["Method"] for row in rows(hostile / "tables/ranking.csv")] == [NAMES[0], "'=SUM(A1)", *NAMES[2:]]
    for figure in ("per-class", "recall"):
        assert set(NAMES) <= set(ElementTree.parse(hostile / f"figures/{figure}.svg").getroot().itertext())
    assert r"\$x\_1\$ \& 50\%" in (hostile / "tables/ranking.tex").read_text()


def test_the_latex_tables_compile(hostile, paper, tmp_path):
    if not shutil.which("pdflatex"):
        pytest.skip("pdflatex is not installed")
    tables = "\\clearpage\n".join(
        path.read_text() for folder in (hostile, paper) for path in folder.glob("tables/*.tex")
    )
    start = "\\documentclass{article}\\usepackage{booktabs,graphicx}\\begin{document}\n"
    (tmp_path / "all.tex").write_text(start + tables + "\\end{document}\n")
    done = subprocess.run(["pdflatex", "-halt-on-error", "all.tex"], cwd=tmp_path, capture_output=True, input=b"")
    assert done.returncode == 0, done.stdout[-1000:]


def test_scoring_and_reports_never_import_torch(tiny_run, small_sample, tmp_path):
    code = (
        "import sys; from tadbench import harness as h; run, truth, out = sys.argv[1:]\n"
        "found = run + '/detections.json'\n"
        "h.evaluate(found, truth); h.recall(found, truth); h.compare({'a': found}, truth, out); h.report(run, out)\n"
        "print(sorted({'torch', 'av', 'decord'} & set(sys.modules)))"
    )
    assert (
        subprocess.check_output([sys.executable, "-P", "-c", code, tiny_run.folder, small_sample, tmp_path]) == b"[]\n"
    )
    assert json.loads((tmp_path / "comparison.json").read_text())["synthetic"]


def test_a_newer_format_is_refused_by_name(tiny_run, tmp_path):
    with pytest.raises(InputError, match="newer tadbench"):
        report(saved(tmp_path, replace(tiny_run.results, format_version=2)), tmp_path)


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("chromium-browser") or pytest.skip("Chromium is not installed")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.mark.parametrize("width", [390, 1280])
@pytest.mark.parametrize(("name", "table"), [("paper", "table-3"), ("comparison", "ranking"), ("hostile", "ranking")])
def test_a_report_works_alone_in_a_browser(request, browser, tmp_path, name, table, width):
    address = shutil.copy(request.getfixturevalue(name) / "report.html", tmp_path / "alone.html").as_uri()
    page, trouble = browser.new_page(viewport={"width": width, "height": 900}, offline=True), []
    for event in ("console", "pageerror", "dialog"):
        page.on(event, lambda what: trouble.append(what))
    page.on("request", lambda sent: sent.url == address or sent.url.startswith("data:") or trouble.append(sent.url))
    page.goto(address)
    page.evaluate("document.querySelectorAll('details').forEach(folded => folded.open = true)")
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    headings = page.locator(f"#{table} th")
    column = headings.all_inner_texts().index("0.5")
    for descending in (True, False):
        headings.nth(column).click()
        texts = page.locator(f"#{table} td:nth-child({column + 1})").all_inner_texts()
        values = [float(text) for text in texts if text[0].isdigit()]
        assert values == sorted(values, reverse=descending)
        assert len(set(values)) > 2
    assert name != "hostile" or all(text in page.inner_text("#ranking") for text in NAMES)
    assert not trouble
