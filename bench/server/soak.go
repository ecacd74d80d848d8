package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tare/tare/bench/internal/table"
)

const (
	soakMemoryBytes = 128 << 20
	soakUsers       = 8
	crowdSize       = 500

	// flat is how far the second half of a soak may be worse than the first.
	flat = 1.02
)

// A minute is the highest RSS in one, and the median room for the cache.
type minute struct{ rss, capacity float64 }

// soak keeps one server under a paced, mixed load, and checks every reply.
func (b *bench) soak() error {
	minutes := int(b.soakFor / time.Minute)
	if minutes < 2 {
		return errors.New("-for is at least 2m")
	}
	dir, err := os.MkdirTemp(b.dir, "soak")
	if err != nil {
		return err
	}
	var ports [3]string
	if err := freePorts(ports[:]); err != nil {
		return err
	}
	redis := &server{name: "tare-cache", port: ports[0]}
	memcached, metrics := &server{port: ports[1], memcached: true}, "127.0.0.1:"+ports[2]
	if err := b.launch(redis, b.tareCache, "--memory", strconv.Itoa(soakMemoryBytes)+"B", "--dir", dir, "--disk", "512MiB",
		"--redis", "127.0.0.1:"+redis.port, "--memcached", "127.0.0.1:"+memcached.port, "--http", metrics); err != nil {
		return err
	}
	defer redis.stop()

	ctx, stop := context.WithCancel(b.ctx)
	defer stop()
	group, ctx := errgroup.WithContext(ctx)
	var counts tally
	for id := range uint64(soakUsers) {
		group.Go(func() error { return newUser(id, &counts).run(ctx, redis, memcached) })
	}
	group.Go(func() error { return crowd(ctx, redis) })
	group.Go(func() error {
		defer stop()
		return b.watch(ctx, redis, metrics, minutes, &counts)
	})
	return group.Wait()
}

// crowd opens and closes idle connections, to which the cache must give way.
func crowd(ctx context.Context, s *server) error {
	for sleep(ctx, 7*time.Second) {
		var conns []net.Conn
		for range crowdSize {
			c, err := net.Dial("tcp", "127.0.0.1:"+s.port)
			if err != nil {
				return err
			}
			conns = append(conns, c)
		}
		sleep(ctx, 6*time.Second)
		for _, c := range conns {
			_ = c.Close()
		}
	}
	return nil
}

// sleep reports whether ctx outlasted the time.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
	return ctx.Err() == nil
}

// watch prints a row each minute. The server shrinks its cache to make up for a
// leak, so the room left for the cache has to stay flat as well as the RSS.
func (b *bench) watch(ctx context.Context, s *server, metrics string, minutes int, counts *tally) error {
	table.Head(fmt.Sprintf("Soak of tare-cache --memory %dMiB --disk 512MiB", soakMemoryBytes>>20),
		"Minute", "Highest RSS, MiB", "Median room for the cache, MiB", "Commands", "Values checked", "Hits on disk", "Server's CPU")
	var seen []minute
	var diskHits float64
	for start := time.Now(); len(seen) < minutes; {
		m, cpu, hitsBefore := minute{}, s.cpu(), diskHits
		var capacity []float64
		for len(capacity) == 0 || time.Since(start) < time.Duration(len(seen)+1)*time.Minute {
			if !sleep(ctx, time.Second) {
				return ctx.Err()
			}
			rss, rssErr := s.status("VmRSS")
			values, err := scrape(metrics)
			if err := errors.Join(rssErr, err); err != nil {
				return err
			}
			if values["disk_errors_total"] > 0 {
				return errors.New("the disk tier met an error")
			}
			m.rss, capacity, diskHits = max(m.rss, rss), append(capacity, values["capacity_bytes"]), values["disk_hits_total"]
		}
		m.capacity = table.Median(capacity)
		seen = append(seen, m)
		checked := counts.checked.Swap(0)
		table.Row(strconv.Itoa(len(seen)), fmt.Sprintf("%.1f", m.rss/(1<<20)), fmt.Sprintf("%.0f", m.capacity/(1<<20)),
			fmt.Sprint(counts.commands.Swap(0)), fmt.Sprint(checked), fmt.Sprintf("%.0f", diskHits-hitsBefore),
			fmt.Sprintf("%.0f%%", 100*(s.cpu()-cpu).Minutes()))
		if checked == 0 || diskHits == 0 && len(seen) > 1 {
			return errors.New("the soak reads nothing from one of the tiers")
		}
	}
	peak, err := s.status("VmHWM")
	if err != nil {
		return err
	}
	first, second := typical(seen[:minutes/2]), typical(seen[minutes/2:])
	b.targets.AtMost("Soak: peak RSS per byte of --memory", peak/soakMemoryBytes, 1)
	b.targets.AtMost("Soak: RSS, second half against first", second.rss/first.rss, flat)
	b.targets.AtMost("Soak: room for the cache, first half against second", first.capacity/second.capacity, flat)
	return nil
}

func typical(minutes []minute) minute {
	var rss, capacity []float64
	for _, m := range minutes {
		rss, capacity = append(rss, m.rss), append(capacity, m.capacity)
	}
	return minute{table.Median(rss), table.Median(capacity)}
}

// scrape returns tare-cache's own metrics, without their prefix.
func scrape(address string) (map[string]float64, error) {
	res, err := (&http.Client{Timeout: time.Minute}).Get("http://" + address + "/metrics")
	if err != nil {
		return nil, err
	}
	defer res.Body.Close()
	text, err := io.ReadAll(res.Body)
	values := map[string]float64{}
	for line := range strings.Lines(string(text)) {
		if sample, ok := strings.CutPrefix(line, "tare_cache_"); ok && err == nil {
			name, value, _ := strings.Cut(strings.TrimSpace(sample), " ")
			values[name], err = strconv.ParseFloat(value, 64)
		}
	}
	return values, err
}
