#!/bin/sh
# A new PostgreSQL cluster under pgbench.
set -eu
PATH=$(find /usr/lib/postgresql -name bin | sort -V | tail -n 1):$PATH
export PGHOST=127.0.0.1 PGDATABASE=postgres

initdb --no-sync --auth trust data >&2
pg_ctl start --pgdata data --log log --timeout 600 --options "-k '' -h $PGHOST -c fsync=off" >&2
pgbench --initialize --quiet >&2
echo "case pgbench: $(pgbench --client 4 --jobs 2 --transactions 250 | grep 'actually processed')"
query() { echo "case $1: $(psql --quiet --tuples-only --no-align --command "$2")"; }
query balanced 'select (select sum(abalance) from pgbench_accounts) = (select sum(delta) from pgbench_history)'
query parallel 'set parallel_setup_cost = 0; select count(*) from pgbench_accounts where aid % 3 = 0'
pg_ctl stop --pgdata data --timeout 600 >&2
