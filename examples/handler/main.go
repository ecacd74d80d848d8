// Command handler serves one small endpoint twice: as it was first written, and
// after following the advice of `tare allocs`. docs/allocs.md walks through it.
//
//	curl localhost:8080/before/apple,pear
//	curl localhost:8080/after/apple,pear
package main

import (
	"flag"
	"log"
	"net/http"
	_ "net/http/pprof" // for tare allocs --profile
	"time"
)

// prices are in cents.
var prices = map[string]int{"apple": 340, "pear": 415, "plum": 520, "fig": 1290, "quince": 675}

func main() {
	listen := flag.String("listen", "127.0.0.1:8080", "the address to serve on")
	flag.Parse()
	http.Handle("/before/", http.StripPrefix("/before/", http.HandlerFunc(before)))
	http.Handle("/after/", http.StripPrefix("/after/", http.HandlerFunc(after)))
	server := http.Server{Addr: *listen, ReadHeaderTimeout: 5 * time.Second}
	log.Fatal(server.ListenAndServe())
}
