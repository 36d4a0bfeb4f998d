"""The least that a typer and rich program does: print one table."""

import typer
from rich.console import Console
from rich.table import Table


def main():
    table = Table("Run", "Chain", "Status")
    table.add_row("1", "SALES", "success")
    Console().print(table)


typer.run(main)
