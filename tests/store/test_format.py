"""A store that an earlier version wrote opens whole."""

import gzip
import json

import pytest

from store.database import FORMAT_VERSION
from tests.jobs import SMALL
from tests.servers import WAIT, Server
from tests.store.fixture import FOLDER, ask, restore


def assert_says_all_of(reply, earlier):
    """A later version may add fields."""
    if isinstance(earlier, dict):
        for name, value in earlier.items():
            assert_says_all_of(reply[name], value)
    elif isinstance(earlier, list):
        for item, value in zip(reply, earlier, strict=True):
            assert_says_all_of(item, value)
    else:
        assert reply == pytest.approx(earlier)


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_a_store_of_each_format_opens(start_server, tmp_path, version):
    fixture = json.loads(gzip.decompress((FOLDER / f"format-{version}.json.gz").read_bytes()))
    server = start_server()
    restore(server.redis(), fixture["keys"])
    for path, body, earlier in fixture["replies"]:
        assert_says_all_of(ask(server.api, path, body), earlier)
    job = server.api.post_job(WAIT | {"Idempotency-Key": "kept"}, **SMALL, ttl_seconds=None).json()
    assert (job["id"], job["result"]["sizes"]) == (fixture["queued"], [3, 2])

    server.redis().set("covey:format", FORMAT_VERSION + 1)
    older = Server(tmp_path / "older", "worker", redis_url=server.redis_url).launch()
    assert older.process.wait(60) == 1
    assert "Upgrade" in older.log
