// Package series caches time series in a few bytes a point.
//
// [AppendChunk] and [DecodeChunk] are a codec that is exact to the bit. A [Cache]
// keeps such chunks in a [cache.Cache], in front of the caller's own database:
// it cuts each series into windows of time, and a range query loads only the
// windows that it lacks.
//
// # Promises
//
// A result is complete, or it is an error. Each window is one entry, so eviction
// costs a load and changes no answer. An empty window is an entry too.
//
// Callers who want the same window at the same time share one load.
//
// Once [Cache.Invalidate] returns, no later query sees what was loaded before it
// was called, even if that load had not finished.
//
// A window that could still get points is kept for at most [Options.RecentTTL]
// from the start of its load, or for as long as the load takes.
//
// All that a Cache knows is in its entries, whose keys hold the format's version
// and the size of a window. So they stay right on disk and across a restart.
package series
