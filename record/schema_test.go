package record_test

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/tare/tare/record"
)

func TestSchemaDescribesItself(t *testing.T) {
	equal(t, fmt.Sprint(game.Types()), "[Game.Class Game.Perk Game.Point Game.Grid Game.Rank Game.Weapon Game.Gear Game.Hero]")
	equal(t, game.FileIdentifier(), "HERO")
	equal(t, fmt.Sprint(hero.Field("hp").Attribute("unit")), "pointstrue")
	equal(t, hero.Field("hp").Default().Int(), 100)
	equal(t, hero.Field("name").Required() && hero.Field("age").Optional() && hero.Field("luck").Deprecated(), true)
	equal(t, hero.Field("gear").ID(), 13)
	equal(t, hero.Fields()[13].Name(), "scores")
	equal(t, h.corners.Field().Type().String(), "[Game.Point:2]")
	equal(t, h.corners.Field().Type().Len(), 2)
	equal(t, hero.Field("class").Type().Kind(), record.KindInt8)
	equal(t, hero.Field("class").Type().Member("Ghost").Value(), -1)
	equal(t, hero.Field("perks").Type().Member("Wise").Value(), 512)
	equal(t, len(hero.Field("bag").Type().Elem().Members()), 4)
	equal(t, gear("Note").Value(), 4)
	equal(t, gear("Spot").Type().Kind(), record.KindStruct)
}

func TestSchemaAsEditorsSaveIt(t *testing.T) {
	for _, text := range savedAs(strings.ReplaceAll(string(must(os.ReadFile("testdata/game.fbs"))), "\r", "")) {
		equal(t, string(encode(must(record.Parse("", []byte(text))).Root(), heroJSON)), string(fullHero()))
	}
}

func TestNamesResolveAsInFlatc(t *testing.T) {
	s := must(record.Parse("", []byte(`
		enum Unit : byte { deg }
		namespace A; table X {}
		namespace A.B; table Early { x:X; y:C.Y; unit:Unit = deg (deprecated); } table X {} table Late { x:X; }
		namespace A.C; table Y {}
		rpc_service S { Call(Y):Y (streaming: "none"); }`)))
	equal(t, must(s.Type("Early")).Field("x").Type().String(), "A.X")
	equal(t, must(s.Type("Early")).Field("y").Type().String(), "A.C.Y")
	equal(t, must(s.Type("Late")).Field("x").Type().String(), "A.B.X")
	_, err := s.Type("X")
	fails(t, err, nil, "could be A.X or A.B.X")
}

func TestExplicitIDsAndWideUnionTags(t *testing.T) {
	root := schemaOf("union U:int { A:string = 555 } table T { c:int (id:3); u:U (id:1); us:[U] (id:5); b:int (id:2); }").Root()
	const text = `{u_type:A,u:"x",b:1,c:2,us_type:[A],us:["y"]}`
	equal(t, decode(root, encode(root, text)), strings.ReplaceAll(text, `"`, ""))
	plain := schemaOf("table T { tag:int; u:string; b:int; c:int; tags:[int]; us:[string]; }").Root()
	equal(t, decode(plain, encode(root, text)), "{tag:555,u:x,b:1,c:2,tags:[555],us:[y]}")
}

func TestIncludes(t *testing.T) {
	files := fstest.MapFS{}
	for name, text := range map[string]string{
		"app/main.fbs":  `include "sub\\a.fbs"; include "lib.fbs"; table T { a:A; l:Lib (mine); }`,
		"app/sub/a.fbs": `include "b.fbs"; include "../main.fbs"; include "top.fbs"; table A { b:B; } root_type A; file_identifier "AAAA";`,
		"app/sub/b.fbs": `include "a.fbs"; table B { t:Top; }`,
		"app/top.fbs":   `table Top {}`,
		"lib/lib.fbs":   `include "top.fbs"; attribute mine; table Lib {}`,
		"lib/top.fbs":   `table Top {}`,
		"bad/main.fbs":  `include "inner.fbs";`,
		"bad/inner.fbs": "\ntable {",
	} {
		files[name] = &fstest.MapFile{Data: []byte(text)}
	}
	s := must(record.LoadFS(files, "app/main.fbs", "lib"))
	equal(t, fmt.Sprint(s.Types()), "[B Top A Lib T]")
	equal(t, s.Root() == nil && s.FileIdentifier() == "", true)

	_, err := record.LoadFS(files, "app/main.fbs")
	fails(t, err, nil, `app/main.fbs:1:31: cannot find "lib.fbs" in app;`)
	_, err = record.LoadFS(files, "bad/main.fbs")
	fails(t, err, nil, "bad/inner.fbs:2:7: expected a name")
	_, err = record.Load("testdata/none.fbs")
	fails(t, err, os.ErrNotExist, "none.fbs")
}

