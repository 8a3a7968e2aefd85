"""`python -m bench [SECTION...]` prints its results as Markdown."""

import asyncio
import importlib
import os
import platform
import sys
import time
from pathlib import Path

import click

from bench.rig import TINY, Rig, Scale
from tests.support.postgres import sql

SECTIONS = (
    *("goals", "throughput", "cold", "variants", "growth", "memory", "calls", "hooks"),
    *("untuned", "recordings", "million"),
)


@click.command()
@click.argument("sections", nargs=-1, type=click.Choice(SECTIONS))
@click.option(
    "--recordings",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="A folder of recorded traffic, for the section `recordings`.",
)
@click.option("--plot", type=click.Path(dir_okay=False), help="Where `goals` draws its plot.")
@click.option("--tiny", is_flag=True, help="Check that all of it runs. The times mean nothing.")
def main(sections, recordings, plot, tiny):
    """Run the given SECTIONS of the benchmark, or all of them."""
    if "recordings" in sections and not recordings:
        raise click.UsageError("the section `recordings` needs --recordings")
    sections = sections or [each for each in SECTIONS if each != "recordings" or recordings]
    print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}\n")
    for name in sections:
        started, load = time.monotonic(), os.getloadavg()[0]
        # Each has a new Postgres, which would otherwise still be tidying up after the last one.
        with Rig(TINY if tiny else Scale(), recordings, plot and Path(plot).absolute()) as rig:
            version = sql(rig.postgres.url(), "SHOW server_version")[0][0].split()[0]
            print(f"## {name}: Postgres {version}, load average {load:.2f} before\n")
            asyncio.run(_report(rig, name))
        print(f"{name} took {time.monotonic() - started:.0f} s", file=sys.stderr)


async def _report(rig, name):
    async for table in importlib.import_module(f"bench.sections.{name}").run(rig):
        print(table, flush=True)


main()
