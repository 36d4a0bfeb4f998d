"""What a restore has kept from running again."""

from pcli.model.text import first_few
from pcli.runs.restore import Restored


def held_back(restored: Restored) -> list[str]:
    lines = []
    if restored.stopped_runs:
        numbers = first_few([str(number) for number in restored.stopped_runs])
        lines.append(
            f"! These runs may have gone on after the backup, so they now count as crashed: {numbers}. "
            "Continue each with `pc repair`, or dismiss it with `pc ack`."
        )
    if restored.skipped_runs:
        lines.append("! The slots since the backup will not run by themselves. `pc status` lists them.")
    if restored.emptied_collectors:
        chains = first_few(restored.emptied_collectors)
        lines.append(f"! The events that were collected for {chains} no longer count. Raise them again.")
    return lines
