#!/bin/sh
# Usage: run.sh SCRIPT [ARGUMENT]... Installs the peers into .peers on first use, then runs that script of this folder.
set -eu
here=$(dirname "$0")
if ! cmp -s "$here/requirements.txt" .peers/installed.txt; then
    echo "Installing the peers into .peers (several GB): $(tr '\n' ' ' < "$here/requirements.txt")"
    [ -x .peers/bin/python ] || python3 -m venv .peers
    .peers/bin/python -m pip install -q -r "$here/requirements.txt"
    cp "$here/requirements.txt" .peers/installed.txt
fi
script=$1
shift
exec .peers/bin/python "$here/$script" "$@"
