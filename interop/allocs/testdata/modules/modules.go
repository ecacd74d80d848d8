// Package modules pins the outside modules whose benchmarks are profiled.
package modules

import (
	_ "github.com/prometheus/common/expfmt"
	_ "github.com/valyala/fasthttp"
)
