// Package implicit lets governor/auto mark the governor that it started, without
// a public way to do so.
package implicit

import "sync/atomic"

// Running is true while the running governor is the one that auto started.
var Running atomic.Bool
