"""The reproduction report, numbered as the paper is."""

from collections import Counter
from collections.abc import Callable, Sequence

from msgspec.structs import replace

from tadbench.datasets.errors import counted, some
from tadbench.reports.render.figures import Palette
from tadbench.reports.render.page import Block, Items, Page, Section
from tadbench.reports.render.tables import Cell, Rows, Table
from tadbench.reports.results import CASCADE, Paper

from . import accuracy, efficiency, runs
from .groups import Group, by_data

_COMMANDS = {
    "thumos14": "thumos",
    "activitynet": "activitynet",
    "mpii-cooking": "mpii",
    "generalization": "generalization",
}
"""The paper's experiments, and the tox command of each."""

_THRESHOLDS = {"thumos14": [0.4, 0.5, 0.6, 0.7], "activitynet": [0.5, 0.75, 0.95], "mpii-cooking": [0.5]}
"""The columns of its Tables 3 to 5."""

_COST = (
    "As printed, equations 4 and 5 count L/32^r windows and multiply both networks by the pass rate, taken to be "
    "1 - tIoU. But the classifier sees every window, so the corrected cost of a window is o10 + p x o50, on the real "
    "grid. The measured row uses the candidates that really ran. All count whole passes, whatever is shared."
)


def reproduction_page(paper: Paper) -> Page:
    """Lay out one run or many. What needs a single run, such as a diagram, shows the first of each data set."""
    # The paper's tables have the official kit's scores, so other methods' runs stand in them with those.
    by_kit = [[replace(run, detection=run.detection and run.detection.by_kit()) for run in own] for own in paper.groups]
    groups, published = Group.all_of(by_kit), paper.published
    palette = Palette([group.name for group in groups])
    cascades = [group for group in groups if group.first.method == CASCADE]
    lead = runs.leaders(cascades)[:1]

    def ran(dataset: str, blocks: list[Block]) -> list[Block]:
        return blocks or [f"Not run. It comes from: tox -e reproduce-{_COMMANDS[dataset]}"]

    def each(
        dataset: str, build: Callable[[Sequence[Group]], list[Block]], shown: Sequence[Group] = groups
    ) -> list[Block]:
        return ran(dataset, [block for same in by_data(shown, dataset) for block in build(same)])

    def whole(dataset: str, name: str, heading: str) -> list[Block]:
        return ran(dataset, runs.scores(dataset, name, heading, groups, published, palette, _THRESHOLDS[dataset]))

    labelled = [group for group in groups if group.first.detection]
    figure_3 = each("thumos14", lambda same: accuracy.recall_figure("figure-3", "Fig. 3. ", same, published, palette))
    table_2 = each("generalization", lambda same: accuracy.transfer_table(same, published))
    table_3 = each(
        "thumos14",
        lambda same: accuracy.detection_table("table-3", "Table 3. ", same, published, _THRESHOLDS["thumos14"]),
        labelled,
    )
    figure_4 = each(
        "thumos14", lambda same: accuracy.class_figure("figure-4", "Fig. 4. ", same, published, palette), labelled
    )
    further = list(dict.fromkeys(group.first.dataset for group in groups if group.first.dataset not in _COMMANDS))
    sections = [
        Section("Does the paper hold?", "Verdicts", [_verdicts(paper)]),
        Section("Departures from the paper", "Departures", _departures(cascades)),
        Section("Provenance", "Provenance", runs.provenance(groups)),
        *runs.score_sections(further, groups, published, palette),
        Section("Figs. 1 and 2: the method", "Figs. 1, 2", [b for g in lead for b in efficiency.diagrams(g)]),
        Section("Table 1: the classifier", "Table 1", [b for g in lead for b in efficiency.layer_table(g)]),
        Section("Fig. 3: proposals on THUMOS14", "Fig. 3", figure_3),
        Section("Table 2: unseen classes", "Table 2", table_2),
        Section("Table 3: detection on THUMOS14", "Table 3", table_3),
        Section("Table 4: detection on ActivityNet", "Table 4", whole("activitynet", "table-4", "Table 4. ")),
        Section("Table 5: detection on MPII Cooking", "Table 5", whole("mpii-cooking", "table-5", "Table 5. ")),
        Section("Fig. 4: classes of THUMOS14", "Fig. 4", figure_4),
        Section(
            "Fig. 5: one video", "Fig. 5", [b for g in lead for b in runs.timeline(g, palette, "figure-5", "Fig. 5. ")]
        ),
        Section("Section 4.5: cost and speed", "Section 4.5", _efficiency(groups, palette)),
        Section("Errors and audit", "Errors", [b for g in lead for b in runs.errors(g, palette)]),
    ]
    outcomes = Counter(verdict.outcome for verdict in paper.verdicts)
    tally = ", ".join(f"{count} {outcome}" for outcome, count in outcomes.most_common())
    return Page(
        groups[0].title
        if len(groups) == 1
        else f"The coarse-to-fine cascade in {sum(len(g.runs) for g in groups)} runs",
        f"Set against the paper doi:10.1007/s11042-022-12720-7. Its claims: {tally}." + runs.seeds_note(groups),
        _warnings(groups, cascades),
        accuracy.headline(groups[0]) if len(groups) == 1 else [],
        [section for section in sections if section.blocks],
    )


def _warnings(groups: Sequence[Group], cascades: Sequence[Group]) -> list[str]:
    others = sorted({group.name for group in cascades if not group.first.papers_method})
    note = f"{some(others)}: this is not the paper's method, and it tests none of its claims."
    return [*runs.warnings_for(groups), *[note] * bool(others)]


def _verdicts(paper: Paper) -> Table:
    rows: Rows = [
        [v.claim, Cell(v.outcome, style=v.outcome.replace(" ", "-")), v.claimed, v.tolerance, v.reason]
        for v in paper.verdicts
    ]
    columns = ["Claim", "Verdict", "The paper says", "Reproduced when", "Reason"]
    return Table("verdicts", "The claims in the paper's text.", columns, rows)


def _departures(groups: Sequence[Group]) -> list[Block]:
    common = [text for text in groups[0].first.departures if all(text in group.first.departures for group in groups)]
    own = [f"{group.title}: {text}" for group in groups for text in group.first.departures if text not in common]
    rows: Rows = [
        [group.title, key, str(group.first.settings[key]), papers]
        for group in groups
        for key, papers in group.first.changed_settings.items()
    ]
    caption = f"The {counted(len(rows), 'setting')} changed from the paper recipe."
    changed = Table(
        "changed-settings", caption, ["Run", "Setting", "Value", "Paper recipe"], rows, folded=len(rows) > 6
    )
    return [Items(own + common), *[changed] * bool(rows)]


def _efficiency(groups: Sequence[Group], palette: Palette) -> list[Block]:
    blocks = [block for group in groups for block in efficiency.cost_and_speed(group, palette)]
    return [_COST, *blocks] if blocks else []
