package record_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/tare/tare/record"
)

func TestVerifyNamesTheFault(t *testing.T) {
	for _, c := range [][3]string{
		{"bow\x00", "bowl", "Hero.weapons[1].name: the string at byte"},
		{"dirk", "di\xffk", "Hero.bag[2].name: the string at byte"},
		{"\x03\x00\x00\x00two", "\x03\x00\x01\x00two", "Hero.tags[1]: the offset of a string"},
		{"\x03\x00\x00\x00\x01\x00\x01", "\xff\xff\xff\xff\x01\x00\x01", "Hero.flags: the offset of a vector"},
		{"\x04\x00\x00\x00\x04\x00\x01\x02", "\x03\x00\x00\x00\x04\x00\x01\x02", "Hero.bag: there are 4 values, and 3 types"},
		{"Young Ada\x00", "Young Ada!", "Hero.saved.name: the string"},
		{"\x01x\x00", "\x01xx", "Hero.extra: not a valid FlexBuffer"},
	} {
		_, err := hero.Verify(bytes.Replace(fullHero(), []byte(c[0]), []byte(c[1]), 1))
		fails(t, err, record.ErrInvalid, c[2])
	}
	must(hero.VerifyWith(bytes.Replace(fullHero(), []byte("dirk"), []byte("di\xffk"), 1), record.Options{AllowNonUTF8: true}))
	_, err := schemaOf("table T { a:string (required); }").Root().Verify(encode(schemaOf("table T {}").Root(), "{}"))
	fails(t, err, record.ErrInvalid, "T.a: it is required")
}

func TestVerifyChecksEachFieldsPlace(t *testing.T) {
	root := schemaOf("table T { a:byte; b:short; c:int; d:long; e:bool; f:double; }").Root()
	sizes := []int{1, 2, 4, 8, 1, 8}
	// A root offset, a vtable of six slots, and a table at 20 or 24.
	for _, table := range []int{20, 24} {
		for id, size := range sizes {
			for _, offset := range []int{4, 5, 6, 7, 8, 12, 36, 39, 40, 42, 43, 44, 0x4000, 0x8000, 0xfff8} {
				buf := make([]byte, 64)
				buf[0], buf[4], buf[table] = byte(table), 16, byte(table-4)
				buf[8+2*id], buf[9+2*id] = byte(offset), byte(offset>>8)
				pos := table + offset
				if _, err := root.Verify(buf); (err == nil) != (pos%size == 0 && pos+size <= len(buf)) {
					t.Errorf("%d bytes at %d: %v", size, pos, err)
				}
			}
		}
	}
}

// diamonds builds a chain of tables, each of which refers to the next twice.
func diamonds(depth int) []byte {
	// The root's offset, a vtable of two fields, and one of none.
	buf := []byte{16, 0, 0, 0, 8, 0, 12, 0, 4, 0, 8, 0, 4, 0, 4, 0}
	for range depth - 1 {
		buf = append(binary.LittleEndian.AppendUint32(buf, uint32(len(buf)-4)), 8, 0, 0, 0, 4, 0, 0, 0)
	}
	return binary.LittleEndian.AppendUint32(buf, uint32(len(buf)-12))
}

func TestLimits(t *testing.T) {
	root := schemaOf("table T { a:T; b:T; }").Root()
	verify := func(buf []byte, limits record.Options) error {
		_, err := root.VerifyWith(buf, limits)
		return err
	}
	ok(t, verify(diamonds(3), record.Options{MaxDepth: 3, MaxWork: 3*18 + 4*16, MaxBytes: int64(len(diamonds(3)))}))
	fails(t, verify(diamonds(3), record.Options{MaxDepth: 2}), record.ErrLimit, "T.a.a: nested deeper")
	fails(t, verify(diamonds(3), record.Options{MaxWork: 3*18 + 4*16 - 1}), record.ErrLimit, "MaxWork")
	fails(t, verify(diamonds(3), record.Options{MaxBytes: int64(len(diamonds(3))) - 1}), record.ErrLimit, "MaxBytes")
	fails(t, verify(diamonds(65), record.Options{}), record.ErrLimit, "MaxDepth, which is 64")

	bomb := must(root.Open(diamonds(60)))
	fails(t, verify(bomb.Record(), record.Options{}), record.ErrLimit, "MaxWork")
	_, err := bomb.AppendJSON(nil, record.Options{})
	fails(t, err, record.ErrLimit, "MaxWork")
	_, err = new(record.Builder).Edit(bomb)
	fails(t, err, record.ErrLimit, "MaxWork")
}

// abuse does everything to bytes that may be anything.
func abuse(t *testing.T, data []byte) {
	// With no spare capacity, a slice that leaves the record panics.
	data = slices.Clip(bytes.Clone(data))
	opts := record.Options{NoIdentifier: true, MaxWork: 1 << 16}
	var b record.Builder
	b.Options = opts
	if root, err := older.VerifyWith(data, opts); err == nil {
		d := must(b.Edit(root))
		o.childS.Set(o.c.Edit(d), "edited")
		o.s.Clear(d)
		o.us.Append(d, olderMember("C"))
		_, _ = b.Finish(nil)
	}
	root, err := hero.OpenWith(data, opts)
	if err != nil {
		return
	}
	readHero(root)
	for _, v := range root.All() {
		walk(v, new(1000))
	}
	if _, err := hero.VerifyWith(data, opts); err != nil {
		return
	}
	text, err := root.AppendJSON(nil, record.Options{})
	must(b.Edit(root))
	copied := must(b.Finish(nil))
	again := must(hero.VerifyWith(copied, record.Options{NoIdentifier: true}))
	if errors.Is(err, record.ErrUnknownFields) {
		return
	}
	ok(t, err)
	// A copy drops the leftovers of unions that hold nothing.
	tidy := strings.NewReplacer(`,"gear_type":"NONE"`, "", `,"bag_type":[]`, "")
	equal(t, tidy.Replace(string(must(again.AppendJSON(nil, record.Options{})))), tidy.Replace(string(text)))
}

func TestDamagedRecords(t *testing.T) {
	whole := fullHero()
	for n := range whole {
		abuse(t, whole[:n])
	}
	random := rand.New(rand.NewPCG(1, 2))
	for range 4000 {
		buf := bytes.Clone(whole)
		for range 1 + random.IntN(3) {
			buf[random.IntN(len(buf))] = []byte{0, 1, 4, 0x7f, 0x80, 0xff, byte(random.Uint32())}[random.IntN(7)]
		}
		abuse(t, buf)
	}
}

// The scalar loads are unchecked, so a stray one would not panic. It would see
// what lies around the record.
func TestReadsStayWithinTheRecord(t *testing.T) {
	whole := fullHero()
	for n := range whole {
		var sums [2]int
		for i, filler := range []string{"\x00", "\x01"} {
			around := strings.Repeat(filler, len(whole))
			buf := []byte(around + string(whole[:n]) + around)
			root, _ := hero.Open(buf[len(around):][:n])
			sums[i] = readHero(root)
		}
		equal(t, sums[0], sums[1])
	}
}

func FuzzRecord(f *testing.F) {
	f.Add(fullHero())
	f.Add(encode(newer, `{n:1,s:"s",c:{more:["m"]},u_type:P,u:[1],us_type:[C],us:[{}],count:2}`))
	f.Fuzz(abuse)
}
