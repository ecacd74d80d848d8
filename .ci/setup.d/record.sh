#!/usr/bin/env bash
# Installs flatc for interop/record. Debian's is too old to take valid schemas.
set -euo pipefail

tools=${TARE_RECORD_TOOLS:-$HOME/.cache/tare-record}
if ! [ -x "$tools/bin/flatc" ]; then
  micromamba create --quiet --yes --prefix "$tools" --channel conda-forge flatbuffers=25.12.19
fi
