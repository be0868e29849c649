"""What `nodeops check` advises a user who may not write to `state_dir`."""

import os
from unittest.mock import patch

from nodeops.admin import check


def advice_for(folder):
    with (
        patch.object(os, "access", return_value=False),
        patch.object(check, "_user_name", return_value="ops"),
    ):
        (finding,) = check._state_dir(folder)
    return finding.fix


def test_a_state_dir_that_is_missing_is_to_be_made(tmp_path):
    folder = tmp_path / "state"
    assert advice_for(folder) == f"install -d -m 711 -o ops {folder}"


def test_the_files_in_a_state_dir_that_exists_are_to_get_the_new_owner_too(tmp_path):
    assert advice_for(tmp_path) == f"install -d -m 711 -o ops {tmp_path} && chown -R ops {tmp_path}"
