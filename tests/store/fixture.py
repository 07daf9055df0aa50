"""A store and the replies that it gave. `python -m tests.store.fixture` writes this format's."""

import gzip
import json
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from store.database import FORMAT_VERSION
from tests.jobs import SMALL, TWO_MEANS
from tests.servers import WAIT, Server, expect

FOLDER = Path(__file__).parent
_KEPT = {"ttl_seconds": None}
_ALGORITHMS = [
    {"name": "kmeans", "k": {"min": 2, "max": 4}},
    {"name": "gmm", "k": 3},
    {"name": "hdbscan"},
    {"name": "agglomerative", "k": 3},
]


def restore(redis, keys):
    """Bytes are kept as Latin-1 text. Redis's own dumps would tie the fixture to its version."""
    for key, (kind, content) in keys.items():
        if kind == "hash":
            redis.hset(key, mapping={field: value.encode("latin-1") for field, value in content.items()})
        elif kind == "zset":
            redis.zadd(key, content)
        elif kind == "set":
            redis.sadd(key, *content)
        else:
            redis.set(key, content)


def _dump(redis):
    readers = {
        "hash": lambda key: {
            field.decode(): value.decode("latin-1") for field, value in redis.hgetall(key).items()
        },
        "zset": lambda key: {
            member.decode(): score for member, score in redis.zrange(key, 0, -1, withscores=True)
        },
        "set": lambda key: [member.decode() for member in redis.smembers(key)],
        "string": lambda key: redis.get(key).decode(),
    }
    kinds = {key.decode(): redis.type(key).decode() for key in redis.keys("covey:*")}
    return {key: [kind, readers[kind](key)] for key, kind in kinds.items()}


def _fill(api):
    """Returns the calls to repeat: a path, and a body if it is a POST."""
    rng = np.random.default_rng(0)
    points = (rng.normal(size=(45, 2)) + 8 * np.eye(3, 2)[np.arange(45) % 3]).round(2)
    rows = [
        {"id": f"{n:03}", "x": x, "y": y, "kind": "ab"[n % 3 == 0]}
        for n, (x, y) in enumerate(points.tolist())
    ]
    rows[4]["x"] = None
    table = api.upload(json.dumps(rows), "application/json", ttl_seconds="null")["id"]
    jobs = [(api.job(dataset=table, algorithm=each, id_column="id", **_KEPT), rows) for each in _ALGORITHMS]
    cut = expect(api.post(f"/v1/jobs/{jobs[-1][0]['id']}/cut", json={"k": 2}, headers=WAIT), 201)
    jobs += [(cut, rows)]
    for algorithm in (TWO_MEANS, {"name": "spectral", "k": 3}):
        spec = {"data": points, "algorithm": algorithm, "distance": "cosine", **_KEPT}
        jobs += [(api.job(**spec), points.tolist())]
    failed = api.job(data=[1, 1], algorithm=TWO_MEANS, **_KEPT)
    calls = [(f"/v1/datasets/{table}", None), (f"/v1/jobs/{failed['id']}", None)]
    for job, data in jobs:
        path = f"/v1/jobs/{job['id']}"
        calls += [(path, None), (f"{path}/rows?input=true", None), (f"{path}/predict", {"data": data[:6]})]
        calls += [(f"{path}/artifacts/{name}", None) for name in job["result"]["artifacts"]]
    return calls


def ask(api, path, body):
    return expect(api.request("POST" if body else "GET", path, json=body), 200)


if __name__ == "__main__":
    with TemporaryDirectory() as folder, Server(folder) as server:
        replies = [[path, body, ask(server.api, path, body)] for path, body in _fill(server.api)]
        server.part("worker").suspend()
        for runner in server.runners():
            runner.kill()
        queued = server.api.post_job({"Idempotency-Key": "kept"}, **SMALL, **_KEPT).json()["id"]
        fixture = {"keys": _dump(server.redis()), "replies": replies, "queued": queued}
        server.part("worker").resume()
    (FOLDER / f"format-{FORMAT_VERSION}.json.gz").write_bytes(gzip.compress(json.dumps(fixture).encode()))
