package record

// In JSON a union is two fields, such as "gear_type": "Sword" and "gear": {...}.
// Writers that sort their keys put the type last, so a value whose type is not
// known yet is skipped, and parsed when its table ends.

// unions parses a union, or a vector of them, whose tags have been parsed.
func (r *jsonReader) unions(f *Field, tags cell, depth int) cell {
	b, start := r.b, r.Tok.Offset
	if f.typ.kind == KindUnion {
		return r.union(f, f.typ.memberOf(tags.bits), depth)
	}
	if tags.state != staged || r.Err() != nil {
		r.Fail(start, "%s needs %s beside it", f.name, f.tags.name)
		return cell{}
	}
	union, mark := f.typ.elem, len(b.stack)
	r.openArray(f)
	r.exactly(r.tagCount(tags), start, f.name, func(i int) {
		size := int(union.tag.size)
		tag := getBits(r.w.from(uint32(tags.bits))[offsetBytes+i*size:][:size])
		c := r.union(f, union.memberOf(tag), depth)
		b.stack = append(b.stack, c)
	})
	ref := r.w.list(f, b.stack[mark:], nil)
	b.stack = b.stack[:mark]
	return r.written(start, ref)
}

func (r *jsonReader) tagCount(tags cell) int { return int(le.Uint32(r.w.from(uint32(tags.bits)))) }

// union parses the member m, which is nil for NONE.
func (r *jsonReader) union(f *Field, m *Member, depth int) cell {
	start := r.Tok.Offset
	if m == nil {
		if r.b.Options.JSONDropUnknown { // which turns an unknown member into NONE
			r.skip(depth)
		} else if !r.Next().Is("null") {
			r.Fail(start, "%s is NONE, so %s can only be null", f.tags.name, f.name)
		}
		return cell{state: cleared}
	}
	c := r.value(f, m.typ, depth)
	if m.typ.kind != KindStruct {
		return c
	}
	ref := r.w.raw(r.b.data[c.bits:], m.typ.align)
	r.b.data = r.b.data[:c.bits]
	return r.written(start, ref)
}

// finishUnions parses the deferred unions of the table at start.
func (r *jsonReader) finishUnions(t *Type, mark, start, depth int) {
	b, resume := r.b, r.Tok.Offset
	for id, f := range t.fields {
		if f.tags == nil || r.Err() != nil {
			continue
		}
		switch c, tags := b.stack[mark+id], b.stack[mark+id-1]; {
		case c.state == deferred:
			if tags.state == inherited {
				tags = r.earlierTag(f, mark, int(c.bits))
			}
			r.Seek(int(c.bits))
			c = r.unions(f, tags, depth)
			b.stack[mark+id], b.stack[mark+id-1] = c, tags
		case c.state != staged && f.typ.kind == KindVector && tags.state == staged && r.tagCount(tags) > 0:
			r.Fail(start, "%s needs %s beside it", f.tags.name, f.name)
		}
	}
	if r.Tok.Offset != resume {
		r.Seek(resume)
	}
}

// earlierTag stands in for a type that was left out. Flatc takes that of an
// earlier field of the same union, and its own test data relies on it.
func (r *jsonReader) earlierTag(f *Field, mark, offset int) cell {
	for id := int(f.id) - 2; id >= 0 && f.typ.kind == KindUnion; id-- {
		if c := r.b.stack[mark+id]; f.owner.fields[id].typ == f.tags.typ && c.state == staged {
			return c
		}
	}
	r.Fail(offset, "%s needs %s beside it", f.name, f.tags.name)
	return cell{}
}
