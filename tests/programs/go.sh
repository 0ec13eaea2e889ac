#!/bin/sh
# go.sh install|run PACKAGE: the tests of a package of Go's standard library, with the race detector.
export GOCACHE="$INSTALLED/go" GOFLAGS='-race -vet=off'
case $1 in
install) exec go test -run '^$' "$2" ;;
run) exec go test -v -count 1 -timeout 1h "$2" ;;
esac
