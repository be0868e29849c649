"""The private Redis's files, as a real Redis wrote them, and then damaged."""

import subprocess

import pytest
import redis
from click.testing import CliRunner

from nodeops.cli.root import root
from nodeops.service.preflight import is_served, prepare_private_redis
from nodeops.service.processes import redis_command
from nodeops.service.redis_files import damage_to_redis_files
from nodeops.settings import load_settings
from tests.waiting import wait_for

INCREMENTS, BASE = "appendonly.aof.1.incr.aof", "appendonly.aof.1.base.rdb"


@pytest.fixture
def settings(tmp_path):
    """With the files, and the socket, of a private Redis that was killed."""
    file = tmp_path / "nodeops.toml"
    file.write_text('cluster = "lab"\nstate_dir = "my state"\nscheduler.bin_dir = "."\n')
    settings = load_settings(file)
    settings.state_dir.mkdir()
    prepare_private_redis(settings)
    # By default, Redis puts a write off while the disk is busy with the last one, so the kill could lose it.
    command = [*redis_command(settings), "--appendfsync", "always"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as server:
        try:
            wait_for(lambda: is_served(settings.redis_socket))
            with redis.Redis.from_url(settings.redis_address) as client:
                for key in ("first", "second", "third"):
                    client.set(key, "value")
        finally:
            server.kill()
    return settings


def edit(settings, name, change):
    file = settings.state_dir / "redis" / "appendonlydir" / name
    file.write_bytes(change(file.read_bytes()))


def contents(settings):
    return {file: file.read_bytes() for file in (settings.state_dir / "redis").rglob("*") if file.is_file()}


def overwrite_the_second_command(data):
    return data.replace(b"*3\r\n$3\r\nSET\r\n$6", b"garbage garbage")


@pytest.mark.parametrize(
    ("name", "change", "cause"),
    [
        (INCREMENTS, overwrite_the_second_command, "Bad file format"),
        (INCREMENTS, lambda data: data + bytes(300), "Bad file format"),
        (INCREMENTS, lambda data: data.replace(b"SET", b"SXT"), "Unknown command"),
        (BASE, lambda data: data[:20], "RDB"),
        ("appendonly.aof.manifest", lambda _: b"junk\n", "manifest"),
    ],
)
def test_check_and_status_name_the_damage_and_change_nothing(settings, name, change, cause):
    edit(settings, name, change)
    before = contents(settings)
    for command in ("check", "status"):
        result = CliRunner().invoke(root, ["--config", str(settings.path), command])
        assert result.exit_code == 1
        assert all(words in result.output for words in ("are damaged", cause, "redis-check-aof --fix"))
    assert contents(settings) == before


def test_a_half_written_last_command_is_no_damage(settings):
    edit(settings, INCREMENTS, lambda data: data[:-5])
    before = contents(settings)
    assert damage_to_redis_files(settings.state_dir) is None
    assert contents(settings) == before


@pytest.mark.parametrize("way_out", [1, 2])
def test_each_way_out_works_as_it_is_printed_and_keeps_the_damaged_files(settings, way_out):
    edit(settings, INCREMENTS, overwrite_the_second_command)
    command = damage_to_redis_files(settings.state_dir).splitlines()[way_out].partition(": ")[2]
    subprocess.run(command, shell=True, input=b"y\n", capture_output=True, check=True)
    prepare_private_redis(settings)
    assert b"garbage" in (settings.state_dir / "redis.damaged" / "appendonlydir" / INCREMENTS).read_bytes()


def test_the_socket_of_a_killed_redis_means_that_the_service_is_not_running(settings):
    result = CliRunner().invoke(root, ["--config", str(settings.path), "status"])
    assert "the service is not running" in result.output