func TestSchemaErrors(t *testing.T) {
	var deep strings.Builder
	for i := range 100 {
		fmt.Fprintf(&deep, "struct S%d { s:S%d; }\n", i, i+1)
	}
	for _, c := range [][2]string{
		{"table T { a:int }", "1:17: expected ';', found '}'"},
		{"table T {\n  a:Int; }", "2:5: unknown type Int; did you mean int?"},
		{"namespace A; table X {} namespace B; table T { x:X; }", "1:50: unknown type X; did you mean A.X?"},
		{"message T {}", "1:1: expected a declaration"},
		{"/* open", "1:1: the comment is not closed"},
		{"table T {} enum T:int {}", "1:17: T is declared twice"},
		{"table T { a:int; a:int; }", "1:18: T has the field a twice"},
		{"union U { T } table T { u:U; u_type:int; }", "1:30: the name u_type is needed for the type of the union u"},
		{"table T { a:int (requierd); }", "1:18: unknown attribute"},
		{"table T { a:int (required); }", "1:11: a: a scalar cannot be required"},
		{"table T { a:byte = 128; }", "1:20: a: 128 does not fit in int8"},
		{"table T { a:[int] = 1; }", "1:21: a: the only default for a vector is []"},
		{"table T { a:[[int]]; }", "1:14: vectors cannot nest"},
		{"table T { a:[int:2]; }", "1:11: a: a table cannot hold a fixed array"},
		{"table T { a:int (id:0); b:int; }", "1:25: b has no id"},
		{"table T { a:int (id:0); b:int (id:2); }", "1:25: the ids of T must run from 0 to 1"},
		{"table T { a:int (id:0); b:int (id:0); }", "1:25: id 0 is taken by a"},
		{"union U { T } table T { u:U (id:0); }", "1:25: a union takes two ids"},
		{"table T { a:int (key); b:int (key); }", "1:24: b: a is the key already"},
		{`table T { a:int (hash: "fnv1_64"); }`, "1:11: a: \"fnv1_64\" is not a hash"},
		{`table T { a:string (flexbuffer); }`, "1:11: a: nested_flatbuffer and flexbuffer are for"},
		{"enum E { A }", "1:8: expected the enum's integer type"},
		{"enum E:float { A }", "1:8: E needs an integer type"},
		{"enum E:ubyte { A = 255, B }", "1:25: the value of B does not fit"},
		{"enum E:int { A, B = 0 }", "1:17: B has the same value as A"},
		{"enum E:byte (bit_flags) { A = 7 }", "1:27: bit 7 is out of range"},
		{"enum E:int { A = 1 } table T { e:E; }", "1:32: e: the default, 0, is not a member of E"},
		{"union U { A:int }", "1:13: a union holds tables, structs and strings"},
		{"struct S {}", "1:8: a struct needs at least one field"},
		{"struct S { s:S; }", "1:8: the struct S contains itself"},
		{"struct S { s:string; }", "1:12: s: a struct holds scalars"},
		{"struct S { a:int = 1; }", "1:20: a: the fields of a struct cannot have defaults"},
		{"struct S { a:[long:9000]; }", "1:12: the struct S is larger than 65535 bytes"},
		{"struct S (force_align: 2) { a:int; }", "1:8: force_align must be a power of two from 4 to 32"},
		{"struct S { a:int; } root_type S;", "1:31: the root_type must be a table"},
		{`file_identifier "AB";`, "1:17: a file_identifier has exactly 4 bytes"},
		{`include "a.fbs";`, "1:9: a schema with includes needs Load or LoadFS"},
		{`table T {} include "a.fbs";`, "1:12: includes must come before"},
		{deep.String(), "65:8: structs nest more than 64 deep"},
		{"namespace a" + strings.Repeat(".a", 200) + ";", "1:11: the name is longer than 255 bytes"},
		{strings.Repeat(" ", 8<<20+1), " the schema is larger than 8 MiB"},
	} {
		_, err := record.Parse("s.fbs", []byte(c[0]))
		fails(t, err, nil, "s.fbs:"+c[1])
	}
	for _, name := range []string{"offset64", "vector64"} {
		_, err := record.Parse("s.fbs", []byte("table T { a:[int] ("+name+"); }"))
		fails(t, err, errors.ErrUnsupported, "64-bit offsets ("+name+")")
	}
}

// testdata/compiled.bfbs is from: flatc --binary --schema --bfbs-builtins compiled.fbs
func TestCompiledSchema(t *testing.T) {
	text, compiled := must(record.Load("testdata/compiled.fbs")), must(record.Load("testdata/compiled.bfbs"))
	for _, pair := range [][2]*record.Schema{{text, compiled}, {compiled, text}} {
		_, changes := pair[0].CanRead(pair[1])
		equal(t, fmt.Sprint(changes), "[]")
	}
	const value = `{name: "a", mode: "Read Run", box: [[1, 2], 3], part_type: Label, part: "p", inner: {name: "b"}, big: Huge}`
	equal(t, string(encode(compiled.Root(), value)), string(encode(text.Root(), value)))
	equal(t, fmt.Sprint(compiled.Root().Field("ratio").Attribute("unit")), "%true")

	whole, random := must(os.ReadFile("testdata/compiled.bfbs")), rand.New(rand.NewPCG(3, 4))
	_, err := record.Parse("cut.bfbs", whole[:len(whole)/2])
	fails(t, err, record.ErrInvalid, "cut.bfbs: a damaged .bfbs")
	for range 800 {
		data := bytes.Clone(whole)
		data[random.IntN(len(data))] = byte(random.IntN(20) - 1)
		useSchema(t, data)
	}
}

// useSchema parses anything, and uses the schema if it is one.
func useSchema(t *testing.T, data []byte) {
	s, err := record.Parse("s", data)
	if err != nil {
		if _, is := errors.AsType[*record.SyntaxError](err); !is {
			t.Fatalf("not a SyntaxError: %v", err)
		}
		return
	}
	if _, changes := s.CanRead(s); changes != nil {
		t.Fatalf("the schema differs from itself: %v", changes)
	}
	var b record.Builder
	for _, typ := range s.Types() {
		for _, f := range typ.Fields() {
			_ = f.Default().String()
		}
		if typ.Kind() == record.KindTable {
			b.Start(typ)
			if buf, err := b.Finish(nil); err == nil {
				must(must(typ.Verify(buf)).AppendJSON(nil, record.Options{JSONPrintDefaults: true}))
			}
		}
	}
}

func FuzzSchema(f *testing.F) {
	for _, name := range []string{"game.fbs", "compiled.fbs", "compiled.bfbs"} {
		f.Add(must(os.ReadFile("testdata/" + name)))
	}
	f.Fuzz(useSchema)
}
