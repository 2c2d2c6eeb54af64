#!/usr/bin/env bash
# Installs the system's PoCL if no OpenCL device works. Usage: ensure-device.sh ACLRUN
set -euo pipefail
aclrun=$1
no_usable_device=3

status=0
report=$("$aclrun" devices 2>&1) || status=$?
[ "$status" -eq 0 ] && exit 0
echo "$report" >&2
[ "$status" -eq "$no_usable_device" ] || exit "$status"

echo "The embedded PoCL cannot serve here: it needs x86-64 Linux, ld, and a CPU older than Zen 5."
echo "The system's PoCL will be used instead."
bash "$(dirname "$0")/install-packages.sh" "pocl-opencl-icd binutils" "pocl binutils"
"$aclrun" devices
