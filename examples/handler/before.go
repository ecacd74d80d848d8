package main

import (
	"fmt"
	"net/http"
	"strings"
)

type item struct {
	name  string
	cents int
}

func lookUp(name string) *item {
	if cents, ok := prices[name]; ok {
		return &item{name, cents}
	}
	return nil
}

// before writes the price of each known name in the path, which lists them with commas.
func before(w http.ResponseWriter, r *http.Request) {
	var items []*item
	for _, name := range strings.Split(r.URL.Path, ",") {
		if it := lookUp(name); it != nil {
			items = append(items, it)
		}
	}
	body := ""
	for _, it := range items {
		body += fmt.Sprintf("%s %d\n", it.name, it.cents)
	}
	_, _ = w.Write([]byte(body))
}
