#!/bin/sh
# Prints a C file that holds the given modules of the Lua library.
# Each gets the library's private `require` as its argument, on its first line so that line numbers hold.
set -eu
echo '#include "bindings/binding.h"'
echo 'const lua_source lua_library[] = {'
for file in "$@"; do
    name=$(echo "$file" | sed -e 's|^scripts/||' -e 's|\.lua$||' -e 's|/init$||' -e 's|/|.|g')
    bytes=$({ printf 'local require = ... '; cat "$file"; } | od -An -v -tx1)
    echo "{\"$name\", (const char[]){"
    echo "$bytes" | sed "s/ \(..\)/'\\\\x\1',/g"
    echo "}, $(echo "$bytes" | wc -w)},"
done
echo '{0}};'
