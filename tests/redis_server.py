"""A real Redis on a free loopback port."""

import contextlib
import shutil
import subprocess

import pytest
import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from tests.driver import free_port, needs, wait_until


class RedisServer:
    """A context manager. It writes a snapshot only when told to."""

    def __init__(self, folder):
        self._program = needs(shutil.which("redis-server"), "redis-server")
        self._folder = folder
        folder.mkdir(parents=True, exist_ok=True)
        self.port = free_port()
        self.url = f"redis://127.0.0.1:{self.port}/0"
        self.client = redis.Redis.from_url(self.url, retry=Retry(NoBackoff(), 0))
        self.process = None

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()
        self.client.close()

    def start(self):
        """With the data of the last `snapshot`, if there is one."""
        options = ["--bind", "127.0.0.1", "--port", str(self.port), "--save", "", "--dir", str(self._folder)]
        self.process = subprocess.Popen([self._program, *options], stdout=subprocess.DEVNULL)
        try:
            wait_until(self._answers)
        except BaseException:
            self.kill()
            raise

    def kill(self):
        self.process.kill()
        self.process.wait()

    def snapshot(self):
        self.client.save()

    def restart(self, data="kept"):
        """After a KILL. Its data is `kept`, `lost`, or that of the last `snapshot`."""
        if data == "kept":
            self.snapshot()
        self.kill()
        if data == "lost":
            (self._folder / "dump.rdb").unlink(missing_ok=True)
        self.start()

    def _answers(self):
        assert self.process.poll() is None, "redis-server has exited"
        with contextlib.suppress(redis.ConnectionError):
            return self.client.ping()


@pytest.fixture
def broker(tmp_path):
    with RedisServer(tmp_path / "redis") as server:
        yield server
