import socket
import stat
from contextlib import ExitStack

import pytest

from ctxstream.local import StackError
from ctxstream.local.folder import Folder


@pytest.fixture
def cleanup():
    with ExitStack() as stack:
        yield stack


def test_ports_and_secrets_are_remembered_privately(tmp_path, cleanup):
    first = Folder(tmp_path, 1, cleanup)
    remembered = first.port("a"), first.secret("a")
    cleanup.close()
    second = Folder(tmp_path, 1, cleanup)
    assert (second.port("a"), second.secret("a")) == remembered
    assert stat.S_IMODE((tmp_path / "stack.json").stat().st_mode) == 0o600


def test_a_remembered_port_that_is_taken_is_replaced(tmp_path, cleanup):
    port = Folder(tmp_path, 1, cleanup).port("a")
    cleanup.close()
    with socket.create_server(("127.0.0.1", port)):
        assert Folder(tmp_path, 1, cleanup).port("a") != port


def test_two_stacks_never_share_a_port_even_before_it_is_listened_on(tmp_path, cleanup):
    port = Folder(tmp_path / "one", 1, cleanup).port("a")
    with pytest.raises(StackError, match=f"Port {port} is in use"):
        Folder(tmp_path / "two", 1, cleanup).port("a", required=port)


def test_a_folder_with_someone_elses_env_file_is_refused(tmp_path, cleanup):
    (tmp_path / "env").write_text("mine")
    with pytest.raises(StackError, match="has its own `env`"):
        Folder(tmp_path, 1, cleanup)
    assert (tmp_path / "env").read_text() == "mine"


def test_a_file_is_no_folder(tmp_path, cleanup):
    (tmp_path / "file").touch()
    with pytest.raises(StackError, match="cannot hold a stack"):
        Folder(tmp_path / "file", 1, cleanup)


def test_a_cluster_keeps_its_size(tmp_path, cleanup):
    Folder(tmp_path, 3, cleanup)
    cleanup.close()
    with pytest.raises(StackError, match="3 broker"):
        Folder(tmp_path, 1, cleanup)
