import os
import shutil
import socket

import pytest

from nodeops.errors import NodeopsError
from nodeops.service import preflight
from nodeops.settings import settings_from


def settings_in(state_dir):
    state_dir.mkdir(exist_ok=True)
    return settings_from({"cluster": "lab", "state_dir": str(state_dir)})


def test_a_state_dir_serves_one_service_at_a_time(tmp_path):
    for _ in range(2):
        with (
            preflight.sole_use_of(tmp_path),
            pytest.raises(NodeopsError, match=f"already running.* process {os.getpid()}$"),
            preflight.sole_use_of(tmp_path),
        ):
            pass


def test_a_socket_that_must_live_in_tmp_gets_a_private_folder_and_never_a_planted_link(tmp_path):
    settings = settings_in(tmp_path / ("deep" * 30))
    folder = settings.redis_socket.parent
    folder.symlink_to(tmp_path)
    try:
        with pytest.raises(NodeopsError, match="not a folder of this user's"):
            preflight.prepare_private_redis(settings)
    finally:
        folder.unlink()
    preflight.prepare_private_redis(settings)
    mode = folder.stat().st_mode & 0o777
    shutil.rmtree(folder)
    assert mode == 0o700


def test_a_redis_left_running_is_an_obstacle_but_its_stale_socket_is_not(tmp_path, monkeypatch):
    monkeypatch.setattr(preflight, "_REDIS_EXIT_SECONDS", 0)
    settings = settings_in(tmp_path)
    preflight.prepare_private_redis(settings)
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(str(settings.redis_socket))
        server.listen()
        with pytest.raises(NodeopsError, match="still listens"):
            preflight.prepare_private_redis(settings)
    preflight.prepare_private_redis(settings)
    if not settings.redis_socket.is_relative_to(tmp_path):
        shutil.rmtree(settings.redis_socket.parent)
