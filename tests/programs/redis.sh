#!/bin/sh
# Redis under its benchmark, with snapshots from forked children, and a restart from disk.
set -eu

start() {
    redis-server --bind 127.0.0.1 --dir . --appendonly yes >&2 &
    until [ "$(redis-cli ping 2>&1)" = PONG ]; do sleep 0.1; done
}
ask() { echo "case $1: $(shift && redis-cli "$@")"; }

start
redis-benchmark -q -n 5000 -c 8 -t set,get,incr,lpush,sadd >&2
ask counter get 'counter:__rand_int__'
ask script eval 'return redis.call("llen", "mylist") * 2' 0
ask snapshot bgsave
until redis-cli info persistence | grep -q rdb_bgsave_in_progress:0; do sleep 0.1; done
ask rewrite bgrewriteaof
redis-cli shutdown
wait
start
ask restored llen mylist
redis-cli shutdown
wait
