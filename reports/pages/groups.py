"""The seeds of one setting, under the name that a report gives them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from tadbench.datasets.benchmarks import BENCHMARKS, title_of
from tadbench.reports.render.figures import Plot
from tadbench.reports.render.page import Block, Generated
from tadbench.reports.render.tables import Table
from tadbench.reports.results import MethodResult, Results


@dataclass(frozen=True)
class Group:
    """Runs that differ only in their seed. What is not averaged is shown from the `first`."""

    name: str
    runs: Sequence[Results]
    suffix: str = ""

    @classmethod
    def all_of(cls, groups: Sequence[Sequence[Results]]) -> list[Group]:
        """Name the groups, real data first. Those that would share a name in one table are numbered."""
        counts: Counter[tuple[str, bool, str]] = Counter()
        tables = Counter((runs[0].dataset, runs[0].synthetic) for runs in groups)
        named, order = [], {name: place for place, name in enumerate(BENCHMARKS)}
        for runs in sorted(groups, key=lambda runs: (runs[0].synthetic, order.get(runs[0].dataset, len(order)))):
            key = runs[0].dataset, runs[0].synthetic, runs[0].name
            counts[key] += 1
            name = runs[0].name + (f" no. {counts[key]}" if counts[key] > 1 else "")
            named.append(cls(name, runs, f" of {name}" if tables[key[:2]] > 1 else ""))
        return named

    @property
    def first(self) -> Results:
        """The first seed's run."""
        return self.runs[0]

    @property
    def title(self) -> str:
        """The method and its data."""
        return f"{self.name} on {data_title(self.first)}"

    def methods(self) -> dict[str, list[MethodResult]]:
        """Each method's results, seed by seed: the run's own first."""
        own = [MethodResult(run.detection, run.proposals, run.multiply_adds) for run in self.runs]
        others = {name + self.suffix: [run.methods[name] for run in self.runs] for name in self.first.methods}
        return {self.name: own, **others}

    def mark(self, *blocks: Block) -> list[Block]:
        """The blocks, with tables and plots marked if the data is generated."""
        return [Generated(b) if self.first.synthetic and isinstance(b, Table | Plot) else b for b in blocks]


def data_title(run: Results) -> str:
    """What a run was tested on."""
    title = " and ".join(map(title_of, run.transfer or [run.dataset]))
    if run.dataset in BENCHMARKS and not BENCHMARKS[run.dataset].test_set:
        return "a generated sample" if run.synthetic else title
    if run.synthetic:
        return f"a generated sample in the layout of {title}"
    if run.fold_column:
        return f"{title}, in folds by {run.fold_column}"
    return title if run.comparable else f"part of {title}, or other data in its layout"


def by_data(groups: Iterable[Group], dataset: str) -> list[list[Group]]:
    """A data set's groups, divided so that only those tested on the same kind of data share a table or a plot."""
    divided: dict[tuple[object, ...], list[Group]] = {}
    for group in groups:
        if (run := group.first).dataset == dataset:
            labels = () if run.comparable else tuple(run.provenance.label_hashes.values())
            divided.setdefault((run.synthetic, run.comparable, labels), []).append(group)
    return list(divided.values())
