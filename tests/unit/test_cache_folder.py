"""A cache that cannot be used costs only time."""

import numpy as np
import pytest

from tmseg.features.backbones.cache import cached_embedding


@pytest.mark.parametrize("place", ["~no-such-user/tmseg", "a-file/tmseg"])
def test_a_folder_that_cannot_be_found_is_done_without(tmp_path, monkeypatch, place):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TMSEG_CACHE", place)
    (tmp_path / "a-file").touch()
    assert cached_embedding("any", [], lambda: np.arange(3)).tolist() == [0, 1, 2]
    assert [path.name for path in tmp_path.iterdir()] == ["a-file"]
