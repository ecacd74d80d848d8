package record_test

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/tare/tare/record"
)

// The newer schema adds a field to each table, and a member to the union.
var (
	older = schemaOf(`struct P { x:double; } table C { n:int; s:string; } union U { C, S:string }
		table T { n:long; s:string; p:P; c:C; u:U; cs:[C]; us:[U]; }`).Root()
	newer = schemaOf(`struct P { x:double; } table C { n:int; s:string; more:[string]; } union U { C, S:string, P }
		table T { n:long; s:string; p:P; c:C; u:U; cs:[C]; us:[U]; more:C; count:long; }`).Root()
	o = bindOlder()
)

type olderHandles struct {
	n         record.NumberField[int64]
	childN    record.NumberField[int32]
	x         record.NumberField[float64]
	s, childS record.StringField
	p, c      record.ObjectField
	u         record.UnionField
	cs        record.ObjectsField
	us        record.UnionsField
}

func bindOlder() *olderHandles {
	h, child := new(olderHandles), older.Field("c").Type()
	return must(h, errors.Join(h.n.Bind(older, "n"), h.s.Bind(older, "s"), h.p.Bind(older, "p"), h.c.Bind(older, "c"),
		h.u.Bind(older, "u"), h.cs.Bind(older, "cs"), h.us.Bind(older, "us"),
		h.childN.Bind(child, "n"), h.childS.Bind(child, "s"), h.x.Bind(older.Field("p").Type(), "x")))
}

func olderMember(name string) *record.Member { return older.Field("u").Type().Member(name) }

func editAsOlder(b *record.Builder, buf []byte, edit func(record.Draft)) ([]byte, error) {
	edit(must(b.Edit(must(older.OpenWith(buf, b.Options)))))
	return b.Finish(nil)
}

func TestOlderSchemaKeepsNewerFields(t *testing.T) {
	for _, c := range []struct {
		before string
		edit   func(record.Draft)
		after  string // or empty, if it must be refused
	}{
		{`{n:1,more:{s:"m"},count:9}`, func(d record.Draft) { o.n.Set(d, 2) }, "{n:2,more:{s:m},count:9}"},
		{`{s:"a",count:9}`, func(d record.Draft) { o.s.Set(d, "longer"); o.n.Set(d, 3) }, "{n:3,s:longer,count:9}"},
		{`{n:1,u_type:S,u:"a",count:9}`, func(d record.Draft) { o.n.Clear(d); o.u.Clear(d) }, "{count:9}"},
		{`{c:{more:["m"]}}`, func(d record.Draft) { o.childS.Set(o.c.Edit(d), "b"); o.x.Set(o.p.Edit(d), 1) }, "{p:{x:1.0},c:{s:b,more:[m]}}"},
		{`{cs:[{n:1},{more:["m"]}]}`, func(d record.Draft) { o.childN.Set(o.cs.Edit(d, 1), 2) }, "{cs:[{n:1},{n:2,more:[m]}]}"},
		{`{cs:[{n:1}],count:9}`, func(d record.Draft) { o.cs.Append(d) }, "{cs:[{n:1},{}],count:9}"},
		{`{u_type:P,u:[4]}`, func(d record.Draft) { o.n.Set(d, 1) }, "{n:1,u_type:P,u:{x:4.0}}"},
		{`{u_type:P,u:[4],count:9}`, func(d record.Draft) { o.u.Edit(d, olderMember("C")) }, "{u_type:C,u:{},count:9}"},
		{`{us_type:[P,C],us:[[4],{}]}`, func(d record.Draft) { o.childN.Set(o.us.Edit(d, 1, olderMember("C")), 1) }, "{us_type:[P,C],us:[{x:4.0},{n:1}]}"},
		{`{count:9}`, func(d record.Draft) { o.us.AppendString(d, olderMember("S"), "a") }, "{us_type:[S],us:[a],count:9}"},
		{`{c:{more:["m"]}}`, func(d record.Draft) { o.c.Clear(d) }, "{}"},

		{`{cs:[{more:["m"]}]}`, func(d record.Draft) { o.cs.Append(d) }, ""},
		{`{us_type:[P],us:[[4]]}`, func(d record.Draft) { o.us.Append(d, olderMember("C")) }, ""},
		{`{s:"` + strings.Repeat("x", 1<<16) + `",count:9}`, func(d record.Draft) { o.n.Set(d, 1) }, ""},
	} {
		for _, opts := range []record.Options{{}, {SizePrefixed: true}} {
			b := record.Builder{Options: opts}
			out, err := editAsOlder(&b, must(b.FromJSON(nil, newer, []byte(c.before))), c.edit)
			if c.after == "" {
				fails(t, err, record.ErrUnknownFields, "")
				continue
			}
			ok(t, err)
			got := must(must(newer.VerifyWith(out, opts)).AppendJSON(nil, record.Options{}))
			equal(t, strings.ReplaceAll(string(got), `"`, ""), c.after)
		}
	}
}

