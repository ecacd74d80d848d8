"""Uses tare-cache through redis-py and pymemcache. Arguments: their two ports."""
import sys

import redis
from pymemcache.client.base import Client

r = redis.Redis("127.0.0.1", int(sys.argv[1]), client_name="python")
assert r.set("k", "v", ex=1000, nx=True) and r.get("k") == b"v" and 900 < r.ttl("k") <= 1000
assert r.pipeline().incr("n").incrbyfloat("n", 0.5).execute() == [1, 1.5]
assert r.info()["db0"]["keys"] == 2 and r.config_get("maxmemory") == {"maxmemory": str(256 << 20)}

# redis-py writes all of a pipeline before it reads any reply.
pipe = r.pipeline(transaction=False)
for i in range(30_000):
    pipe.set(f"many:{i}", b"x" * 500).get(f"many:{i}")
assert pipe.execute() == [True, b"x" * 500] * 30_000
assert len(set(r.scan_iter("many:*", count=500))) == 30_000

m = Client(("127.0.0.1", int(sys.argv[2])))
m.set_many({"a": "1", "b": "2"}, expire=1000)
assert m.get_many(["a", "b", "c", "k"]) == {"a": b"1", "b": b"2", "k": b"v"}
_, token = m.gets("a")
assert m.cas("a", "5", token) and not m.cas("a", "6", token) and m.incr("a", 1) == 6
assert m.touch("b", -1, noreply=False) and m.get("b") is None
assert m.stats()[b"cas_badval"] == 1
print("passed")
