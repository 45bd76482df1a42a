"""The paper's Table 1, Figs. 1 and 2, and section 4.5: the networks, their cost and their speed."""

from functools import partial

from tadbench.datasets.errors import counted
from tadbench.reports.render import figures
from tadbench.reports.render.figures import Curve, Palette, Panel, Plot
from tadbench.reports.render.page import Block
from tadbench.reports.render.tables import Cell, Rows, Table, giga, mean_of, number, percent
from tadbench.reports.results import Network, Profile, Stage

from .groups import Group


def _shape(sizes: list[int]) -> str:
    return " x ".join(map(str, sizes))


def _giga(count: float | None) -> Cell:
    return giga([count])


def _uncounted(network: Network) -> str:
    return ", ".join(f"{name.removeprefix('aten::')} ({calls})" for name, calls in network.uncounted.items()) or "none"


def layer_table(group: Group) -> list[Block]:
    """Table 1."""
    if not group.first.cost:
        return []
    network = group.first.cost.classifier
    rows: Rows = [
        [layer.name, layer.operation, _shape(layer.output), number(layer.parameters), number(layer.multiply_adds)]
        for layer in network.layers
    ]
    rows.append(["All", "", "", number(network.parameters), number(network.multiply_adds)])
    caption = f"Table 1. The classifier of {group.name}, read from the model, for a clip of {_shape(network.input)}."
    return [Table("table-1", caption, ["Layer", "Operation", "Output", "Parameters", "Multiply-adds"], rows)]


def diagrams(group: Group) -> list[Block]:
    """Figs. 1 and 2."""
    run, cost = group.first, group.first.cost
    if not cost:
        return []
    value, backbone = run.settings, [layer for layer in cost.detector.layers if not layer.name.startswith("head")]
    temporal, scores, offsets = cost.detector.layers[len(backbone) :]
    samples, channels = cost.detector.input[0], backbone[-1].output[0] * backbone[-1].output[1] * backbone[-1].output[2]
    pipeline = [
        ("Test videos", f"{run.test_videos:,} videos\n{cost.frames:,} frames"),
        (
            "Sliding windows",
            f"{', '.join(map(str, value['windows.lengths']))} frames\n{cost.measured.windows:,.0f} windows",
        ),
        ("Classifier", f"3D ResNet-10 on\n{_shape(cost.classifier.input)}"),
        ("Watershed", f"threshold {value['candidates.threshold']:g}\n{cost.candidates:,} candidates"),
        ("Context", f"{value['detector.context']:g} of the length\non each side"),
        ("Detector", f"ResNet-50 on\n{_shape(cost.detector.input)}"),
        ("Decoding", f"runs of scores up to {value['decoding.short_frames']} frames, distances above"),
        ("Frame-level NMS", f"threshold {value['decoding.nms_threshold']:g}\n{run.detections:,} detections"),
    ]
    detector = [
        ("Extended candidate", _shape(cost.detector.input)),
        ("ResNet-50 stem", f"each frame to\n{_shape(backbone[0].output)}"),
        (f"ResNet-50 to stage {len(backbone) - 2}", f"each frame to\n{_shape(backbone[-2].output)}"),
        ("Pooling over space", f"{channels} x {samples}"),
        ("Temporal convolutions", _shape(temporal.output)),
        ("Two branches", f"action and classes: {_shape(scores.output)}\ndistances: {_shape(offsets.output)}"),
    ]
    pipeline_plot = Plot("figure-1", f"Fig. 1. The pipeline of {group.title}.", partial(figures.flow, pipeline, (2, 5)))
    caption = f"Fig. 2. The detector of {group.name}: {cost.detector.parameters:,} parameters."
    return [*group.mark(pipeline_plot), Plot("figure-2", caption, partial(figures.flow, detector, (4, 5)))]


def cost_and_speed(group: Group, palette: Palette) -> list[Block]:
    """Section 4.5, or what there is of it for another method."""
    cost = group.first.cost
    if not cost:
        return group.mark(*_effort(group))
    networks: Rows = [
        [name, _shape(network.input), number(network.parameters), _giga(network.multiply_adds), _uncounted(network)]
        for name, network in (("Classifier", cost.classifier), ("Detector", cost.detector))
    ]
    formulas: Rows = [
        [name, number(f.windows), percent(f.pass_rate), _giga(f.Cdec), _giga(f.Cour), percent(f.Cour / (f.Cdec or 1))]
        for name, f in (("As printed", cost.printed), ("As corrected", cost.corrected), ("As measured", cost.measured))
    ]
    return group.mark(
        Table(
            "cost",
            f"Equations 4 and 5 for {group.title}, in billions of multiply-adds. The gate pays while its pass rate is "
            f"under {cost.break_even_pass_rate:.1%}.",
            ["Equations", "Windows", "Pass rate (%)", "Cdec", "Cour", "Cour / Cdec (%)"],
            formulas,
        ),
        Table(
            "networks",
            "One pass through each network, as fvcore counts it.",
            ["Network", "Input", "Parameters", "Multiply-adds (G)", "Operators not counted (calls)"],
            networks,
            folded=True,
        ),
        *_speed(group),
        *_trade_off(group, palette),
    )