func TestOlderSchemaNeverDropsSilently(t *testing.T) {
	var b record.Builder
	for _, text := range []string{`{c:{more:[]}}`, `{count:1}`, `{u_type:P,u:[1]}`, `{us_type:[P],us:[[1]]}`} {
		root := must(older.Verify(encode(newer, text)))
		equal(t, must(root.HasUnknownFields(record.Options{})), true)
		_, err := root.AppendJSON(nil, record.Options{})
		fails(t, err, record.ErrUnknownFields, "T")
		must(root.AppendJSON(nil, record.Options{JSONDropUnknown: true}))
	}
	equal(t, must(must(older.Open(encode(newer, `{c:{n:1}}`))).HasUnknownFields(record.Options{})), false)

	root := must(older.Open(encode(newer, `{c:{more:[]}}`)))
	_, err := b.Edit(o.c.Get(root))
	fails(t, err, record.ErrUnknownFields, "")
	fails(t, o.cs.AppendCopy(b.Start(older), o.c.Get(root)), record.ErrUnknownFields, "")
	b.Options.SizePrefixed = true
	_, err = b.Edit(root)
	fails(t, err, record.ErrUnknownFields, "")
}

func TestUnknownMembersInJSON(t *testing.T) {
	drop := record.Options{JSONDropUnknown: true}
	for text, want := range map[string]string{
		`{n:1,u_type:P,u:{x:4}}`: "{n:1}", `{u:{x:4},u_type:3,n:1}`: "{n:1}",
		`{us_type:[P,S],us:[[4],"a"]}`: "{us_type:[NONE,S],us:[null,a]}",
	} {
		_, err := new(record.Builder).FromJSON(nil, older, []byte(text))
		fails(t, err, record.ErrUnknownFields, "has no member")
		b := record.Builder{Options: drop}
		equal(t, decode(older, must(b.FromJSON(nil, older, []byte(text)))), want)

		printed := must(must(older.Open(encode(newer, text))).AppendJSON(nil, drop))
		equal(t, decode(older, encode(older, string(printed))), want)
	}
}

// A patch keeps the old header, and so cannot add the identifier that its reader will ask for.
func TestPatchNeedsTheIdentifier(t *testing.T) {
	root := schemaOf(`table T { n:long; } root_type T; file_identifier "ABCD";`).Root()
	_, err := new(record.Builder).Edit(must(root.OpenWith(encode(newer, `{count:1}`), record.Options{NoIdentifier: true})))
	fails(t, err, record.ErrUnknownFields, "")
}

func TestPatchLeavesASharedTableAlone(t *testing.T) {
	buf := encode(newer, `{cs:[{n:1},{n:1}],count:9}`)
	// The vector's length is the only 2. Aim its first offset at the second's table.
	at := strings.Index(string(buf), "\x02\x00\x00\x00") + 4
	binary.LittleEndian.PutUint32(buf[at:], binary.LittleEndian.Uint32(buf[at+4:])+4)
	out := must(editAsOlder(new(record.Builder), buf, func(d record.Draft) { o.childN.Set(o.cs.Edit(d, 0), 5) }))
	equal(t, decode(newer, out), "{cs:[{n:5},{n:1}],count:9}")
}

func TestPatchingAScalarCostsNoSpaceAndNoAllocation(t *testing.T) {
	var b record.Builder
	buf := encode(newer, `{n:1,cs:[{n:1,more:[]}],count:9}`)
	size := len(buf)
	equal(t, testing.AllocsPerRun(100, func() {
		root := must(older.Open(buf))
		d := must(b.Edit(root))
		o.n.Set(d, o.n.Get(root)+1)
		o.childN.Set(o.cs.Edit(d, 0), 7)
		buf = must(b.Finish(buf[:0]))
	}), 0)
	equal(t, len(buf), size)
	equal(t, decode(newer, buf), "{n:102,cs:[{n:7,more:[]}],count:9}")
}

// Rewriting and patching are two ways to the same result.
func TestRandomEditsAgree(t *testing.T) {
	edits := []func(d record.Draft, n int){
		func(d record.Draft, n int) { o.n.Set(d, int64(n)) },
		func(d record.Draft, n int) { o.s.Set(d, strings.Repeat("s", n)) },
		func(d record.Draft, n int) { o.x.Set(o.p.Edit(d), float64(n)) },
		func(d record.Draft, n int) { o.childN.Set(o.c.Edit(d), int32(n)) },
		func(d record.Draft, n int) { o.childS.Set(o.u.Edit(d, olderMember("C")), fmt.Sprint(n)) },
		func(d record.Draft, n int) { o.u.SetString(d, olderMember("S"), fmt.Sprint(n)) },
		func(d record.Draft, n int) { o.childN.Set(o.cs.Append(d), int32(n)) },
		func(d record.Draft, n int) { o.cs.Append(d); o.childS.Set(o.cs.Edit(d, 0), fmt.Sprint(n)) },
		func(d record.Draft, n int) { o.childN.Set(o.us.Append(d, olderMember("C")), int32(n)) },
		func(d record.Draft, n int) { o.us.Truncate(d, n%3) },
		func(d record.Draft, n int) {
			[]func(record.Draft){o.n.Clear, o.s.Clear, o.p.Clear, o.c.Clear, o.u.Clear, o.cs.Clear, o.us.Clear}[n%7](d)
		},
	}
	var b record.Builder
	for seed := range uint64(100) {
		rewritten, patched := encode(newer, `{n:1}`), encode(newer, `{n:1,more:{s:"m"}}`)
		for round := range uint64(10) {
			edit := func(d record.Draft) {
				random := rand.New(rand.NewPCG(seed, round))
				for range random.IntN(5) {
					edits[random.IntN(len(edits))](d, random.IntN(21))
				}
			}
			rewritten, patched = must(editAsOlder(&b, rewritten, edit)), must(editAsOlder(&b, patched, edit))
			want := strings.Replace(strings.TrimSuffix(decode(newer, rewritten), "}")+",more:{s:m}}", "{,", "{", 1)
			if got := decode(newer, patched); got != want {
				t.Fatalf("seed %d, round %d:\n got %s\nwant %s", seed, round, got, want)
			}
		}
	}
}

