package gobin

// At returns up to n bytes of the file that are loaded at addr.
func (b *Binary) At(addr, n uint64) []byte { return b.at(addr, n) }
