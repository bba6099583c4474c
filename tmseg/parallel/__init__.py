"""One ordered map over threads, processes or a Dask cluster."""

from tmseg.parallel.cores import available_cores, side_by_side, spare_cores
from tmseg.parallel.workers import Workers

__all__ = ["Workers", "available_cores", "side_by_side", "spare_cores"]
