#!/bin/sh
# Usage: assemble.sh BUILD [CASES]. Gathers into BUILD/bundle all that `check` needs, in the repository's layout.
set -eu
build=$1
cases=${2:-}
most_bytes=40000000

# A bundle that is incomplete, or too large, never gets the final name.
bundle=$build/bundle.partial
rm -rf "$build/bundle" "$bundle"
trap 'rm -rf "$bundle"' EXIT
mkdir -p "$bundle/bin" "$bundle/lua" "$bundle/lib/lua" "$bundle/share/lua"

fail() {
    echo "bundle: $*" >&2
    exit 1
}

# Usage: add_binary FILE PLACE WAY_TO_LIB. An RPATH finds its libraries, so that ours reach no other program, as they
# would through LD_LIBRARY_PATH.
add_binary() {
    mkdir -p "$(dirname "$bundle/$2")"
    strip --strip-debug -o "$bundle/$2" "$1"
    patchelf --force-rpath --set-rpath "\$ORIGIN/$3" "$bundle/$2"
    ldd "$1" | while read -r name _ path _; do
        case $name in
        linux-vdso* | */ld-linux* | libc.so* | libm.so* | libdl.so* | libpthread.so* | librt.so*) ;;
        *) [ -e "$bundle/lib/$name" ] || (add_binary "$path" "lib/$name" .) ;;
        esac
    done
}

add_binary "$build/bin/neap" bin/neap ../lib
add_binary "$build/bin/c-tests" bin/c-tests ../lib
add_binary "$build/bin/bench-runner" bin/bench-runner ../lib
add_binary "$build/lua/neap.so" lua/neap.so ../lib
add_binary "$(command -v luajit)" bin/luajit ../lib

c_modules=$(pkg-config --variable=libdir luajit)/lua/5.1
add_binary "$c_modules/lfs.so" lib/lua/lfs.so ..
add_binary "$c_modules/system/core.so" lib/lua/system/core.so ../..
add_binary "$c_modules/term/core.so" lib/lua/term/core.so ../..
for module in busted cliargs dkjson luassert mediator pl say system term; do
    found=
    for path in "/usr/share/lua/5.1/$module" "/usr/share/lua/5.1/$module.lua"; do
        [ ! -e "$path" ] || { cp -RL "$path" "$bundle/share/lua/" && found=1; }
    done
    [ -n "$found" ] || fail "the Lua module $module is not in /usr/share/lua/5.1"
done
cp -RL "$(luajit -e 'print(package.searchpath("jit.vmdef", package.path):match "(.*)/")')" "$bundle/share/lua/"
cp -L "$(command -v busted)" "$bundle/bin/busted"

cp -RL --parents .busted README.md docs spec/*.lua spec/support scripts/examples scripts/bench/gpu \
    scripts/bench/*.lua scripts/bench/*.py tools/bundle/*.lua "$bundle"
rm -rf "$bundle/scripts/examples/fashion_mnist.lua" "$bundle/scripts/bench/gpu/__pycache__"
cp tools/bundle/check "$bundle/check"
commit=$(git describe --always --dirty 2>/dev/null || echo "an unknown commit")
echo "$commit, built with $(getconf GNU_LIBC_VERSION)" > "$bundle/VERSION"

if [ -n "$cases" ]; then
    [ -f "$cases/run.lua" ] || fail "CASES is $cases, which holds no run.lua"
    mkdir "$bundle/cases"
    cp -L --no-preserve=mode "$cases/run.lua" "$cases"/*.jsonl "$bundle/cases"
else
    echo "bundle: it has no case files; CASES=dir adds them"
fi

bytes=$(du -sb "$bundle" | cut -f1)
[ "$bytes" -lt "$most_bytes" ] || fail "it takes $bytes bytes, but must stay under $most_bytes"
mv "$bundle" "$build/bundle"
echo "$build/bundle takes $((bytes / 1000000)) MB. Copy it to a GPU host, and run its check."
