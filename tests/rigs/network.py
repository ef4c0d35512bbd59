"""Machines in network namespaces of their own, on one switch that reaches nothing else."""

import ctypes
import subprocess
import sys
import uuid
from contextlib import ExitStack, contextmanager

import pytest

from tests.rigs.site import Site
from tests.rigs.waiting import missing, program

NO_CONNECTIONS = """table inet firewall { chain input { type filter hook input priority 0;
    iifname "wire" tcp flags & (syn | ack) == syn reject with tcp reset; }; }"""


class Network(ExitStack):
    def __init__(self, folder):
        super().__init__()
        if sys.platform != "linux":
            pytest.skip("network namespaces are Linux's")
        self._folder = folder.resolve()
        self._machines = 0
        self.switch = self._namespace()
        ip(self.switch, "link add switch up type bridge")

    def machine(self, name):
        self._machines += 1
        machine = Machine(self, self._namespace(), self._machines, self._folder / name)
        self.callback(machine.close)
        return machine

    def _namespace(self):
        name = f"antline-{uuid.uuid4().hex[:8]}"
        if subprocess.run([program("ip"), "netns", "add", name], capture_output=True).returncode:
            missing("the right to make network namespaces")
        self.callback(subprocess.run, [program("ip"), "netns", "delete", name])
        return name


def _inside(method):
    def run(machine, *arguments, **options):
        with machine.inside():
            return method(machine, *arguments, **options)

    return run


class Machine(Site):
    """A site whose node and commands run in its namespace. Start anything else `inside()`."""

    def __init__(self, network, namespace, number, folder):
        self.address = f"192.0.2.{number}"
        self._namespace, self._switch, self._plug = namespace, network.switch, f"plug{number}"
        ip(self._switch, f"link add {self._plug} up type veth peer name wire netns {namespace}")
        ip(namespace, f"address add {self.address}/24 dev wire", "link set wire up")
        ip(namespace, "link set lo up")
        self.plug_in()
        super().__init__(folder)

    @contextmanager
    def inside(self):
        """Move this thread there. Threads and processes that it starts stay there."""
        with (
            open("/proc/thread-self/ns/net") as back,
            open(f"/run/netns/{self._namespace}") as ours,
        ):
            _enter(ours)
            try:
                yield self
            finally:
                _enter(back)

    def cut_off(self):
        """Its link stays up, and nothing gets through."""
        ip(self._switch, f"link set {self._plug} nomaster")

    def plug_in(self):
        ip(self._switch, f"link set {self._plug} master switch")

    @_inside
    def accept_no_connections(self):
        subprocess.run([program("nft"), "-f", "-"], input=NO_CONNECTIONS, text=True, check=True)
        return self

    start, stop, close = _inside(Site.start), _inside(Site.stop), _inside(Site.close)
    cli, call = _inside(Site.cli), _inside(Site.call)


def ip(namespace, *commands):
    for command in commands:
        subprocess.run([program("ip"), "-n", namespace, *command.split()], check=True)


def _enter(namespace):
    if ctypes.CDLL(None, use_errno=True).setns(namespace.fileno(), 0):
        raise OSError(ctypes.get_errno(), "setns")
