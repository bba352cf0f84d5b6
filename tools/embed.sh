#!/bin/sh
# Usage: embed.sh lua_library|program_library|device_sources FILE...
# Prints a C file that holds the files in a table of that name.
set -eu
table=$1
shift
if [ "$table" != device_sources ]; then
    echo '#include "bindings/binding.h"'
    echo "const lua_source ${table}[] = {"
    naming='s|^scripts/||; s|\.lua$||; s|/init$||; s|/|.|g'
    # A module gets the library's private `require` as its argument, on its first line so that line numbers hold.
    prefix='local require = ... '
else
    echo '#include "runtime/cuda/compile.h"'
    echo 'const device_source device_sources[] = {'
    naming='s|^runtime/include/||'
    prefix=
fi
for file in "$@"; do
    bytes=$({ printf %s "$prefix"; cat "$file"; } | od -An -v -tx1)
    echo "{\"$(echo "$file" | sed "$naming")\", (const char[]){"
    echo "$bytes" | sed "s/ \(..\)/'\\\\x\1',/g"
    echo "0}, $(echo "$bytes" | wc -w)},"
done
echo '{0}};'
