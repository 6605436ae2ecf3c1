"""Tell a peak in the response from outliers, both of which the MAD ignores."""

import numpy as np
from scipy.spatial.distance import cdist

from robustreg.numerics.arrays import Array

_FAR = 3.0  # MADs from the median
_NEIGHBOURS = 4
_MOST_ROWS, _MOST_JUDGED = 5000, 200


def peak_scale(X: Array, y: Array) -> float:
    """A third of the height of any peaks in y, which has median 0 and MAD 1; 1 if there are none.

    A curve that is flat under most rows has the MAD of its noise. The rows on a peak differ from
    scattered outliers in that their neighbours are far out too, and from a block of outliers in
    that flanks lead up to them.
    """
    if np.abs(y).max() <= _FAR**2:
        return 1.0
    stride = -(-len(y) // _MOST_ROWS)
    X, y = X[::stride], y[::stride]
    far = np.flatnonzero(np.abs(y) > _FAR)
    if len(far) <= _NEIGHBOURS:
        return 1.0
    chance = max(np.mean(y > _FAR), np.mean(y < -_FAR)) ** _NEIGHBOURS
    far = far[:: -(-len(far) // _MOST_JUDGED)]
    distances = cdist(X[far], X, "sqeuclidean")
    radius = np.partition(distances, _NEIGHBOURS, axis=1)[:, _NEIGHBOURS, None] * (1 + 1e-9)
    heights = np.where(distances <= radius, np.sign(y[far])[:, None] * y, np.inf).min(axis=1)
    heights = heights[heights > _FAR]
    if len(heights) < 4 + 3 * chance * len(far):
        return 1.0
    third = float(np.quantile(heights, 0.9)) / 3
    return third if np.count_nonzero((heights > third / 10) & (heights < third)) >= 2 else 1.0
