"""What each view of `report` and `diff` costs beside the plain command."""

import json
from collections.abc import Callable, Iterator
from typing import Any

import inputs
from inputs import Input
from measure import Options, cached, measure, median, require, table, verdict

SAMPLES = 1_000_000
LIMIT = 2.0

Check = Callable[[Any], bool]


def rows_for(sampled: Input, trace: Input) -> Iterator[tuple[str, Input, list[str], Check]]:
    """Each is a command, its input, a view's options and a check of its JSON."""
    name, weight = sampled.top_function, sampled.top_self

    def is_whole(answer: Any) -> bool:
        return bool(answer["tree"]["total"] == sampled.count)

    def is_hottest(answer: Any) -> bool:
        return bool(answer["function"]["self"] == weight)

    yield "report", sampled, ["--tree"], is_whole
    yield "report", sampled, ["--all-frames"], is_whole
    yield "report", sampled, ["--invert"], lambda it: it["tree"]["children"][0]["self"] == weight
    yield "report", sampled, ["--function", name], is_hottest
    yield "report", sampled, ["--assembly", "--function", name], is_hottest
    yield "report", sampled, ["--timeline"], lambda it: len(it["timeline"]["threads"]) == 16
    yield (
        "report",
        trace,
        ["--slices"],
        lambda it: sum(row["count"] for row in it["slice_names"]) == trace.count,
    )
    yield "diff", sampled, ["--tree"], lambda it: it["tree"]["total"]["after"] == sampled.count
    yield (
        "diff",
        sampled,
        ["--function", name],
        lambda it: it["function"]["self"]["after"] == weight,
    )


def views(options: Options) -> bool:
    """Saved files open fastest, so they leave a view the least time to hide in."""
    count = min(SAMPLES, options.largest)
    sampled, trace = (
        inputs.converted(options.binary, inputs.generated(form, count), "flamewatch", "flamewatch")
        for form in ("gecko", "chrome-trace")
    )
    output = cached("view.out")
    ratios: list[float] = []

    def row(command: str, source: Input, view: list[str], check: Check) -> list[str]:
        plain = [
            str(options.binary),
            command,
            *[str(source.path)] * (2 if command == "diff" else 1),
        ]
        measure([*plain, *view, "--json"], output)
        require(check(json.loads(output.read_text())), f"{command} {view[0]} gave a wrong answer")
        # They take turns, so that a drift of the machine reaches both alike.
        pairs = [
            (measure(plain, output), measure(plain + view, output)) for _ in range(options.runs)
        ]
        without, with_view = (median(costs).seconds for costs in zip(*pairs, strict=True))
        ratios.append(with_view / without)
        return [
            f"`{command} {view[0]}`",
            f"{with_view:.2f} s",
            f"{without:.2f} s",
            f"{ratios[-1]:.2f}",
        ]

    table(["View", "Time", "Plain command", "Ratio"], (row(*it) for it in rows_for(sampled, trace)))
    return verdict(max(ratios) <= LIMIT, f"at most {max(ratios):.2f} times", f"{LIMIT:.0f} times")
