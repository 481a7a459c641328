"""Draws turns per second. Usage: chart OUT.svg, with {name: [rate, is_ours]} as JSON on standard input."""

import json
import sys

from matplotlib import rcParams
from matplotlib.figure import Figure

rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "ctxstream", "font.family": "sans-serif"})
bars = sorted(json.load(sys.stdin).items(), key=lambda item: item[1][0])
figure = Figure(figsize=(8, 0.9 + 0.36 * len(bars)), layout="constrained")
axes = figure.subplots()
colours = ["#1f6feb" if ours else "#9aa4b2" for _, (_, ours) in bars]
drawn = axes.barh([name for name, _ in bars], [rate for _, (rate, _) in bars], color=colours)
axes.bar_label(drawn, fmt="{:,.0f}", padding=4)
axes.set_title("Turns per second", loc="left")
axes.spines[["top", "right"]].set_visible(False)
axes.margins(x=0.1)
figure.savefig(sys.argv[1], metadata={"Date": None})
