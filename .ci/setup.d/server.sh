#!/usr/bin/env bash
# Installs what interop/server runs beside tare-cache, and the C compiler that
# the race detector needs.
set -euo pipefail

packages=(gcc libc6-dev openssl redis-server redis-tools memcached libmemcached-tools nutcracker python3-redis python3-pymemcache)
if ! dpkg -s "${packages[@]}" >/dev/null 2>&1; then
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${packages[@]}" >/dev/null
fi
