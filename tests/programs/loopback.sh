#!/bin/sh
# Runs a command as an unprivileged user with a network, processes and IPC objects of its own.
# It can reach only its own loopback, and all that it starts ends with it.
# shellcheck disable=SC2016 # the inner shell expands it
exec env --default-signal unshare --user --map-user=nobody --map-group=nogroup --keep-caps \
    --net --ipc --pid --fork --kill-child --mount-proc \
    sh -c 'ip link set lo up && setpriv --inh-caps=-all --ambient-caps=-all "$@"; exit' sh "$@"
