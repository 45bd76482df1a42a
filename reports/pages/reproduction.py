"""The reproduction report, numbered as the paper is."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial

from tadbench.datasets.errors import counted, some
from tadbench.reports.render import figures
from tadbench.reports.render.figures import Palette, Plot
from tadbench.reports.render.page import Block, Command, Items, Page, Section
from tadbench.reports.render.tables import Cell, Rows, Table, number
from tadbench.reports.results import Paper

from . import accuracy, efficiency, shared
from .groups import Group, by_data

_COMMANDS = {"thumos14": "thumos", "mpii-cooking": "mpii"}
_COST = (
    "As printed, equations 4 and 5 count L/32^r windows and multiply both networks by the pass rate, taken to be "
    "1 - tIoU. But the classifier sees every window, so the corrected cost of a window is o10 + p x o50, on the real "
    "grid. The measured row uses the candidates that really ran. All count whole passes, whatever is shared."
)


def reproduction_page(paper: Paper) -> Page:
    """Lay out one run or many. What needs a single run, such as a diagram, shows the first of each data set."""
    groups, published = Group.all_of(paper.groups), paper.published
    palette = Palette([group.name for group in groups])
    leaders = list({(g.first.dataset, g.first.synthetic): g for g in reversed(groups) if g.first.detection}.values())[
        ::-1
    ]
    lead = leaders[:1]

    def each(dataset: str, build: Callable[[Sequence[Group]], list[Block]]) -> list[Block]:
        blocks = [block for same in by_data(groups, dataset) for block in build(same)]
        return blocks or [f"Not run. It comes from: tox -e reproduce-{_COMMANDS.get(dataset, dataset)}"]

    def detection(name: str, heading: str) -> Callable[[Sequence[Group]], list[Block]]:
        return lambda same: accuracy.detection_table(name, heading, same, published)

    def curves(name: str, heading: str) -> Callable[[Sequence[Group]], list[Block]]:
        return lambda same: accuracy.recall_figure(name, heading, same, published, palette)

    def classes(name: str, heading: str) -> Callable[[Sequence[Group]], list[Block]]:
        return lambda same: accuracy.class_figure(name, heading, same, published, palette)

    def whole(dataset: str, name: str, heading: str) -> list[Block]:
        parts = detection(name, heading), curves(f"{dataset}-recall", ""), classes(f"{dataset}-classes", "")
        return each(dataset, lambda same: [block for part in parts for block in part(same)])

    custom = [Section("Custom data", "Custom data", whole("custom", "custom", ""))] if by_data(groups, "custom") else []
    sections = [
        Section("Does the paper hold?", "Verdicts", [_verdicts(paper)]),
        Section("Departures from the paper", "Departures", _departures(groups)),
        Section("Provenance", "Provenance", _provenance(groups)),
        *custom,
        Section("Figs. 1 and 2: the method", "Figs. 1, 2", [b for g in lead for b in efficiency.diagrams(g)]),
        Section("Table 1: the classifier", "Table 1", [b for g in lead for b in efficiency.layer_table(g)]),
        Section("Fig. 3: proposals on THUMOS14", "Fig. 3", each("thumos14", curves("figure-3", "Fig. 3. "))),
        Section(
            "Table 2: unseen classes",
            "Table 2",
            each("generalization", lambda g: accuracy.transfer_table(g, published)),
        ),
        Section("Table 3: detection on THUMOS14", "Table 3", each("thumos14", detection("table-3", "Table 3. "))),
        Section("Table 4: detection on ActivityNet", "Table 4", whole("activitynet", "table-4", "Table 4. ")),
        Section("Table 5: detection on MPII Cooking", "Table 5", whole("mpii-cooking", "table-5", "Table 5. ")),
        Section("Fig. 4: classes of THUMOS14", "Fig. 4", each("thumos14", classes("figure-4", "Fig. 4. "))),
        Section("Fig. 5: one video", "Fig. 5", [b for g in lead for b in _timeline(g, palette)]),
        Section("Section 4.5: cost and speed", "Section 4.5", _efficiency(groups, palette)),
        Section("Errors and audit", "Errors", [b for g in lead for b in _errors(g, palette)]),
    ]
    outcomes = Counter(verdict.outcome for verdict in paper.verdicts)
    tally = ", ".join(f"{count} {outcome}" for outcome, count in outcomes.most_common())
    return Page(
        groups[0].title
        if len(groups) == 1
        else f"The coarse-to-fine cascade in {sum(len(g.runs) for g in groups)} runs",
        f"Set against the paper doi:10.1007/s11042-022-12720-7. Its claims: {tally}."
        + " A ± is the standard deviation over seeds." * any(len(group.runs) > 1 for group in groups),
        _warnings(groups),
        accuracy.headline(groups[0]) if len(groups) == 1 else [],
        [section for section in sections if section.blocks],
    )


def _warnings(groups: Sequence[Group]) -> list[str]:
    generated = [group for group in groups if group.first.synthetic]
    warnings = []
    if generated:
        which = "This report is" if len(generated) == len(groups) else "The marked tables and figures are"
        warnings.append(f"{which} about generated data. That shows that the code runs; it is no benchmark result.")
    if others := {group.name for group in groups if not group.first.papers_method}:
        warnings.append(f"{some(sorted(others))}: this is not the paper's method, and it tests none of its claims.")
    for group in groups:
        if missed := {video for run in group.runs for video in run.unreadable}:
            count = counted(len(missed), "test video")
            warnings.append(
                f"{group.title} is incomplete: {count} could not be read, and all actions there count as missed."
            )
    return warnings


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


def _provenance(groups: Sequence[Group]) -> list[Block]:
    blocks: list[Block] = []
    facts: Rows = []
    left_out: Rows = []
    for group in groups:
        for run in group.runs:
            origin = run.provenance
            blocks.append(Command(origin.command))
            versions = ", ".join(f"{name} {version}" for name, version in origin.versions.items())
            inputs = {f"{name} labels": sha for name, sha in origin.label_hashes.items()}
            inputs |= {"ImageNet weights": origin.imagenet_hash} if origin.imagenet_hash else {}
            hashes = ", ".join(f"{name} {sha[:12]}" for name, sha in inputs.items())
            machine = f"{origin.hardware}; {counted(origin.processes, 'process')}; {origin.engine}, {origin.precision}"
            facts.append([group.title, number(origin.seed, "d"), machine, versions, hashes, origin.finished[:10]])
        run = group.first
        fates = {"counted as missed": run.unreadable, "not trained on": run.untrained_on}
        fates["excluded"] = dict.fromkeys(run.excluded, "--exclude")
        left_out += [[group.title, video, fate, cause] for fate, own in fates.items() for video, cause in own.items()]
    blocks.insert(0, "To repeat it:" if len(blocks) == 1 else "To repeat them:")
    blocks.append(
        Table("provenance", "Each run.", ["Run", "Seed", "Machine", "Versions", "SHA-256", "Finished"], facts)
    )
    if left_out:
        caption = f"The {counted(len(left_out), 'video')} left out."
        blocks.append(
            Table("left-out", caption, ["Run", "Video", "Fate", "Cause"], left_out, folded=len(left_out) > 10)
        )
    return blocks


def _timeline(group: Group, palette: Palette) -> list[Block]:
    if not (shown := group.first.timeline):
        return []
    caption = (
        f"Fig. 5. The first test video with an action, for {group.title}: the truth, the classifier's candidates, and "
        "the top-scored detections, as many as there are instances. A hollow one has a class that the truth here lacks."
    )
    colours = {"Coarse": "#98a2b3", "Fine": palette(group.name)["color"]}
    return group.mark(Plot("figure-5", caption, partial(figures.timeline, shown, colours)))


def _efficiency(groups: Sequence[Group], palette: Palette) -> list[Block]:
    blocks = [block for group in groups for block in efficiency.cost_and_speed(group, palette)]
    return [_COST, *blocks] if blocks else []


def _errors(group: Group, palette: Palette) -> list[Block]:
    scores = group.first.detection
    if not scores or not scores.diagnosis:
        return []
    blocks = shared.diagnosis(palette, {group.name: scores.diagnosis})
    return group.mark(f"For {group.title}.", *blocks, shared.audit({group.name: scores}))
