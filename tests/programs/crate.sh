#!/bin/sh
# crate.sh install|run NAME VERSION ARGUMENT...: a crate's own tests, from crates.io.
set -eu
action=$1 name=$2 version=$3
shift 3
export CARGO_TARGET_DIR="$INSTALLED/target" CARGO_PROFILE_DEV_DEBUG=0 CARGO_INCREMENTAL=0
source=$INSTALLED/$name-$version

if [ "$action" = install ] && [ ! -d "$source" ]; then
    mkdir src
    : >src/lib.rs
    printf '[package]\nname = "fetch"\nedition = "2021"\n[workspace]\n[dependencies]\n%s = "=%s"\n' \
        "$name" "$version" >Cargo.toml
    cargo vendor --quiet
    # Its helper crates must use this copy too.
    printf '\n[workspace]\n[patch.crates-io]\n%s = { path = "." }\n' "$name" >>"vendor/$name/Cargo.toml"
    rm -f "vendor/$name/Cargo.lock"
    mv "vendor/$name" "$source"
fi

cd "$source"
case $action in
install) exec cargo test --no-run "$@" ;;
run) exec cargo test --offline --no-fail-fast "$@" 2>&1 ;;
esac
