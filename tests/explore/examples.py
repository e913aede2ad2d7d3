"""Data that the tests of exploring, plots and reports share."""

import numpy as np
import pandas as pd


def moss_example(seed):
    """The example of the MOSS package, from its description: two groups of 20 in a background of 460."""
    rng = np.random.default_rng(seed)
    first, second, noise = rng.normal(0, 0.5, (3, 500, 1000))
    first[:20, :150] += 1
    second[70:90, 70:200] += 1
    truth = np.zeros(500, int)
    truth[:20], truth[70:90] = 1, 2
    return {"first": first, "second": second, "third": 3 * first - 5 * second + noise}, truth


def grouped(n=90, classes=("Basal", "Her2", "LumA"), blocks=("rna", "protein"), p=30, seed=0, stem="f"):
    """Blocks in which a third of the features differ between the classes, and the classes by sample ID."""
    rng = np.random.default_rng(seed)
    ids, codes = [f"s{i}" for i in range(n)], np.arange(n) % len(classes)
    data = {}
    for number, name in enumerate(blocks):
        means = 2 * rng.standard_normal((len(classes), p)) * (np.arange(p) < p / 3)
        values = 10 + means[codes] + rng.standard_normal((n, p))
        data[name] = pd.DataFrame(values, ids, [f"{stem}{number}_{j}" for j in range(p)])
    return data, pd.Series(np.array(classes, object)[codes], ids, name="subtype")


def blobs(sizes, d=2, seed=0, gap=12):
    """Unit Gaussian clouds in a zigzag, at least `gap` apart, and the cloud of each point."""
    truth = np.repeat(np.arange(len(sizes)), sizes)
    points = np.random.default_rng(seed).standard_normal((len(truth), d))
    points[:, 0] += gap * truth * (0.5 if d > 1 else 1)
    points[:, 1:2] += gap * (truth[:, None] % 2) * 0.87
    return points, truth
