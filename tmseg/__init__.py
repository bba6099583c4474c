"""Image segmentation and its benchmarks on an ordinary CPU. Names load when first used."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

_MODULES = {
    "records": "VOID Batch Geometry Hierarchy Record Source",
    "errors": "DataError SettingError TmsegError",
    "parallel": "Workers",
    "settings": "LdaSettings MaskSettings MixtureSettings SpatialLdaSettings",
    "features.filterbank": "filterbank_descriptors",
    "features.descriptors": "TEXTURE_EMPHASIS texture_descriptors",
    "features.dinov2": "Network",
    "maps.masks": "apply_mask connection_mask frequency_mask",
    "maps.auto_mask": "choose_mask",
    "maps.vote": "vote",
    "maps.snapping": "snap_to_edges",
    "maps.thinning": "label_boundaries thin",
    "maps.suppression": "suppress",
    "maps.cuts": "contour_map cut",
    "topics.codebook": "Codebook fit_codebook",
    "topics.gibbs": "TopicFit TopicMap TopicModel",
    "topics.fitting": "fit_topics fit_variational",
    "mixtures.segmentation": "MixtureResult superpixel_gmm",
    "boundaries.maxent": "fit_log_linear",
    "boundaries.tagger": "Tagger",
    "boundaries.hierarchy": "build_hierarchy",
    "metrics.region": "region_scores",
    "metrics.classes": "match_classes",
    "metrics.boundary": "boundary_counts even_thresholds level_sets summarise_boundaries",
    "io.images": "read_image",
    "io.artifact": "open_artifact",
    "stages.contours": "load_tagger",
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names.split()}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'tmseg' has no attribute '{name}'")
    return getattr(import_module(f"tmseg.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
