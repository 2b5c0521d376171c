"""Trace Owen's hybrid of Huber's loss and the berhu penalty on the diabetes data, and choose lam."""

from __future__ import annotations

import argparse
import pathlib
import time

import numpy as np

from . import Berhu, Huber, Problem, load_diabetes
from .summary import text_table


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m penalized", description=__doc__)
    parser.add_argument(
        "--output",
        type=pathlib.Path,
        default="diabetes_path.png",
        help="where to save the figure; its suffix sets the format (default: %(default)s)",
    )
    output = parser.parse_args(arguments).output
    from matplotlib.figure import Figure  # not pyplot, which would look for a display

    figure = Figure(figsize=(7.2, 4.6), layout="constrained")
    formats = figure.canvas.get_supported_filetypes()
    if output.suffix[1:].lower() not in formats:
        parser.error(f"--output must end in the suffix of an image format: {', '.join(formats)}")
    if not output.parent.is_dir():
        parser.error(f"the folder {output.parent} does not exist; create it or change --output")

    X, y = load_diabetes()
    problem = Problem(X, y, Huber(), Berhu(), standardize=True)
    problem.path(n_lams=3)  # loads or compiles the engine, which is not the time of interest
    start = time.perf_counter()
    path = problem.path()
    seconds = time.perf_counter() - start

    rows = [["lam", "non-zero", "ridge-like", "sigma", "tau", "gap"]]
    for fit in path[np.linspace(0, len(path) - 1, 10).round().astype(int)]:
        counts = np.count_nonzero(fit.coef), np.count_nonzero(fit.kinds == "ridge-like")
        rows.append(
            [f"{fit.lam:.4g}", *map(str, counts), f"{fit.sigma:.2f}", f"{fit.tau:.3f}", f"{fit.gap:.0e}"]
        )
    print(f"Huber loss and berhu penalty on the standardised diabetes data, {len(X)} x {X.shape[1]}\n")
    print(text_table(rows, ">" * 6))
    print(
        f"\n{len(path)} lams in {1000 * seconds:.1f} ms on the {path.engine} engine; "
        f"worst gap {path.gaps.max():.1e}"
    )

    choice = problem.select("cv")
    print(f"\nFive-fold cross-validation picks lam = {choice.lam:.4g}\n\n{choice.fit.summary()}\n")

    ax = path.plot(figure.add_subplot())
    ax.axvline(choice.lam, color="grey", linestyle=":", linewidth=1)
    ax.set_title("Huber + berhu on diabetes; the dotted line is the cross-validated lam", loc="left", size=10)
    try:
        figure.savefig(output, dpi=150)
    except OSError as error:
        parser.error(f"cannot write {output} ({error.strerror}); change --output")
    print(f"Saved the trace figure to {output}")


if __name__ == "__main__":
    main()
