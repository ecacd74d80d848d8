package record_test

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"github.com/tare/tare/record"
)

func writeHero(d record.Draft) {
	// In no order, and with drafts left open.
	bow, grid := h.weapons.Append(d), h.grid.Edit(d)
	h.name.Set(d, "first")
	h.name.SetBytes(d, []byte("Cy"))
	h.weaponName.Set(h.weapons.Append(d), "axe")
	h.weaponName.Set(bow, "bow")
	h.weapons.SortByKey(d)
	h.hp.Set(d, 100)
	h.alive.Set(d, false)
	h.gold.Set(d, 1)
	h.gold.Clear(d)
	h.cells.Set(grid, []int16{4, 5, -6})
	h.lit.Set(grid, []bool{true, false})
	h.visible.Set(grid, true)
	h.y.Set(h.corners.Edit(grid, 1), 2)
	h.x.Set(h.origin.Edit(grid), 3)
	h.gear.SetString(d, gear("Note"), "replaced")
	h.x.Set(h.gear.Edit(d, gear("Spot")), 1)
	h.y.Set(h.gear.Edit(d, gear("Spot")), 2)
	h.scores.Set(d, []int64{0x5a5a})
	h.flags.Set(d, nil)
	h.tags.Set(d, []string{"a", "b", "c"})
	h.tags.Truncate(d, 2)
	for _, tag := range []string{"d", "e", "f"} {
		h.tags.Append(d, tag)
	}
	for _, level := range []uint8{9, 2, 5} {
		h.level.Set(h.ranks.Append(d), level)
	}
	h.ranks.SortByKey(d)
	h.path.Truncate(d, 0)
	h.bag.AppendString(d, gear("Note"), "n")
	h.level.Set(h.bag.Append(d, gear("Badge")), 1)
	h.name.Set(h.friend.Edit(d), "Di")
}

func TestBuilderWrites(t *testing.T) {
	var b record.Builder
	for range 2 {
		writeHero(b.Start(hero))
		buf := must(b.Finish([]byte("kept")))
		equal(t, string(buf[:4]), "kept")
		equal(t, decode(hero, buf[4:]), "{name:Cy,hp:100,alive:false,"+
			"grid:{visible:true,corners:[{x:0.0,y:0.0},{x:0.0,y:2.0}],cells:[4,5,-6],lit:[true,false],origin:{x:3.0,y:0.0}},"+
			"gear_type:Spot,gear:{x:1.0,y:2.0},scores:[23130],flags:[],tags:[a,b,d,e,f],path:[],"+
			"ranks:[{level:2},{level:5},{level:9}],weapons:[{name:axe},{name:bow}],"+
			"bag_type:[Note,Badge],bag:[n,{level:1}],friend:{name:Di}}")
		equal(t, bytes.Index(buf[4:], []byte("ZZ"))%32, 0) // scores has force_align
	}
}

func TestFinishRefuses(t *testing.T) {
	b := record.Builder{Options: record.Options{MaxBytes: 400, MaxDepth: 2}}
	for _, c := range []struct {
		build func(record.Draft)
		kind  error
		want  string
	}{
		{func(d record.Draft) { h.weapons.Append(d) }, record.ErrInvalid, "Hero.weapons[0].name: it is required"},
		{func(d record.Draft) { h.title.Set(d, "\xff") }, record.ErrInvalid, "Hero.title: the string is not UTF-8"},
		{func(d record.Draft) { h.cells.Set(h.grid.Edit(d), []int16{1}) }, record.ErrInvalid, "has 3 elements, not 1"},
		{func(d record.Draft) { h.saved.Set(d, []byte("junk")) }, record.ErrInvalid, "not a Game.Hero"},
		{func(d record.Draft) { h.extra.Set(d, []byte("junk")) }, record.ErrInvalid, "FlexBuffer"},
		{func(d record.Draft) { h.scores.Set(d, make([]int64, 51)) }, record.ErrLimit, "MaxBytes"},
		{func(d record.Draft) { h.tags.Set(d, make([]string, 50)) }, record.ErrLimit, "MaxBytes"},
		{func(d record.Draft) { h.friend.Edit(h.friend.Edit(d)) }, record.ErrLimit, "MaxDepth"},
	} {
		d := b.Start(hero)
		h.name.Set(d, "x")
		c.build(d)
		out, err := b.Finish([]byte("kept"))
		fails(t, err, c.kind, c.want)
		equal(t, string(out), "kept")
	}
	_, err := b.Finish(nil)
	fails(t, err, nil, "needs a Start")

	wide := schemaOf(`struct S { a:[long:5000]; } table T { a:S; b:S; }`).Root()
	var first, second record.ObjectField
	ok(t, first.Bind(wide, "a"))
	ok(t, second.Bind(wide, "b"))
	b.Options = record.Options{}
	d := b.Start(wide)
	first.Edit(d)
	second.Edit(d)
	_, err = b.Finish(nil)
	fails(t, err, record.ErrLimit, "65535 bytes that a table holds")
}

