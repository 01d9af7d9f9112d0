"""Comparing two ways of cutting the same messages into threads, as Kummerfeld et al. (ACL 2019) do."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components, min_weight_full_bipartite_matching

_CELLS_PER_MATCHING = 2000


def connect(left: np.ndarray, right: np.ndarray, size: int) -> np.ndarray:
    """Component labels, shape `(size,)`, of the graph whose edges join `left[i]` and `right[i]`."""
    graph = sparse.coo_array((np.ones(len(left), dtype=bool), (left, right)), shape=(size, size))
    return connected_components(graph, directed=False)[1]


def f1_score(matched: int, predicted: int, true: int) -> float:
    """F1, 0 to 100, from how many items were `matched`, `predicted` and `true`. It is 0 when there are none."""
    return 200 * matched / (predicted + true) if predicted + true else 0.0


def thread_metrics(predicted: np.ndarray, true: np.ndarray) -> dict[str, float]:
    """`vi`, `one_to_one` and `exact_f1`, from 0 to 100. Each array has any label for each message's thread."""
    total = len(true)
    _, true_threads, true_sizes = np.unique(true, return_inverse=True, return_counts=True)
    _, predicted_threads, predicted_sizes = np.unique(predicted, return_inverse=True, return_counts=True)
    # The filled cells of the contingency table, with a row for each true thread and a column for each predicted one.
    width = len(predicted_sizes)
    cells, shared = np.unique(true_threads * width + predicted_threads, return_counts=True)
    rows, columns = np.divmod(cells, width)

    of_true, of_predicted = shared / true_sizes[rows], shared / predicted_sizes[columns]
    variation = -(shared * np.log2(of_true * of_predicted)).sum() / total
    is_exact = (of_true == 1) & (of_predicted == 1) & (shared > 1)
    return {
        "vi": float(100 * (1 - variation / np.log2(total))) if total > 1 else 100.0,
        "one_to_one": 100 * _best_overlap(rows, columns, shared) / total,
        "exact_f1": f1_score(int(is_exact.sum()), int((predicted_sizes > 1).sum()), int((true_sizes > 1).sum())),
    }


def _best_overlap(rows: np.ndarray, columns: np.ndarray, shared: np.ndarray) -> int:
    """The most messages that a one-to-one pairing of threads can cover."""
    # The solver's time grows with the square of its input, so it gets a few independent groups of threads at a time.
    num_rows, num_columns = rows.max() + 1, columns.max() + 1
    group_of_cell = connect(rows, num_rows + columns, num_rows + num_columns)[rows]
    batch_of_group = np.cumsum(np.bincount(group_of_cell)) // _CELLS_PER_MATCHING
    batch_of_cell = batch_of_group[group_of_cell]
    order = np.argsort(batch_of_cell, kind="stable")
    batch_starts = np.flatnonzero(np.diff(batch_of_cell[order])) + 1
    return sum(_match(rows[cells], columns[cells], shared[cells]) for cells in np.split(order, batch_starts))


def _match(rows: np.ndarray, columns: np.ndarray, shared: np.ndarray) -> int:
    rows, columns = _renumbered(rows), _renumbered(columns)
    num_rows = int(rows.max()) + 1
    # Every row must be matched and a weight of 0 means no edge: each row gets a spare column, and all weights gain 1.
    table = sparse.csr_array((shared + 1.0, (rows, columns)))
    weights = sparse.hstack([table, sparse.eye_array(num_rows)], format="csr")
    pairs = min_weight_full_bipartite_matching(weights, maximize=True)
    return int(weights[pairs].sum()) - num_rows


def _renumbered(labels: np.ndarray) -> np.ndarray:
    return np.unique(labels, return_inverse=True)[1].astype(np.int32)