func TestCanRead(t *testing.T) {
	for _, c := range [][3]string{
		{"table T { a:int; }", "table T { a:int; b:string; }", ""},
		{"table T { a:int; b:int; }", "table T { b:int (id:1); a:int (id:0); }", ""},
		{"table A { a:A; } table T { a:[A]; }", "namespace N; table B { a:B; } table T { a:[B]; }", ""},
		{"table T { a:string (required); }", "table T { a:string; }", ""},
		{"enum E:int { A } table T { a:E; b:int; }", "enum E:int { A, B } table T { a:E; b:E; }", ""},
		{"table T { a:int; }", "table T { b:int; }", "T.a: was renamed to b"},
		{"table T { a:int; }", "table T { old:int (deprecated); a:long; }", "T.a: was renamed to old|T.a: is deprecated"},
		{"enum E:int { A } table T { a:E; }", "enum E:int { B } table T { a:E; }", "E.A: was renamed to B"},

		{"table T { a:int; }", "table T {}", "!T.a: was removed; mark it deprecated instead"},
		{"table T { a:int; }", "table T { b:int; a:int; }", "!T.a: moved from id 0 to id 1"},
		{"table T { a:[int]; }", "table T { a:[uint]; }", "!T.a: was [int32] and is [uint32]"},
		{"table T { a:int = 1; }", "table T { a:int = 2; }", "!T.a: its default was 1 and is 2"},
		{"table T { a:int; }", "table T { a:int = null; }", "!T.a: its default was 0 and is null"},
		{"table T { a:string; }", `table T { a:string = "x"; }`, `!T.a: its default was "" and is "x"`},
		{"table T {}", "table T { a:string (required); }", "!T.a: is required, and old records may lack it"},
		{"table T { a:int; }", "table T { a:int (key); }", "!T.a: became the key, and old vectors are not sorted by it"},
		{"table T {}", `table T {} file_identifier "ABCD";`, `!file_identifier: was "" and is "ABCD"`},
		{"table T { a:[ubyte]; }", "table T { a:[ubyte] (flexbuffer); }", "!T.a: became a nested_flatbuffer or a flexbuffer, and old records may hold other bytes"},
		{"table T { a:ubyte; }", "union U { T } table T { u:U; }", "!T.a: its id is now taken by the union u"},
		{"struct S { a:int; } table T { s:S; }", "table S { a:int; } table T { s:S; }", "!T.s: was S (struct) and is S (table)"},
		{"struct S { a:int; b:byte; } table T { s:S; }", "struct S { a:int; b:byte; c:byte; } table T { s:S; }", "!S: had 2 fields in 8 bytes aligned to 4, and has 3 fields in 8 bytes aligned to 4"},
		{"struct S { a:int; } table T { s:[S]; }", "struct S { a:float; } table T { s:[S]; }", "!S.a: was int32 and is float32"},
		{"enum E:int { A, B, C } table T { a:E; }", "enum E:int { A, B = 5 } table T { a:E; }", "!E.B: was 1 and is 5|!E.C: was removed"},
		{"union U { A:T } table T { u:U; }", "union U { A:string } table T { u:U; }", "!U.A: was T (table) and is string"},
		{"union U { T } table T { u:U; }", "union U:int { T } table T { u:U; }", "!T.u: was U (union of uint8) and is U (union of int32)"},
	} {
		compatible, changes := schemaOf(c[1]).CanRead(schemaOf(c[0]))
		var got []string
		for _, change := range changes {
			got = append(got, map[bool]string{true: "!"}[change.Breaking]+change.Path+": "+change.Reason)
		}
		equal(t, strings.Join(got, "|"), c[2])
		equal(t, compatible, !strings.Contains(c[2], "!"))
	}
	compatible, _ := must(record.Parse("", []byte("table B {}"))).CanRead(must(record.Parse("", []byte("table A {}"))))
	equal(t, compatible, false)
}