func TestEditKeepsTheRestAndNoTrace(t *testing.T) {
	var b record.Builder
	buf := fullHero()
	before := decode(hero, buf)
	must(b.Edit(must(hero.Open(buf))))
	equal(t, decode(hero, must(b.Finish(nil))), before)

	d := must(b.Edit(must(hero.Open(buf))))
	clear(buf) // Edit took a copy
	h.hp.Clear(d)
	h.x.Set(h.corners.Edit(h.grid.Edit(d), 0), 9)
	h.weaponName.Set(h.weapon.Edit(d), "wand")
	h.tags.Append(d, "three")
	h.damage.Set(h.weapons.Edit(d, 0), 1)
	h.x.Set(h.bag.Edit(d, 3, gear("Spot")), 6)
	h.level.Set(h.bag.Edit(d, 0, gear("Badge")), 4)
	buf = must(b.Finish(buf[:0]))
	equal(t, decode(hero, buf), strings.NewReplacer(
		"hp:-7,", "", "{x:1.0,y:2.5}", "{x:9.0,y:2.5}", "staff", "wand", ",two]", ",two,three]", "{name:axe}", "{name:axe,damage:1}",
		"x:7.0", "x:6.0", "[Note,", "[Badge,", "hello", "{level:4}").Replace(before))
	equal(t, bytes.Contains(buf, []byte("staff")), false)
}

func TestCopyAcrossRecords(t *testing.T) {
	var b record.Builder
	source := must(hero.Open(fullHero()))
	d := must(b.Edit(h.friend.Get(source)))
	ok(t, h.weapon.Copy(d, h.weapons.Get(source).At(1)))
	ok(t, h.weapons.AppendCopy(d, h.weapon.Get(source)))
	h.damage.Set(h.weapons.Edit(d, 0), 1)
	ok(t, h.ranks.AppendCopy(d, h.ranks.Get(source).At(0)))
	grid := h.grid.Edit(d)
	ok(t, h.origin.Copy(grid, h.corners.Get(h.grid.Get(source)).At(0)))
	ok(t, h.friend.Copy(d, h.friend.Get(h.friend.Get(source))))
	clear(source.Record())
	equal(t, decode(hero, must(b.Finish(nil))), "{name:Bo,"+
		"grid:{visible:false,corners:[{x:0.0,y:0.0},{x:0.0,y:0.0}],cells:[0,0,0],lit:[false,false],origin:{x:1.0,y:2.5}},"+
		"weapon:{name:bow,damage:2},ranks:[{level:1}],weapons:[{name:staff,damage:1}]}")
}

func TestMutate(t *testing.T) {
	buf := encode(hero, `{name: "x", hp: 1, alive: false, path: [[1, 2]]}`)
	o := must(hero.Open(buf))
	equal(t, h.hp.Mutate(o, -2) && h.alive.Mutate(o, true) && h.y.Mutate(h.path.Get(o).At(0), 5), true)
	equal(t, h.gold.Mutate(o, 1), false)
	equal(t, decode(hero, buf), "{name:x,hp:-2,alive:true,path:[{x:1.0,y:5.0}]}")
}

func TestVtablesAreShared(t *testing.T) {
	const fields = 12
	var schema, items strings.Builder
	for i := range fields {
		fmt.Fprintf(&schema, "f%d:int;", i)
	}
	for set := range 1 << fields {
		items.WriteString("{")
		for i := range fields {
			fmt.Fprintf(&items, "f%d:%d,", i, set>>i&1)
		}
		items.WriteString("},")
	}
	root := schemaOf("table I {" + schema.String() + "} table T { a:[I]; b:[I]; }").Root()
	once, twice := encode(root, "{a:["+items.String()+"]}"), encode(root, "{a:["+items.String()+"], b:["+items.String()+"]}")
	// On average an offset, a vtable's offset, and half of the fields.
	if added, want := len(twice)-len(once), (8+2*fields)<<fields; added > want+16 {
		t.Errorf("the second vector takes %d bytes, not %d", added, want)
	}
	list := strings.TrimSuffix(strings.TrimPrefix(decode(root, once), "{a:"), "}")
	equal(t, decode(root, twice) == "{a:"+list+",b:"+list+"}", true)
}

func TestAVectorOfStringsChangesAfterItIsSet(t *testing.T) {
	var b record.Builder
	d := b.Start(hero)
	h.name.Set(d, "n")
	h.tags.Set(d, []string{"", "four", "é", "gone"})
	h.tags.Truncate(d, 3)
	h.tags.Append(d, "last")
	equal(t, decode(hero, must(b.Finish(nil))), "{name:n,tags:[,four,é,last]}")
}

func TestEveryByteOfAStringIsChecked(t *testing.T) {
	var b record.Builder
	for size := range 26 {
		for at := range size {
			text := []byte(strings.Repeat("a", size))
			text[at] = 0x80
			h.name.SetBytes(b.Start(hero), text)
			_, err := b.Finish(nil)
			fails(t, err, record.ErrInvalid, "Hero.name: the string is not UTF-8")
			h.tags.Set(b.Start(hero), []string{"a", string(text)})
			_, err = b.Finish(nil)
			fails(t, err, record.ErrInvalid, "Hero.tags: the string is not UTF-8")
		}
	}
}

// Padding must not show an earlier record, even one that failed.
func TestABuilderLeavesNoTraceOfItsLastRecord(t *testing.T) {
	var used, fresh record.Builder
	d := used.Start(hero)
	h.title.Set(d, strings.Repeat("secret", 1000))
	_, err := used.Finish(nil)
	fails(t, err, record.ErrInvalid, "required")
	writeHero(used.Start(hero))
	writeHero(fresh.Start(hero))
	equal(t, string(must(used.Finish(nil))), string(must(fresh.Finish(nil))))
}
