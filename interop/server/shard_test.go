package server_test

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/bradfitz/gomemcache/memcache"
	"github.com/redis/go-redis/v9"
)

// A cluster is three nodes, and a way to use them as one.
type cluster struct {
	nodes [3]*node
	set   func(key string) error
	hit   func(key string) bool
}

func newCluster(t *testing.T) *cluster {
	t.Helper()
	return &cluster{nodes: [...]*node{startTare(t), startTare(t), startTare(t)}}
}

// loseOneNode kills a node under load, and checks that only its keys miss.
func (c *cluster) loseOneNode(t *testing.T) {
	t.Helper()
	var keys []string
	for i := range 300 {
		keys = append(keys, fmt.Sprint("key:", i))
		must(t, c.set(keys[i]))
	}
	doomed, direct := map[string]bool{}, dial(t, c.nodes[0].redis)
	for _, key := range keys {
		if direct.do("exists", key)[0] == ":1" {
			doomed[key] = true
		}
	}
	if len(doomed) < 30 || len(doomed) > 200 {
		t.Fatalf("one node of three has %d keys of 300", len(doomed))
	}

	var killed atomic.Bool
	var warm, all sync.WaitGroup
	for range 4 {
		warm.Add(1)
		all.Go(func() {
			for pass, last := 0, false; !last; pass++ {
				last = killed.Load()
				for _, key := range keys {
					if hit := c.hit(key); !hit && !doomed[key] || hit && doomed[key] && last {
						t.Errorf("%s: hit %v, on the dead node %v", key, hit, doomed[key])
					}
				}
				if pass == 0 {
					warm.Done()
				}
			}
		})
	}
	warm.Wait()
	must(t, c.nodes[0].Process.Kill())
	_ = c.nodes[0].Wait()
	killed.Store(true)
	all.Wait()
}

func (c *cluster) useRedis(t *testing.T, r redis.Cmdable) {
	c.set = func(key string) error { return r.Set(t.Context(), key, key, 0).Err() }
	c.hit = func(key string) bool { return r.Get(t.Context(), key).Val() == key }
}

func TestRing(t *testing.T) {
	c := newCluster(t)
	ring := redis.NewRing(&redis.RingOptions{
		Addrs:      map[string]string{"a": c.nodes[0].redis, "b": c.nodes[1].redis, "c": c.nodes[2].redis},
		MaxRetries: -1, DialerRetries: 1, ReadTimeout: time.Minute,
	})
	defer ring.Close()
	c.useRedis(t, ring)
	c.loseOneNode(t)
}

func TestTwemproxy(t *testing.T) {
	for _, protocol := range []string{"redis", "memcached"} {
		t.Run(protocol, func(t *testing.T) {
			c, path, file := newCluster(t), socketPath(t), filepath.Join(t.TempDir(), "nutcracker.yml")
			config := fmt.Sprintf("pool:\n  listen: %s 0600\n  hash: murmur\n  distribution: ketama\n  redis: %v\n  servers:\n", path, protocol == "redis")
			for i, n := range c.nodes {
				config += fmt.Sprintf("    - %s:1 node%d\n", map[string]string{"redis": n.redis, "memcached": n.memcached}[protocol], i)
			}
			must(t, os.WriteFile(file, []byte(config), 0o600))
			// It insists on a port for its statistics.
			free, err := net.Listen("tcp", "127.0.0.1:0")
			must(t, err)
			must(t, free.Close())
			start(t, exec.Command(tool(t, "nutcracker"), "-c", file, "-a", "127.0.0.1", "-s", port(free.Addr().String()), "-v", "0"))
			dial(t, path)

			if protocol == "redis" {
				// A raw client, as twemproxy knows neither HELLO nor CLIENT.
				conns := sync.Pool{New: func() any { return dial(t, path) }}
				do := func(args ...string) string {
					conn := conns.Get().(*client)
					defer conns.Put(conn)
					return conn.do(args...)[0]
				}
				c.set = func(key string) error { do("set", key, key); return nil }
				c.hit = func(key string) bool { return do("get", key) == "$"+key+"\r\n" }
			} else {
				m := memcache.New(path)
				m.Timeout = time.Minute
				c.set = func(key string) error { return m.Set(&memcache.Item{Key: key, Value: []byte(key)}) }
				c.hit = func(key string) bool { item, err := m.Get(key); return err == nil && string(item.Value) == key }
			}
			c.loseOneNode(t)
		})
	}
}
