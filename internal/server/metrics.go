package server

import "github.com/prometheus/client_golang/prometheus"

// metrics reads the server's own counts at each scrape, so that requests pay
// nothing for them.
type metrics struct{ s *Server }

func (m metrics) Describe(out chan<- *prometheus.Desc) { prometheus.DescribeByCollect(m, out) }

func (m metrics) Collect(out chan<- prometheus.Metric) {
	state := m.s.state
	st, conns := state.Keys.Stats(), state.Hub.Stats()
	const gauge, counter = prometheus.GaugeValue, prometheus.CounterValue
	for _, metric := range []struct {
		kind       prometheus.ValueType
		name, help string
		value      int64
	}{
		{gauge, "memory_limit_bytes", "The memory of the whole process.", state.Ledger.Total()},
		{gauge, "capacity_bytes", "What is left of it for the cache.", st.MaxBytes},
		{gauge, "used_bytes", "Memory that the cache holds.", st.UsedBytes},
		{gauge, "payload_bytes", "The lengths of all keys and values.", st.PayloadBytes},
		{gauge, "client_bytes", "Memory charged for connections and requests.", state.Ledger.ClientBytes()},
		{gauge, "entries", "Keys in the cache.", st.Entries},
		{counter, "hits_total", "Reads that found their key.", st.Hits},
		{counter, "misses_total", "Reads that did not.", st.Misses},
		{counter, "evictions_total", "Live keys removed to make room.", st.Evictions},
		{counter, "expirations_total", "Keys removed after their time.", st.Expirations},
		{gauge, "connections", "Open connections.", conns.Open},
		{counter, "connections_accepted_total", "Connections accepted.", conns.Accepted},
		{counter, "connections_refused_total", "Connections refused for lack of room.", conns.Refused},
		{counter, "connections_dropped_total", "Connections ended for stalling while memory was short.", conns.Dropped},
		{counter, "received_bytes_total", "Bytes read from clients.", conns.BytesIn},
		{counter, "sent_bytes_total", "Bytes written to clients.", conns.BytesOut},
	} {
		desc := prometheus.NewDesc("tare_cache_"+metric.name, metric.help, nil, nil)
		out <- prometheus.MustNewConstMetric(desc, metric.kind, float64(metric.value))
	}
	commands := prometheus.NewDesc("tare_cache_commands_total", "Commands served.", []string{"protocol"}, nil)
	out <- prometheus.MustNewConstMetric(commands, counter, float64(m.s.redis.Commands.Load()), "redis")
	out <- prometheus.MustNewConstMetric(commands, counter, float64(m.s.memcached.Commands.Load()), "memcached")
}
