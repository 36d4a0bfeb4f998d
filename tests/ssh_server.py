"""OpenSSH's server on a free loopback port, with keys and a config of its own.

It lets in the account that runs the tests, with `sh` as its shell and a home in the test's folder. It reads
nothing of the real ~/.ssh.
"""

import contextlib
import os
import pwd
import shutil
import subprocess
from pathlib import Path

import psutil
import pytest

from tests.driver import free_port, needs, wait_until

USER = pwd.getpwuid(os.getuid()).pw_name
PASSWORD = "sesame-4-the-tests"
_CONFIG = """
ListenAddress 127.0.0.1:{port}
HostKey {folder}/host_key
AuthorizedKeysFile {folder}/key.pub
PidFile none
StrictModes no
UsePAM no
PermitRootLogin yes
PasswordAuthentication no
KbdInteractiveAuthentication no
PermitUserRC no
DisableForwarding yes
MaxStartups 100
LogLevel VERBOSE
SetEnv HOME={folder}/home TMPDIR={folder}/tmp
ForceCommand cd "$HOME" && exec /bin/sh -c "$SSH_ORIGINAL_COMMAND"
Subsystem sftp /usr/lib/openssh/sftp-server
"""
# The mount is the server's own, so the machine's accounts stay as they are.
_WITH_SHADOW = ["unshare", "--mount", "sh", "-c", 'mount --bind "$0" /etc/shadow && exec "$@"']


def make_key(path, kind="ed25519", passphrase=""):
    """Writes a private key, and gives the public one as `host_key` takes it."""
    subprocess.run(["ssh-keygen", "-q", "-t", kind, "-N", passphrase, "-C", "", "-f", path], check=True)
    return Path(f"{path}.pub").read_text().strip()


class SshServer:
    """A context manager. `user` signs in with `key_file`, and begins in `home`."""

    user, password = USER, PASSWORD

    def __init__(self, folder, config="", with_password=False):
        """The lines of `config` win over the usual ones. Only root can have a server take `password`."""
        self._program = needs(shutil.which("sshd", path=f"{os.defpath}:/usr/sbin"), "openssh-server")
        self._folder = folder = folder.resolve()
        self.home, self.key_file, self.log = folder / "home", folder / "key", folder / "log"
        self.tmp = folder / "tmp"  # its commands' TMPDIR
        self.home.mkdir(parents=True)
        self.tmp.mkdir()
        self.port = free_port()
        make_key(self.key_file)
        self.host_key = make_key(folder / "host_key")
        self._prefix = self._own_shadow() if with_password else []
        config += "\nPasswordAuthentication yes" * with_password
        (folder / "config").write_text(config + _CONFIG.format(port=self.port, folder=folder))
        self.process = None

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()

    def client_config(self):
        """A file for the `-F` of `ssh` or `sftp`, with which they leave ~/.ssh alone."""
        file, known = self._folder / "client_config", self._folder / "known_hosts"
        known.write_text(self.known_hosts_line())
        file.write_text(f"Port {self.port}\nIdentityFile {self.key_file}\nUserKnownHostsFile {known}\n")
        return file

    def connection(self, scheme="ssh", path="", port=None):
        """Its entry under `connections`. `port` is that of a relay."""
        url = f"{scheme}://{USER}@127.0.0.1:{port or self.port}{path}"
        return {"url": url, "key_file": str(self.key_file), "host_key": self.host_key}

    def known_hosts_line(self, port=None):
        return f"[127.0.0.1]:{port or self.port} {self.host_key}\n"

    def start(self):
        if os.getuid() == 0:
            os.makedirs("/run/sshd", 0o755, exist_ok=True)  # as Debian's service does; the path is built in
        self.log.write_text("")
        argv = [*self._prefix, self._program, "-D", "-f", self._folder / "config", "-E", self.log]
        self.process = subprocess.Popen(
            argv, env={"PATH": os.defpath}, stdin=subprocess.DEVNULL, cwd=self.home
        )
        try:
            wait_until(self._listens)
        except BaseException:
            self.kill()
            raise

    def processes(self):
        """The server's descendants, and whatever a command has left working in `home`."""
        found = set()
        with contextlib.suppress(psutil.Error):
            if self.process.poll() is None:
                found.update(psutil.Process(self.process.pid).children(recursive=True))
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error):
                if Path(process.cwd()).is_relative_to(self.home):
                    found.add(process)
        return [each for each in found if each.pid not in (self.process.pid, os.getpid())]

    def kill(self):
        """With its connections and their commands. `start` brings it back on the same port."""
        left = self.processes()
        self.process.kill()
        self.process.wait()
        for process in left + self.processes():
            with contextlib.suppress(psutil.Error):
                process.kill()

    def _own_shadow(self):
        hashed = subprocess.check_output(["openssl", "passwd", "-5", "-stdin"], input=PASSWORD, text=True)
        (self._folder / "shadow").write_text(f"{USER}:{hashed.strip()}:::::::\n")
        prefix = [*_WITH_SHADOW, self._folder / "shadow"]
        if not shutil.which("unshare") or subprocess.run([*prefix, "true"], capture_output=True).returncode:
            pytest.skip("this account may not give a process mounts of its own")
        return prefix

    def _listens(self):
        assert self.process.poll() is None, f"sshd has exited: {self.log.read_text()}"
        return "Server listening" in self.log.read_text()


@pytest.fixture
def sshd(tmp_path):
    with SshServer(tmp_path / "sshd") as server:
        yield server
