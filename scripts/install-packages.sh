#!/usr/bin/env bash
# Installs system packages. Usage: install-packages.sh "DEBIAN NAMES" "FEDORA NAMES"
set -euo pipefail
read -ra debian <<<"$1"
read -ra fedora <<<"$2"

as_root() {
  if [ "$EUID" -eq 0 ]; then
    "$@"
  elif command -v sudo >/dev/null; then
    sudo "$@"
  else
    echo "There is no sudo here. Run this as root, then try again: $*" >&2
    exit 1
  fi
}

if command -v apt-get >/dev/null; then
  echo "Installing ${debian[*]} with apt-get."
  # One unreachable source fails the update, though the others may have what is needed.
  as_root apt-get update -qq || true
  as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${debian[@]}"
elif command -v dnf >/dev/null; then
  echo "Installing ${fedora[*]} with dnf."
  as_root dnf install -y -q "${fedora[@]}"
else
  echo "There is no apt-get or dnf here. Install what Debian calls ${debian[*]}, then try again." >&2
  exit 1
fi
