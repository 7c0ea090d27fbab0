"""The README's chart."""

from matplotlib.figure import Figure

BARS = {
    "torch add_scalar": ("torch", "`add_scalar`"),
    "tensorboardX add_scalar": ("tensorboardX", "`add_scalar`"),
    "aiotb await scalar": ("aiotb", "`await logger.scalar`, asyncio"),
    "aiotb add_scalar": ("SummaryWriter", "`add_scalar`"),
    "aiotb series": ("aiotb", "`series`"),
}


def draw(seconds, path):
    figure = Figure(figsize=(7, 2), layout="constrained")
    axes = figure.subplots()
    costs = [seconds[case] * 1e6 for case in BARS.values()]
    colours = ["#e8710a" if label.startswith("aiotb") else "#9aa0a6" for label in BARS]
    axes.bar_label(axes.barh(list(BARS), costs, color=colours), fmt="%.3g µs", padding=4)
    axes.set_title("Time for one scalar, until it is on disk", loc="left", fontsize=11)
    axes.set(xticks=[], xlim=(0, 1.12 * max(costs)))
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    axes.invert_yaxis()
    figure.savefig(path, dpi=130, metadata={"Software": None})
