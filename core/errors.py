"""The one root error, and the stable codes that clients may branch on."""

from typing import Literal

ErrorCode = Literal[
    # The request
    "invalid_request",
    "invalid_json",
    "unsupported_combination",
    "unknown_column",
    "ambiguous_scale",
    # The data
    "invalid_data",
    "empty_data",
    "unreadable_file",
    "ambiguous_file",
    "too_few_rows",
    "too_few_distinct_rows",
    "no_features",
    # The run
    "fit_failed",
    "timeout",
    "worker_died",
    "internal_error",
    # Limits
    "too_large",
    "not_enough_memory",
    "queue_full",
    "store_full",
    "store_unavailable",
    "not_ready",
    # Access
    "not_found",
    "no_result",
    "idempotency_conflict",
    "unauthorized",
    "forbidden",
    "method_not_allowed",
    "unsupported_media_type",
]

WarningCode = Literal[
    "file_layout",
    "mixed_column",
    "scaled",
    "skewed",
    "dominant_column",
    "imputed",
    "rows_dropped",
    "unseen_category",
    "not_converged",
    "collapsed_component",
    "fewer_clusters",
    "approximation",
    "all_noise",
    "disconnected_graph",
    "k_at_edge",
    "no_structure",
    "candidate_failed",
    "alignment",
]


class CoveyError(Exception):
    """A fault that the caller can understand: `detail` names the cause and the cure."""

    def __init__(self, code: ErrorCode, detail: str, pointer: str | None = None) -> None:
        super().__init__(detail)
        self.code: ErrorCode = code
        self.detail = detail
        self.pointer = pointer  # JSON pointer to the field at fault, such as "/algorithm/k"
