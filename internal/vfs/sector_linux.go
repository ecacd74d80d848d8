package vfs

import "golang.org/x/sys/unix"

// DirectReadAlign returns what the offset and the length of a direct read of f
// really must be a multiple of. It divides DirectAlign, and is often 512.
func DirectReadAlign(f File) int {
	var st unix.Statx_t
	if file, ok := f.(osFile); ok && unix.Statx(int(file.Fd()), "", unix.AT_EMPTY_PATH, unix.STATX_DIOALIGN, &st) == nil {
		if n := int(max(st.Dio_offset_align, st.Dio_mem_align)); n > 0 && DirectAlign%n == 0 {
			return n
		}
	}
	return DirectAlign
}
