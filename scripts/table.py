"""One table of several `evaluate` results. Files of the same name, one per seed, are averaged."""

import argparse
import json
from collections import defaultdict
from pathlib import Path

from studies import mean_table

from tmseg.metrics.comparison import Entry
from tmseg.report.precision_recall import precision_recall_figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scores", help="score names, separated by spaces")
    parser.add_argument("results", nargs="+", type=Path)
    parser.add_argument("--plot", nargs="+", help="FILE.png, then the results to draw in it")
    arguments = parser.parse_args()
    documents = [(path.stem, json.loads(path.read_text())) for path in arguments.results]
    runs = defaultdict(list)
    if baseline := documents[0][1]["one_region"]:
        runs["one region"].append(baseline)
    for name, document in documents:
        runs[name].append(document["scores"])
    print(mean_table(runs, arguments.scores.split()))
    if arguments.plot:
        path, *names = arguments.plot
        entries = [Entry(*each) for each in documents if each[0] in names]
        Path(path).write_bytes(precision_recall_figure(entries))
        print(f"\nPrecision and recall: {path}")


if __name__ == "__main__":
    main()
