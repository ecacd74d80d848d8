package record

import (
	"bytes"
	"fmt"
	"slices"
)

// A Change is a difference between two schemas that bears on old records.
type Change struct {
	// Path names the type, field or member as the old schema does, if it has it.
	Path string `json:"path"`
	// Breaking means that an old record may be refused or misread. The other
	// changes matter only to JSON, and to programs that use the old names.
	Breaking bool   `json:"breaking"`
	Reason   string `json:"reason"`
}

// CanRead reports whether s reads every record that old can write, and finds
// the same values in it. It compares the root types and the tables that have
// the same name in both, and all that those lead to; types may be renamed freely.
func (s *Schema) CanRead(old *Schema) (bool, []Change) {
	c := comparison{seen: map[[2]*Type]bool{}, reached: map[*Type]bool{}}
	if s.identifier != "" && s.identifier != old.identifier {
		c.breaks("file_identifier", "was %q and is %q", old.identifier, s.identifier)
	}
	if old.root != nil && s.root != nil {
		c.pair(old.root, s.root)
	}
	for _, was := range old.types {
		if now := s.byName[was.name]; now != nil && was.kind == KindTable && now.kind == KindTable {
			c.pair(was, now)
		}
	}
	// A queue, as tables may form a chain of any length.
	for ; len(c.queue) > 0; c.queue = c.queue[1:] {
		switch was, now := c.queue[0][0], c.queue[0][1]; was.kind {
		case KindTable:
			c.table(was, now)
		case KindStruct:
			c.structure(was, now)
		default:
			c.members(was, now)
		}
	}
	for _, was := range old.types {
		// With no root_type, any table may be a record's root.
		if was.kind == KindTable && !c.reached[was] && (old.root == nil || was == old.root) {
			c.breaks(was.name, "was removed")
		}
	}
	return !slices.ContainsFunc(c.changes, func(c Change) bool { return c.Breaking }), c.changes
}

type comparison struct {
	queue   [][2]*Type
	seen    map[[2]*Type]bool
	reached map[*Type]bool // old types
	changes []Change
}

func (c *comparison) breaks(path, format string, args ...any) {
	c.changes = append(c.changes, Change{path, true, fmt.Sprintf(format, args...)})
}

func (c *comparison) note(path, format string, args ...any) {
	c.changes = append(c.changes, Change{path, false, fmt.Sprintf(format, args...)})
}

// pair reports whether two types are of one shape, and queues their contents.
func (c *comparison) pair(was, now *Type) bool {
	switch {
	case was.kind != now.kind || was.length != now.length || was.tag != nil && was.tag.kind != now.tag.kind:
		return false
	case was.elem != nil:
		return c.pair(was.elem, now.elem)
	}
	if both := [2]*Type{was, now}; was.schema != nil && now.schema != nil && !c.seen[both] {
		c.seen[both], c.reached[was], c.queue = true, true, append(c.queue, both)
	}
	return true
}

func (c *comparison) types(path string, was, now *Type) bool {
	describe := func(t *Type) string {
		switch base := t.base(); {
		case base.tag != nil:
			return fmt.Sprintf("%v (union of %v)", t, base.tag.kind)
		case base.schema != nil:
			return fmt.Sprintf("%v (%v)", t, base.kind)
		}
		return t.String()
	}
	same := c.pair(was, now)
	if !same {
		c.breaks(path, "was %s and is %s", describe(was), describe(now))
	}
	return same
}

func (c *comparison) table(was, now *Type) {
	for _, f := range was.Fields() {
		switch {
		case c.moved(f, now):
		case int(f.id) >= len(now.fields):
			c.breaks(f.String(), "was removed; mark it deprecated instead")
		case now.fields[f.id].isTag():
			c.breaks(f.String(), "its id is now taken by the union %s", now.fields[f.id].tagged.name)
		default:
			c.field(f, now.fields[f.id])
		}
	}
	for _, f := range now.required {
		if int(f.id) >= len(was.fields) || !was.fields[f.id].required {
			c.breaks(was.name+"."+f.name, "is required, and old records may lack it")
		}
	}
	c.key(was, now)
}

// moved reports a field whose name has another id in now.
func (c *comparison) moved(f *Field, now *Type) bool {
	namesake := now.Field(f.name)
	if namesake == nil || namesake.id == f.id {
		return false
	}
	// Giving a retired field's name to its successor is a way to change a type.
	if int(f.id) < len(now.fields) && now.fields[f.id].deprecated && int(namesake.id) >= len(f.owner.fields) {
		return false
	}
	c.breaks(f.String(), "moved from id %d to id %d", f.id, namesake.id)
	return true
}

func (c *comparison) key(was, now *Type) {
	if now.key != nil && (was.key == nil || was.key.id != now.key.id) {
		c.breaks(was.name+"."+now.key.name, "became the key, and old vectors are not sorted by it")
	}
}

func (c *comparison) field(was, now *Field) {
	path := was.String()
	if !c.types(path, was.typ, now.typ) {
		return
	}
	if was.name != now.name {
		c.note(path, "was renamed to %s", now.name)
	}
	switch {
	case now.deprecated && !was.deprecated:
		c.note(path, "is deprecated")
	case now.deprecated:
	case was.optional != now.optional || was.defaultBits != now.defaultBits || !bytes.Equal(was.defaultText, now.defaultText):
		c.breaks(path, "its default was %s and is %s", was.spellDefault(), now.spellDefault())
	}
	switch {
	case was.nested != nil && now.nested != nil:
		c.pair(was.nested, now.nested)
	case now.nested != nil || now.flex && !was.flex:
		c.breaks(path, "became a nested_flatbuffer or a flexbuffer, and old records may hold other bytes")
	}
}

func (f *Field) spellDefault() string {
	switch {
	case f.optional:
		return "null"
	case f.typ.kind == KindString:
		return fmt.Sprintf("%q", f.defaultText)
	}
	return f.Default().String()
}

func (c *comparison) structure(was, now *Type) {
	if len(was.fields) != len(now.fields) || was.size != now.size || was.align != now.align {
		const layout = "%d fields in %d bytes aligned to %d"
		c.breaks(was.name, "had "+layout+", and has "+layout, len(was.fields), was.size, was.align, len(now.fields), now.size, now.align)
		return
	}
	for i, f := range was.fields {
		if !c.moved(f, now) {
			c.field(f, now.fields[i])
		}
	}
	c.key(was, now)
}

func (c *comparison) members(was, now *Type) {
	for _, m := range was.members {
		path, same, namesake := was.name+"."+m.name, now.memberOf(m.bits), now.Member(m.name)
		switch {
		case namesake != nil && namesake != same:
			c.breaks(path, "was %d and is %d", m.Value(), namesake.Value())
		case same == nil:
			c.breaks(path, "was removed")
		case m.typ != nil && !c.types(path, m.typ, same.typ):
		case namesake == nil:
			c.note(path, "was renamed to %s", same.name)
		}
	}
}
