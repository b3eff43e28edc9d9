"""Results in words and tables, for the terminal and the page alike."""

from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Table

from embodied.evaluation import Score
from embodied.summary import StageResult, Summary

TASKS_SHOWN = 10
NOT_KEPT = "Its own policy failed its trial or the gate, so the earlier one is kept."


def describe_result(result: StageResult | Score) -> str:
    if result.success_rate is not None and result.interval:
        return f"{result.success_rate:.1%} ({result.interval[0]:.1%} to {result.interval[1]:.1%})"
    return "not tested" if result.mean_return is None else f"return {result.mean_return:.4g}"


def describe_score(score: Score) -> str:
    what = "" if score.success_rate is None else "success "
    sample = f"{score.episodes} episodes of {score.mean_steps:.1f} steps on average"
    return f"{what}{describe_result(score)} over {sample}{_diverged(score)}{_helped(score)}"


def describe_tasks(result: StageResult | Score) -> list[str]:
    """The worst first."""
    ranked = sorted(result.tasks.items(), key=lambda item: item[1].success_rate)
    lines = [f"{score.success_rate:7.1%} of {score.episodes:<5}{task}" for task, score in ranked]
    rest = [f"and {len(lines) - TASKS_SHOWN} more, which the JSON has"] * (len(lines) > TASKS_SHOWN)
    return lines[:TASKS_SHOWN] + rest


def _helped(score: Score) -> str:
    share = f"an operator took {score.operator_share:.0%} of the steps"
    return f". With help, {score.with_help:.1%}: {share}" if score.operator_share else ""


def headline(result: StageResult) -> str:
    kept = "" if result.handed_on else f" {NOT_KEPT}"
    figure = describe_result(result) + _diverged(result)
    return f"{result.name}: {figure}, after {result.seconds:.0f} s.{kept}"


def _diverged(result: StageResult | Score) -> str:
    return f" ({result.diverged} simulations diverged)" if result.diverged else ""


def table(summary: Summary) -> list[list[str]]:
    """The header, then a row per stage."""
    header = ["Stage", "Success (95% interval)", "Length", "Env steps", "Time", "Passes", "Latency"]
    return [header] + [
        [
            result.name + ("" if result.handed_on else "*"),
            describe_result(result),
            "" if result.mean_steps is None else f"{result.mean_steps:.0f}",
            f"{result.env_steps:,}",
            f"{result.seconds:.0f} s",
            str(result.network_passes),
            f"{result.latency_ms.median:.2f} ms",
        ]
        for result in summary.rows
    ]


def print_table(summary: Summary, folder: Path) -> None:
    header, *rows = table(summary)
    grid = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for index, title in enumerate(header):
        grid.add_column(title, justify="right" if index else "left")
    for row in rows:
        grid.add_row(*row)
    console = Console(markup=False, highlight=False, emoji=False)
    console.print(grid)
    if not all(result.handed_on for result in summary.rows):
        console.print(f"* {NOT_KEPT}")
    for line in describe_tasks(summary.rows[-1]):
        console.print(line, soft_wrap=True)
    console.print(f"Policy: {folder / 'policy'}\nReport: {folder / 'report.html'}", soft_wrap=True)
