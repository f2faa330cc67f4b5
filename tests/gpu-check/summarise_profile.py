"""Prints each launch's time, occupancy and main stall, from Nsight Compute's raw page as CSV on standard input."""

import csv
import re
import sys

STALL_COLUMN = re.compile(r"smsp__average_warps?_issue_stalled_(\w+)_per_issue_active\.ratio")
COLUMNS = {
    "us": ("gpu__time_duration.sum", 1e-3),
    "registers": ("launch__registers_per_thread", 1.0),
    "occupancy %": ("sm__warps_active.avg.pct_of_peak_sustained_active", 1.0),
    "issue %": ("smsp__issue_active.avg.pct_of_peak_sustained_active", 1.0),
    "DRAM %": ("gpu__dram_throughput.avg.pct_of_peak_sustained_elapsed", 1.0),
}


def parse_number(text: str | None) -> float:
    return float(text.replace(",", "")) if text and text[0].isdigit() else float("nan")


def find_main_stall(launch: dict[str, str]) -> str:
    matches = ((STALL_COLUMN.fullmatch(column), value) for column, value in launch.items())
    stalls = {match[1]: parse_number(value) for match, value in matches if match and match[1] != "selected"}
    return max(stalls, key=stalls.__getitem__, default="not reported")


def main() -> None:
    # The row after the column names has the units.
    launches = list(csv.DictReader(sys.stdin))[1:]
    if not launches:
        sys.exit("the profile has no launches")
    print("kernel", "grid", *COLUMNS, "main stall", sep=" | ")
    for launch in launches:
        figures = (f"{parse_number(launch.get(column)) * scale:.0f}" for column, scale in COLUMNS.values())
        print(
            launch["Kernel Name"],
            launch["Grid Size"],
            *figures,
            find_main_stall(launch),
            sep=" | ",
        )


if __name__ == "__main__":
    main()
