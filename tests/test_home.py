"""The home folder, on other systems and other disks."""

import os
from types import SimpleNamespace

import psutil
import pytest

from antline import home
from antline.cli import file_checks


@pytest.mark.parametrize("action", ["replace", "unlink"])
def test_a_file_that_a_reader_has_open_is_changed_once_it_is_closed(tmp_path, monkeypatch, action):
    path = tmp_path / "door.json"
    path.write_bytes(b"old")
    change = getattr(os, action)

    with open(path, "rb") as reader:

        def as_on_windows(*paths):
            if os.name != "nt" and not reader.closed:
                reader.close()
                raise PermissionError(13, "Access is denied")
            try:
                change(*paths)
            finally:
                reader.close()

        monkeypatch.setattr(os, action, as_on_windows)
        if action == "replace":
            home.write_atomically(path, b"new")
        else:
            home.remove_file(path)
    left = [each.read_bytes() for each in tmp_path.iterdir()]
    assert left == ([b"new"] if action == "replace" else [])


@pytest.mark.parametrize(
    ("mounts", "remote"),
    [
        ([("/", "ext4", "rw"), ("{home}", "nfs4", "rw")], True),
        ([("/", "ext4", "rw"), ("{home}", "autofs", "rw"), ("{home}", "fuse.sshfs", "rw")], True),
        ([("{home}", "NTFS", "rw,remote")], True),
        ([("/", "nfs", "rw"), ("{home}", "ext4", "rw")], False),
        ([("/", "ext4", "rw"), ("{home}-other", "cifs", "rw")], False),
    ],
)
def test_doctor_notices_a_home_on_a_network_file_system(tmp_path, monkeypatch, mounts, remote):
    folder = tmp_path.resolve()
    table = [
        SimpleNamespace(mountpoint=place.format(home=folder), fstype=kind, opts=options)
        for place, kind, options in mounts
    ]
    monkeypatch.setattr(psutil, "disk_partitions", lambda all: table)
    found = [each.code for each in file_checks.file_system(home.Home(folder / "antline"))]
    assert found == (["network-home"] if remote else [])
