"""Format 2: the search, with its winner inside it."""

from ..tuning.classifier import HelstromClassifierCV
from .archive import Entry, Fields
from .estimator import Layout, export_estimator, import_estimator

_ATTRIBUTES = {
    "cv_results": "cv_results_",
    "best_index": "best_index_",
    "best_params": "best_params_",
    "best_score": "best_score_",
    "cv_method": "cv_method_",
    "n_search_rows": "n_search_rows_",
}


def _export(search: HelstromClassifierCV) -> Entry:
    return {"best_estimator": export_estimator(search.best_estimator_)}


def _import(search: HelstromClassifierCV, entry: Fields, device: object) -> None:
    search.best_estimator_ = import_estimator(entry["best_estimator"], device)


def _device_name(entry: Entry) -> str | None:
    return entry["best_estimator"]["device"]


LAYOUTS = {
    "HelstromClassifierCV": Layout(
        HelstromClassifierCV, _ATTRIBUTES, _export, _import, _device_name
    )
}
