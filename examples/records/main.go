// Command records keeps records in a cache, and reads two fields of each
// straight from the cache's memory, outside the Go heap, with no allocation.
package main

import (
	_ "embed"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"runtime"
	"strconv"
	"time"

	"github.com/tare/tare/cache"
	"github.com/tare/tare/record"
)

// A service would get this from its configuration, or from a schema registry.
//
//go:embed profile.fbs
var schemaText []byte

// A store is for one goroutine, as it reuses its builder and buffers.
type store struct {
	cache   *cache.Cache
	profile *record.Type

	name, country record.StringField
	credits       record.NumberField[int64]
	roles         record.StringsField

	builder  record.Builder
	key, buf []byte
}

func newStore(c *cache.Cache) (*store, error) {
	schema, err := record.Parse("profile.fbs", schemaText)
	if err != nil {
		return nil, err
	}
	t := schema.Root()
	s := &store{cache: c, profile: t}
	return s, errors.Join(s.name.Bind(t, "name"), s.country.Bind(t, "country"), s.credits.Bind(t, "credits"), s.roles.Bind(t, "roles"))
}

func (s *store) keyOf(id int) []byte {
	s.key = strconv.AppendInt(append(s.key[:0], "user:"...), int64(id), 10)
	return s.key
}

func (s *store) put(id int, country string, credits int64) (err error) {
	key, d := s.keyOf(id), s.builder.Start(s.profile)
	s.name.SetBytes(d, key)
	s.country.Set(d, country)
	s.credits.Set(d, credits)
	s.roles.Append(d, "reader")
	if s.buf, err = s.builder.Finish(s.buf[:0]); err != nil {
		return err
	}
	return s.cache.Set(key, s.buf, 0)
}

// creditsIn returns a user's credits if the user is in that country.
func (s *store) creditsIn(id int, country string) (credits int64, err error) {
	// The bytes are the cache's own, so nothing that points into them may leave
	// the callback. This program wrote them; bytes from outside want Verify.
	s.cache.View(s.keyOf(id), func(value []byte) {
		var o record.Object
		if o, err = s.profile.Open(value); err == nil && string(s.country.Get(o)) == country {
			credits = s.credits.Get(o)
		}
	})
	return credits, err
}

func run(out io.Writer, users int) error {
	c, err := cache.New(cache.Options{MaxBytes: 256 << 20})
	if err != nil {
		return err
	}
	defer c.Close()
	s, err := newStore(c)
	if err != nil {
		return err
	}
	countries := []string{"BR", "DE", "IN", "JP"}
	for id := range users {
		if err := s.put(id, countries[id%len(countries)], int64(id%100)); err != nil {
			return err
		}
	}

	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	start, total := time.Now(), int64(0)
	for id := range users {
		credits, err := s.creditsIn(id, "JP")
		if err != nil {
			return err
		}
		total += credits
	}
	elapsed := time.Since(start)
	runtime.ReadMemStats(&after)

	_, err = fmt.Fprintf(out, "%d records are in the cache, and the Go heap holds %d KiB.\n"+
		"Users in JP have %d credits. Each look-up took %v and %d allocations.\n",
		users, after.HeapAlloc>>10, total, elapsed/time.Duration(users), (after.Mallocs-before.Mallocs)/uint64(users))
	return err
}

func main() {
	if err := run(os.Stdout, 1_000_000); err != nil {
		log.Fatal(err)
	}
}
