package index

import (
	"unsafe"

	"github.com/tare/tare/cache/internal/arena"
)

func (ix *Index) newTable(depth uint8) (ref, error) {
	slot, _, err := ix.env.Tables.Take()
	if err != nil {
		return ref{}, err
	}
	t := (*table)(unsafe.Pointer(&ix.env.Tables.At(uint64(slot) * TableBytes)[0]))
	*t = table{}
	return ref{table: t, slot: slot, depth: depth}, nil
}

// split divides the table of hash by the next bit.
func (ix *Index) split(hash uint64) error {
	d := ix.dir.Load()
	lower := *d.lead(hash)
	if lower.depth == d.depth {
		if !ix.env.Budget.Take(len(d.refs) * refBytes) {
			return arena.ErrFull
		}
		d = ix.redirect(d.depth + 1)
	}
	upper, err := ix.newTable(lower.depth + 1)
	if err != nil {
		return err
	}
	lower.depth, lower.count = upper.depth, 0

	old := *lower.table
	for i := range old {
		// A ghost's half is unknown, so both keep it.
		lower.table[i] = bucket{ghosts: old[i].ghosts}
		upper.table[i].ghosts = old[i].ghosts
	}
	bit := uint64(1) << (64 - ix.env.ShardBits - uint(upper.depth))
	for s := range old.slots {
		h, half := ix.env.HashAt(s.Loc()), &lower
		if h&bit != 0 {
			half = &upper
		}
		half.table.insert(h, s.Loc(), s.Uses())
		half.count++
	}

	start, n := d.run(d.position(hash))
	fill(d.refs[start:start+n/2], lower)
	fill(d.refs[start+n/2:start+n], upper)
	if upper.depth == d.depth {
		d.deepest += 2
	}
	return nil
}

// merge joins the table of hash with its other half, if both are sparse.
func (ix *Index) merge(hash uint64) bool {
	d := ix.dir.Load()
	start, n := d.run(d.position(hash))
	if n == len(d.refs) {
		return false
	}
	kept, gone := d.refs[start], d.refs[start^n]
	if gone.depth != kept.depth || kept.count+gone.count > mergeEntries {
		return false
	}
	if gone.slot < kept.slot {
		// Keeping the lower address lets the arena empty from the top.
		kept, gone = gone, kept
	}
	for s := range gone.table.slots {
		kept.table.insert(ix.env.HashAt(s.Loc()), s.Loc(), s.Uses())
	}
	if kept.depth == d.depth {
		d.deepest -= 2
	}
	kept.count += gone.count
	kept.depth--
	fill(d.refs[start&^n:][:2*n], kept)
	ix.env.Tables.Put(gone.slot, TableBytes)

	for d.deepest == 0 {
		d = ix.redirect(d.depth - 1)
		ix.env.Budget.Give(len(d.refs) * refBytes)
	}
	return true
}

// redirect replaces the directory with one that is a level deeper or shallower.
func (ix *Index) redirect(depth uint8) *directory {
	old := ix.dir.Load()
	d := &directory{shift: 64 - ix.env.ShardBits - uint(depth), depth: depth, refs: make([]ref, 1<<depth)}
	for i := range d.refs {
		d.refs[i] = old.refs[uint64(i)<<old.depth>>depth]
		if d.refs[i].depth == depth {
			d.deepest++
		}
	}
	ix.dir.Store(d)
	return d
}

func fill(refs []ref, r ref) {
	for i := range refs {
		refs[i] = r
	}
}
