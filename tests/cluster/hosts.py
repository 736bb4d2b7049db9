"""Two hosts with names and addresses of their own, joined by a virtual cable. They share the file system."""

import subprocess
import time
from pathlib import Path

ADDRESSES = {"alpha": "10.77.0.1", "beta": "10.77.0.2"}

# Takes the place of ssh: options, a host, and a command for its shell.
_REMOTE_SHELL = """\
#!/bin/bash
while [[ $1 == -* ]]; do shift; done
exec nsenter --net="$(dirname "$0")/$1.net" --uts="$(dirname "$0")/$1.uts" --ipc="$(dirname "$0")/$1.ipc" sh -c "${*:2}"
"""


def call(*words, **options):
    done = subprocess.run(list(map(str, words)), capture_output=True, text=True, timeout=90, **options)
    assert done.returncode == 0, (words, done.stdout, done.stderr)
    return done.stdout


class Hosts:
    def __init__(self, folder: Path):
        self._folder, self.remote_shell = folder, folder / "remote-shell"
        self.remote_shell.write_text(_REMOTE_SHELL)
        self.remote_shell.chmod(0o755)
        names = folder / "hosts"
        names.write_text("127.0.0.1 localhost\n" + "".join(f"{ip} {name}\n" for name, ip in ADDRESSES.items()))
        call("mount", "--bind", names, "/etc/hosts")
        for name in ADDRESSES:
            for file in self._files(name).values():
                file.touch()
            call("unshare", *self.on(name)[1:], "hostname", name)
        alpha, beta = (self._files(name)["net"] for name in ADDRESSES)
        call("ip", "link", "add", "eth0", "netns", alpha, "type", "veth", "peer", "name", "eth0", "netns", beta)
        for name, address in ADDRESSES.items():
            call(*self.on(name), "ip", "address", "add", f"{address}/24", "dev", "eth0")
            for device in ("lo", "eth0"):
                call(*self.on(name), "ip", "link", "set", device, "up")
        self._wait_for_cable()

    def on(self, name):
        """The words that run a command on that host."""
        return ["nsenter", *(f"--{kind}={file}" for kind, file in self._files(name).items())]

    def bytes_received_by_alpha(self):
        return int(call(*self.on("alpha"), "cat", "/proc/net/dev").partition("eth0:")[2].split()[0])

    def _wait_for_cable(self):
        """The kernel takes up to a second to mark a link as running, and MPICH passes over one that is not."""
        deadline = time.monotonic() + 30
        while not all("state UP" in call(*self.on(name), "ip", "link", "show", "eth0") for name in ADDRESSES):
            assert time.monotonic() < deadline, "the link between the hosts stays down"
            time.sleep(0.05)

    def _files(self, name):
        return {kind: self._folder / f"{name}.{kind}" for kind in ("net", "uts", "ipc")}
