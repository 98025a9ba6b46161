"""Small symmetric linear systems, solved entry by entry so that each entry may be a batch."""

from symmle.numerics.batch_operations import Matrix, Value, Vector, maximum, minimum

LDLFactors = tuple[list[list[Value]], list[Value]]
"""The rows of L below its unit diagonal, and the diagonal of D."""

MIN_DIAGONAL = 1e-150
"""Added to the size of a diagonal entry, so that a zero can be divided by without overflow."""


def factorize_ldl(matrix: Matrix, pivot_tolerance: float) -> tuple[LDLFactors, Value]:
    """Return the factors of `matrix` = LDLᵀ, and the least ratio of a pivot to its diagonal entry.

    Only the lower triangle is read. The ratio is positive if the matrix is positive definite, and
    small if it is nearly singular. Each pivot is replaced by its absolute value, and by at least
    `pivot_tolerance` times its diagonal entry, so the factors always give a descent direction.
    """
    lower: list[list[Value]] = []
    pivots: list[Value] = []
    min_pivot_ratio: Value = 1.0
    for i, entries in enumerate(matrix):
        row: list[Value] = []
        row_times_pivots: list[Value] = []
        pivot = entries[i]
        diagonal = abs(pivot) + MIN_DIAGONAL
        for j in range(i):
            entry = entries[j]
            for k in range(j):
                entry = entry - row_times_pivots[k] * lower[j][k]
            row_times_pivots.append(entry)
            row.append(entry / pivots[j])
            pivot = pivot - entry * row[j]
        min_pivot_ratio = minimum(pivot / diagonal, min_pivot_ratio)
        lower.append(row)
        pivots.append(maximum(abs(pivot), pivot_tolerance * diagonal))
    return (lower, pivots), min_pivot_ratio


def solve_ldl(factors: LDLFactors, right_side: Vector) -> tuple[list[Value], Value]:
    """Return the solution x of LDLᵀ x = `right_side`, and its inner product with `right_side`."""
    lower, pivots = factors
    forward: list[Value] = []
    solution: list[Value] = []
    inner_product: Value = 0.0
    for i, entry in enumerate(right_side):
        for j in range(i):
            entry = entry - lower[i][j] * forward[j]
        forward.append(entry)
        solution.append(entry / pivots[i])
        inner_product = inner_product + entry * solution[i]
    for i in range(len(right_side) - 1, 0, -1):
        for j in range(i):
            solution[j] = solution[j] - lower[i][j] * solution[i]
    return solution, inner_product


def invert_ldl(factors: LDLFactors) -> list[list[Value]]:
    """Return both triangles of the inverse of LDLᵀ."""
    lower, pivots = factors
    size = len(pivots)
    inverse: list[list[Value]] = [[0.0] * size for _ in pivots]
    for i in range(size - 1, -1, -1):
        for j in range(size - 1, i - 1, -1):
            entry = 1 / pivots[i] if i == j else 0.0
            for k in range(i + 1, size):
                entry = entry - lower[k][i] * inverse[k][j]
            inverse[i][j] = inverse[j][i] = entry
    return inverse


def compute_congruence(outer: Matrix, inner: Matrix) -> list[list[Value]]:
    """Return outer · inner · outerᵀ, where `inner` is symmetric and has both triangles."""
    product = [[compute_inner_product(row, column) for column in inner] for row in outer]
    return [[compute_inner_product(left, right) for right in outer] for left in product]


def compute_inner_product(a: Vector, b: Vector) -> Value:
    return sum(x * y for x, y in zip(a, b, strict=True))
