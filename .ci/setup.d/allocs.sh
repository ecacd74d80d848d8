#!/usr/bin/env bash
# Fetches the modules whose benchmarks interop/allocs and bench/allocs profile.
# The other releases of Go and the emulator come from inspect.sh.
set -euo pipefail

go -C "$(dirname "$0")/../../interop/allocs/testdata/modules" list -test -deps \
  github.com/valyala/fasthttp github.com/prometheus/common/expfmt >/dev/null
