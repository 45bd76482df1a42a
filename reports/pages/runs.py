"""What every page about runs has: warnings, provenance, scores, one video, and the errors."""

from collections.abc import Sequence
from functools import partial

from tadbench.datasets.benchmarks import title_of
from tadbench.datasets.errors import counted
from tadbench.reports.render import figures
from tadbench.reports.render.figures import Palette, Plot
from tadbench.reports.render.page import Block, Command, Section
from tadbench.reports.render.tables import Rows, Table, number
from tadbench.reports.results import Published

from . import accuracy, shared
from .groups import Group, by_data


def leaders(groups: Sequence[Group]) -> list[Group]:
    """The first group with detections of each data set."""
    return list({(g.first.dataset, g.first.synthetic): g for g in reversed(groups) if g.first.detection}.values())[::-1]


def scores(
    dataset: str,
    name: str,
    heading: str,
    groups: Sequence[Group],
    published: Sequence[Published],
    palette: Palette,
    papers: Sequence[float] = (),
) -> list[Block]:
    """mAP, recall and each class's AP for a data set. `name` and `heading` are those of the first table."""
    blocks: list[Block] = []
    for same in by_data(groups, dataset):
        labelled = [group for group in same if group.first.detection]
        blocks += accuracy.detection_table(name, heading, labelled, published, papers) if labelled else []
        blocks += accuracy.recall_figure(f"{dataset}-recall", "", same, published, palette)
        blocks += accuracy.class_figure(f"{dataset}-classes", "", labelled, published, palette) if labelled else []
    return blocks


def score_sections(
    datasets: Sequence[str], groups: Sequence[Group], published: Sequence[Published], palette: Palette
) -> list[Section]:
    """A section of scores for each of these data sets."""
    titles = {dataset: title_of(dataset)[0].upper() + title_of(dataset)[1:] for dataset in datasets}
    return [Section(title, title, scores(name, name, "", groups, published, palette)) for name, title in titles.items()]


def seeds_note(groups: Sequence[Group]) -> str:
    """What a ± means, if there is one."""
    return " A ± is the standard deviation over seeds." * any(len(group.runs) > 1 for group in groups)


def warnings_for(groups: Sequence[Group]) -> list[str]:
    """Generated data, incomplete runs, and weights from other code."""
    generated = [group for group in groups if group.first.synthetic]
    warnings = []
    if generated:
        which = "This report is" if len(generated) == len(groups) else "The marked tables and figures are"
        warnings.append(f"{which} about generated data. That shows that the code runs; it is no benchmark result.")
    for group in groups:
        if missed := {video for run in group.runs for video in run.unreadable}:
            count = counted(len(missed), "test video")
            warnings.append(
                f"{group.title} is incomplete: {count} could not be read, and all actions there count as missed."
            )
        if group.first.provenance.trained_code_hash:
            warnings.append(
                f"{group.title} was trained by an earlier version of its code than the one that was tested."
            )
    return warnings


def provenance(groups: Sequence[Group]) -> list[Block]:
    """Each run's command, machine and hashes, and the videos that it left out."""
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
            inputs |= {"supplied weights": run.supplied_weights} if run.supplied_weights else {}
            hashes = ", ".join(f"{name} {sha[:12]}" for name, sha in inputs.items())
            machine = f"{origin.hardware}; {counted(origin.processes, 'process')}"
            machine += f"; {origin.engine}, {origin.precision}" * bool(origin.engine)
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


def timeline(group: Group, palette: Palette, name: str, heading: str = "") -> list[Block]:
    """One video's truth and detections."""
    if not (shown := group.first.timeline):
        return []
    candidates = ", the classifier's candidates," * ("Coarse" in shown.rows)
    caption = (
        f"{heading}The first test video with an action, for {group.title}: the truth{candidates} and "
        "the top-scored detections, as many as there are instances. A hollow one has a class that the truth here lacks."
    )
    colours = {"Coarse": "#98a2b3", list(shown.rows)[-1]: palette(group.name)["color"]}
    return group.mark(Plot(name, caption, partial(figures.timeline, shown, colours)))


def errors(group: Group, palette: Palette) -> list[Block]:
    """The diagnosis and the audit."""
    own = group.first.detection
    if not own or not own.diagnosis:
        return []
    blocks = shared.diagnosis(palette, {group.name: own.diagnosis})
    return group.mark(f"For {group.title}.", *blocks, shared.audit({group.name: own}))
