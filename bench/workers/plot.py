"""Draws time against thread length, in the peers' environment."""

import json
import sys

import matplotlib.pyplot as plt
from matplotlib.ticker import LogLocator


def draw(path, lengths, lines):
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "replaystate"})
    figure, axes = plt.subplots(figsize=(7.5, 4.5), layout="constrained")
    for name, seconds in lines.items():
        style = "o-" if name.startswith("replaystate") else "s--"
        axes.loglog(lengths, [each * 1000 for each in seconds], style, label=name)
    axes.set(xlabel="Turns in the thread", ylabel="Median ms for a step")
    axes.set_xticks(lengths, map(str, lengths))
    axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.yaxis.set_major_formatter("{x:g}")
    axes.minorticks_off()
    axes.grid(alpha=0.3, axis="y")
    axes.legend()
    figure.savefig(path, metadata={"Date": None})


if __name__ == "__main__":
    for question in map(json.loads, sys.stdin):
        print(json.dumps(draw(**question)), flush=True)
