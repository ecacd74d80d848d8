package server

import (
	"io"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

// maxHTTPConns keeps the HTTP listener's memory within the server's base. It is
// for a few scrapers and probes, which wait their turn beyond this.
const maxHTTPConns = 16

// httpServer serves counts and health. It has no route to any key.
func (s *Server) httpServer() *http.Server {
	registry := prometheus.NewRegistry()
	registry.MustRegister(metrics{s}, collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	mux := http.NewServeMux()
	// A compressor would cost a MiB, to save a few KiB.
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{DisableCompression: true}))
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ok\n") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if s.draining.Load() {
			http.Error(w, "draining", http.StatusServiceUnavailable)
			return
		}
		_, _ = io.WriteString(w, "ok\n")
	})
	server := &http.Server{
		Handler: mux, MaxHeaderBytes: 8 << 10, ReadTimeout: 2 * time.Second, WriteTimeout: 5 * time.Second,
		ErrorLog: slog.NewLogLogger(s.state.Log.Handler(), slog.LevelWarn),
	}
	server.SetKeepAlivesEnabled(false)
	return server
}

// serveHTTP serves at most maxHTTPConns at a time, until the server is closed.
func serveHTTP(server *http.Server, ln net.Listener) {
	slots := make(chan struct{}, maxHTTPConns)
	server.ConnState = func(_ net.Conn, state http.ConnState) {
		switch state {
		case http.StateNew: // called from the loop that accepts
			slots <- struct{}{}
		case http.StateClosed:
			<-slots
		}
	}
	_ = server.Serve(ln) // it retries what can be retried, and returns at Close
}
