package main

import (
	"net/http"
	"strconv"
	"strings"

	"github.com/tare/tare/bufpool"
)

// after answers as before does, and allocates nothing.
func after(w http.ResponseWriter, r *http.Request) {
	body := bufpool.Get()
	defer bufpool.Put(body)
	for name := range strings.SplitSeq(r.URL.Path, ",") {
		if cents, ok := prices[name]; ok {
			_, _ = body.Write(appendItem(body.AvailableBuffer(), item{name, cents}))
		}
	}
	_, _ = w.Write(body.Bytes())
}

func appendItem(dst []byte, it item) []byte {
	dst = append(append(dst, it.name...), ' ')
	return append(strconv.AppendInt(dst, int64(it.cents), 10), '\n')
}
