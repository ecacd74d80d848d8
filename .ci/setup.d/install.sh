#!/usr/bin/env bash
# Installs what .ci/install needs beside the tools of the camera and the server.
set -euo pipefail

packages=(bash-completion binutils git)
if ! dpkg -s "${packages[@]}" >/dev/null 2>&1; then
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${packages[@]}" >/dev/null
fi
