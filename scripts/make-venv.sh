#!/usr/bin/env bash
# Makes a virtual environment. Usage: make-venv.sh PYTHON FOLDER
set -euo pipefail
python=$1

if ! "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))'; then
  echo "aclrun needs Python 3.11 or later, and $python is not. Name another: make PYTHON=python3.12" >&2
  exit 1
fi
# Debian and Ubuntu ship this part of Python separately.
if ! "$python" -c 'import ensurepip' 2>/dev/null; then
  version=$("$python" -c 'import sys; print("%d.%d" % sys.version_info[:2])')
  bash "$(dirname "$0")/install-packages.sh" "python$version-venv" python3-pip
fi
"$python" -m venv "$2"
