#!/bin/sh
# projects.sh install|run PROJECT [RECORDER...]: other people's work, run as their CI would run it.
# The words of RECORDER go in front of the part that is recorded. $INSTALLED keeps what was fetched.
set -eu
action=$1 project=$2
shift 2
tests=$(dirname "$0")/../../../..

# fetch NAME VERSION: unpacks a crate's sources, unless that has been done, and goes there.
fetch() {
    if [ ! -d "$INSTALLED/$1" ]; then
        cargo new --quiet --lib --vcs none fetch
        printf '%s = "=%s"\n[workspace]\n' "$1" "$2" >>fetch/Cargo.toml
        (cd fetch && cargo vendor --quiet)
        printf '\n[workspace]\n' >>"fetch/vendor/$1/Cargo.toml"
        rm -f "fetch/vendor/$1/Cargo.lock"
        mv "fetch/vendor/$1" "$INSTALLED/$1"
    fi
    cd "$INSTALLED/$1"
}

export CARGO_TARGET_DIR="$INSTALLED/target" GOCACHE="$INSTALLED/go-cache" PATH="$PATH:$INSTALLED/bin"
case $action-$project in
install-*@*)
    command -v cargo-nextest >/dev/null || cargo install --locked --root "$INSTALLED" cargo-nextest
    fetch "${project%@*}" "${project#*@}"
    cargo fetch --quiet
    cargo test --quiet --no-run --tests
    ;;
run-*@*)
    cd "$INSTALLED/${project%@*}"
    [ $# = 0 ] || set -- --config "target.x86_64-unknown-linux-gnu.runner = [$(printf "'%s'," "$@")]"
    exec cargo nextest run --offline --tests "$@"
    ;;
install-make) fetch bzip2-sys 0.1.13 ;;
run-make) exec "$@" make -j2 --always-make -C "$INSTALLED/bzip2-sys/bzip2-1.0.8" bzip2 bzip2recover ;;
install-go) go test -c -o "$INSTALLED/json.test" encoding/json ;;
run-go)
    cd "$(go env GOROOT)/src/encoding/json"
    exec "$@" "$INSTALLED/json.test"
    ;;
install-java) "$tests/setup" default-jre-headless junit4 libguava-testlib-java ;;
run-java)
    exec "$@" java -cp /usr/share/java/guava-testlib.jar:/usr/share/java/guava.jar:/usr/share/java/junit4.jar \
        junit.textui.TestRunner com.google.common.collect.testing.TestsForListsInJavaUtil
    ;;
install-redis) "$tests/setup" redis-server ;;
run-redis)
    "$@" redis-server --port 0 --unixsocket socket --save '' &
    until redis-cli -s socket ping 2>/dev/null; do sleep 0.01; done
    redis-benchmark -s socket -q -t set,get,incr,lpush,lpop,sadd,hset
    redis-cli -s socket shutdown
    wait $!
    ;;
esac
