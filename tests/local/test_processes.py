import os
import signal
import subprocess
import sys
import threading

import pytest

from ctxstream.local import StackError
from ctxstream.local.downloads import cached
from ctxstream.local.process import Command, Process, Service, log_is_abandoned, run, wait_until


class Script(Service):
    def __init__(self, script, log):
        super().__init__("The script", log)
        self.script = script

    def _prepare(self):
        return Command(["sh", "-c", self.script])

    def _answers(self):
        return "ready" in self.log.read_text()


def test_children_and_grandchildren_end_when_their_parent_is_killed(tmp_path):
    log = tmp_path / "log"
    program = (
        "import pathlib, sys, time; from ctxstream.local.process import *;"
        "child = Process('x', Command(['sh', '-c', 'sleep 60 & echo ready; sleep 60']), pathlib.Path(sys.argv[1]));"
        "time.sleep(60)"
    )
    with subprocess.Popen([sys.executable, "-c", program, log]) as parent:
        assert wait_until(lambda: log.exists() and "ready" in log.read_text(), 30)
        assert not log_is_abandoned(log)
        parent.kill()
    assert wait_until(lambda: log_is_abandoned(log), 10)


def test_a_child_outlives_the_thread_that_started_it(tmp_path):
    started = []
    thread = threading.Thread(target=lambda: started.append(Process("x", Command(["sleep", "60"]), tmp_path / "log")))
    thread.start()
    thread.join()
    assert not wait_until(lambda: started[0].child.poll() is not None, 0.2)
    started[0].kill()


def test_a_failed_start_shows_only_that_runs_output(tmp_path):
    (tmp_path / "log").write_text("yesterday\n")
    with pytest.raises(StackError, match=r"exited with status 3\. The end of .*log:\nno disk$"):
        Script("echo no disk; exit 3", tmp_path / "log").start()


def test_a_missing_program_is_named_and_leaves_nothing(tmp_path):
    with pytest.raises(StackError, match="no-such-program"):
        run("It", Command(["no-such-program"]), tmp_path / "log")
    assert log_is_abandoned(tmp_path / "log")


def test_stop_wakes_a_frozen_process_for_a_clean_end(tmp_path):
    script = Script("trap 'echo clean; exit' TERM; echo ready; sleep 60 & wait", tmp_path / "log").start()
    os.kill(script.pid, signal.SIGSTOP)
    script.stop()
    assert "clean" in script.log.read_text()


def test_stop_kills_a_process_that_will_not_end(tmp_path):
    script = Script("trap '' TERM; echo ready; sleep 60", tmp_path / "log").start()
    script.stop(timeout=0.1)
    assert not script.running


def test_a_download_happens_once_and_a_broken_one_never_counts(tmp_path, monkeypatch):
    monkeypatch.setenv("CTXSTREAM_CACHE_DIR", str(tmp_path / "a cache"))

    def fetch(script):
        return cached("Thing", "1", lambda target: Command(["sh", "-c", script], folder=target))

    with pytest.raises(StackError, match="offline"):
        fetch("touch half; echo offline; exit 1")
    threads = [threading.Thread(target=fetch, args=["sleep 0.1; touch file; echo >> ../runs"]) for _ in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    folder = fetch("exit 1")
    assert [path.name for path in folder.glob("[!.]*")] == ["file"]
    assert (folder.parent / "runs").read_text() == "\n"
