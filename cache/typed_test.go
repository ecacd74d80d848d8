package cache_test

import (
	"context"
	"maps"
	"math"
	"net/netip"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/tare/tare/cache"
)

func roundTrip[T any](t *testing.T, codec cache.Codec[T], values ...T) {
	t.Helper()
	typed := cache.NewTyped(newCache(t, mib), codec, codec)
	for _, v := range values {
		must(t, typed.Set(v, v, 0))
	}
	for _, v := range values {
		if got, ok := typed.Get(v); !ok || !reflect.DeepEqual(got, v) || !typed.Delete(v) {
			t.Errorf("%v came back as %v, %v", v, got, ok)
		}
	}
}

func TestCodecs(t *testing.T) {
	roundTrip(t, cache.StringCodec[string](), "", "a", "\xff\x00")
	type name string
	roundTrip(t, cache.StringCodec[name](), "é", "e")
	roundTrip(t, cache.BytesCodec(), []byte("a"), []byte("bc"))
	roundTrip(t, cache.IntCodec[int8](), -128, 0, 127)
	roundTrip(t, cache.IntCodec[uint64](), 0, math.MaxInt64, math.MaxUint64)
	roundTrip(t, cache.JSONCodec[map[string][]int](), map[string][]int{"a": {1}, "b": {}})
	roundTrip(t, cache.BinaryCodec[netip.Addr](), netip.IPv6Loopback(), netip.IPv4Unspecified())
}

func TestTyped(t *testing.T) {
	c := newCache(t, mib)
	typed := cache.NewTyped(c, cache.StringCodec[string](), cache.JSONCodec[float64]())
	loads := 0
	load := func(context.Context) (float64, time.Duration, error) { loads++; return 1.5, time.Hour, nil }
	for range 2 {
		if got, err := typed.GetOrLoad(t.Context(), "loaded", load); got != 1.5 || err != nil || loads != 1 {
			t.Errorf("got %v, %v after %d loads", got, err, loads)
		}
		must(t, typed.Update("sum", time.Hour, func(old float64, _ bool) (float64, cache.Action) { return old + 2, cache.Store }))
	}

	must(t, typed.Set("unencodable", 1, 0))
	if typed.Set("unencodable", math.NaN(), 0) == nil {
		t.Error("NaN was encoded")
	}
	must(t, c.Set([]byte("undecodable"), []byte("{"), 0))
	if _, ok := typed.Get("undecodable"); ok {
		t.Error("bad JSON was decoded")
	}
	if got := maps.Collect(typed.All()); !maps.Equal(got, map[string]float64{"loaded": 1.5, "sum": 4}) {
		t.Errorf("holds %v", got)
	}
	if info, _ := c.Peek([]byte("sum")); info.TTL == 0 {
		t.Error("Update lost the TTL")
	}
	if got, err := typed.GetOrLoad(t.Context(), "undecodable", load); got != 1.5 || err != nil || loads != 2 {
		t.Errorf("in place of bad JSON: %v, %v after %d loads", got, err, loads)
	}
}

func TestJSONKeysNeverPassForOneAnother(t *testing.T) {
	type id struct {
		Shop string
		user int
	}
	typed := cache.NewTyped(newCache(t, mib), cache.JSONCodec[id](), cache.IntCodec[int]())
	whole := id{Shop: "\ufffd"}
	must(t, typed.Set(whole, 1, 0))
	for _, lossy := range []id{{Shop: "\ufffd", user: 7}, {Shop: "\xff"}} {
		if err := typed.Set(lossy, 2, 0); err == nil || !strings.Contains(err.Error(), "export its fields") {
			t.Errorf("Set(%+v) = %v", lossy, err)
		}
		if got, ok := typed.Get(lossy); ok {
			t.Errorf("%+v has the value %d", lossy, got)
		}
	}
	if got, _ := typed.Get(whole); got != 1 {
		t.Errorf("the value became %d", got)
	}
}