def _effort(group: Group) -> list[Block]:
    """The cost and speed of a method that has no stages."""
    run, profiles = group.first, [run.profile for run in group.runs if run.profile]
    if not profiles:
        return []
    first, peaks = profiles[0], [own.peak_gpu_memory_mb for own in profiles]
    values = {
        "Multiply-adds (G)": giga([own.multiply_adds for own in group.runs]),
        "Frames a second": mean_of([own.fps for own in profiles], 1, ",.0f"),
        "Peak memory (MB)": mean_of([own.peak_memory_mb for own in profiles], 1, ",.0f"),
        **({"Peak GPU memory (MB)": mean_of(peaks, 1, ",.0f")} if first.peak_gpu_memory_mb else {}),
    }
    start = (
        "from features that were extracted beforehand, whose cost is not in these figures"
        if run.input == "features"
        else "from file to detections"
    )
    caption = (
        f"{group.title}, {start}. Multiply-adds are those that torch ran on the "
        f"{counted(run.test_videos - len(run.unreadable), 'test video')}. Speed is the median of "
        f"{first.repeats} passes over {first.frames:,} frames after a warm-up, on {first.hardware}."
    )
    return [Table("cost-and-speed", caption, ["Method", *values], [[group.name, *values.values()]])]


def _speed(group: Group) -> list[Block]:
    profiles = [run.profile for run in group.runs if run.profile]
    if not profiles:
        return []
    first = profiles[0]
    stages: dict[str, list[Stage | Profile]] = {name: [own.stages[name] for own in profiles] for name in first.stages}
    stages["end to end"] = [*profiles]
    rows: Rows = [
        [
            name,
            mean_of([stage.fps or None for stage in own], 1, ",.0f"),
            mean_of([stage.seconds for stage in own], 1, ".3f"),
            number(min(stage.spread[0] for stage in own), ".3f"),
            number(max(stage.spread[1] for stage in own), ".3f"),
        ]
        for name, own in stages.items()
    ]
    caption = (
        f"Speed over {first.frames:,} source frames: the median of {first.repeats} passes after a warm-up, with the "
        f"{first.engine} engine in {first.precision} on {first.hardware}. Decoding is timed alone, "
        f"and overlaps the rest. Peak memory: {first.peak_memory_mb:,.0f} MB."
    )
    return [Table("speed", caption, ["Stage", "Frames a second", "Seconds", "Least", "Most"], rows)]


def _trade_off(group: Group, palette: Palette) -> list[Block]:
    gate, chosen = group.first.gate, group.first.settings.get("candidates.threshold")
    if not gate:
        return []
    rows: Rows = [
        [
            f"{group.name}, threshold {point.threshold:g}" + (" (the recipe's)" if point.threshold == chosen else ""),
            number(point.candidates),
            percent(point.recall_lost),
            _giga(point.multiply_adds),
            percent(point.mAP),
        ]
        for point in gate
    ]
    curves = [Curve(group.name, [p.multiply_adds / 1e9 for p in gate], [100 * p.mAP for p in gate])]
    for name, (method, *_) in list(group.methods().items())[1:]:
        if method.multiply_adds:
            score = method.detection.at(0.5) if method.detection else None
            rows.append([name, number(None), number(None), _giga(method.multiply_adds), percent(score)])
            curves += [] if score is None else [Curve(name, [method.multiply_adds / 1e9], [100 * score])]
    notes = [(p.multiply_adds / 1e9, 100 * p.mAP, f"{p.threshold:g}") for p in (gate[0], gate[-1])]
    panel = Panel(
        curves, "Billions of multiply-adds", "mAP at tIoU 0.5 (%)", log=gate[0].multiply_adds > 0, notes=notes
    )
    caption = "Accuracy against cost. The gate loses an instance when no candidate covers half of it."
    return [
        Table("gate", caption, ["Method", "Candidates", "Recall lost (%)", "Multiply-adds (G)", "mAP@0.5 (%)"], rows),
        Plot(
            "accuracy-against-cost",
            "Accuracy against cost as the watershed threshold moves; its lowest and highest value are marked.",
            partial(figures.lines, palette, panel),
        ),
    ]
