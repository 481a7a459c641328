import os
import signal
import stat
import subprocess
import sys
from contextlib import contextmanager

import httpx
import psutil
import pytest

from ctxstream.local.process import wait_until

UP = [sys.executable, "-m", "ctxstream", "up", "--dir"]
MESSAGES = "/v1/conversations/kept/messages"


@contextmanager
def up(folder):
    """The running command, its env file's settings and what it printed."""
    with subprocess.Popen([*UP, folder], stdout=subprocess.PIPE, text=True) as command:
        try:
            printed = ""
            while "Ctrl-C" not in printed:
                line = command.stdout.readline()
                assert line, "`up` ended before it was ready"
                printed += line
            yield command, dict(line.split("=", 1) for line in (folder / "env").read_text().splitlines()), printed
        finally:
            command.kill()


def call(settings, method, path, **options):
    headers = {"Authorization": f"Bearer {settings['CTXSTREAM_API_KEY']}"}
    reply = httpx.request(method, settings["CTXSTREAM_URL"] + path, headers=headers, timeout=60, **options)
    return reply.raise_for_status().json()


def descendants(command):
    return psutil.Process(command.pid).children(recursive=True)


def has_ended(process):
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def is_ready(settings):
    try:
        return httpx.get(settings["CTXSTREAM_URL"] + "/readyz").is_success
    except httpx.TransportError:
        return False


def test_a_stack_through_its_life(tmp_path):
    tmp_path.chmod(0o700)
    folder = tmp_path / "my stäck"
    with up(folder) as (command, settings, printed):
        names = ["URL", "API_KEY", "ADMIN_KEY", "KAFKA", "DATABASE_URL"]
        assert list(settings) == [f"CTXSTREAM_{name}" for name in names]
        assert stat.S_IMODE((folder / "env").stat().st_mode) == 0o600
        assert stat.S_IMODE(tmp_path.stat().st_mode) == 0o700
        assert settings["CTXSTREAM_URL"] + "/console" in printed
        assert settings["CTXSTREAM_API_KEY"] not in printed
        call(settings, "POST", MESSAGES, json={"messages": [{"role": "user", "content": "Remember me"}]})

        second = subprocess.run([*UP, folder], capture_output=True, text=True)
        assert second.returncode == 1
        assert "already running" in second.stderr
        assert (folder / "env").exists()

        children = psutil.Process(command.pid).children()
        sockets = [socket for child in children for socket in child.net_connections("tcp")]
        assert {socket.laddr.ip for socket in sockets if socket.status == "LISTEN"} == {"127.0.0.1"}
        assert all(child.uids().effective != 0 for child in children if child.name() == "postgres")

        [worker] = [child for child in children if "worker" in child.cmdline()]
        worker.kill()
        assert wait_until(lambda: has_ended(worker) and is_ready(settings), 60)

        family = descendants(command)
        command.kill()
        assert wait_until(lambda: all(map(has_ended, family)), 15)

    with up(folder) as (command, restarted, _):
        assert restarted == settings
        assert [message["content"] for message in call(settings, "GET", MESSAGES)["messages"]] == ["Remember me"]
        family = descendants(command)
        command.send_signal(signal.SIGINT)
        assert command.wait(60) == 0
        assert all(map(has_ended, family))
        assert not (folder / "env").exists()


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_during_the_start_leaves_no_process(tmp_path, ending):
    with subprocess.Popen([*UP, tmp_path]) as command:
        wait_until(lambda: (tmp_path / "postgres" / "postmaster.pid").exists() or command.poll() is not None, 600)
        family = descendants(command)
        command.send_signal(ending)
        assert command.wait(60) == 0
    assert family
    assert wait_until(lambda: all(map(has_ended, family)), 5)


def test_a_bad_setting_is_named_before_anything_starts(tmp_path):
    environment = {**os.environ, "CTXSTREAM_PARTITIONS": "many"}
    result = subprocess.run([*UP, tmp_path / "stack"], env=environment, capture_output=True, text=True)
    assert result.returncode != 0
    assert "CTXSTREAM_PARTITIONS" in result.stderr
    assert not (tmp_path / "stack").exists()
