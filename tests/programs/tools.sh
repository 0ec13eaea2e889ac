#!/bin/bash
# tools.sh NAME: an everyday program at work. Each check prints `case NAME: RESULT`.
set -euo pipefail

show() { echo "case $1: $(cksum)"; }

gzip_at_work() {
    seq 100000 | gzip -n >numbers.gz
    show compressed <numbers.gz
    gzip -dc numbers.gz | show decompressed
}

sqlite3_at_work() {
    sqlite3 data.db <<'END' | show queries
pragma journal_mode = wal;
create table squares (n integer primary key, square, noise);
with recursive numbers (n) as (select 1 union all select n + 1 from numbers where n < 5000)
    insert into squares select n, n * n, hex(randomblob(8)) from numbers;
create index by_noise on squares (noise);
select n % 7, sum(square), count(noise) from squares group by 1;
pragma integrity_check;
END
    sqlite3 -mmap 9999999 data.db 'select sum(square) from squares' | show mapped
}

python_at_work() {
    /usr/bin/python3 - <<'END' | show script
import concurrent.futures, hashlib, json, random, subprocess
numbers = list(range(200))
random.shuffle(numbers)
with concurrent.futures.ThreadPoolExecutor(4) as pool:
    digests = sorted(pool.map(lambda n: hashlib.sha256(b"%d" % n).hexdigest(), numbers))
print(json.dumps(digests), subprocess.run(["echo", "child"], capture_output=True).stdout)
END
}

bash_at_work() {
    diff <(seq 5) <(seq 2 6) | show substitution || true
    coproc cat
    echo ping >&"${COPROC[1]}"
    read -r answer <&"${COPROC[0]}"
    echo "$answer" | show coprocess
    (
        trap 'echo trapped' USR1
        kill -USR1 $BASHPID
        sleep 10 &
        kill -STOP $! && kill -CONT $! && kill -KILL $!
        wait $! 2>/dev/null || echo "status $?"
    ) | show signals
    { timeout 0.2 sleep 10 || echo "status $?"; } | show timeout
    { yes | head -n 3 || echo "status ${PIPESTATUS[*]}"; } | show broken-pipe
    seq 20 | xargs -P 4 -n 5 echo | sort | show xargs
}

git_at_work() {
    export HOME=$PWD GIT_{AUTHOR,COMMITTER}_{NAME=test,EMAIL=test@localhost,DATE='1700000000 +0000'}
    git init --quiet --initial-branch main origin
    cd origin
    for round in 1 2 3; do
        for file in $(seq 10); do seq $((file * round * 50)) >"$file.txt"; done
        git add . && git commit --quiet --message "Round $round"
    done
    git gc --quiet
    git clone --quiet --no-local . ../clone
    cd ../clone
    git fsck 2>&1 | show fsck
    git log --patch | show log
    git grep --threads 4 149 | show grep
}

make_at_work() {
    for part in a b c; do echo "int $part(void) { return '$part'; }" >$part.c; done
    echo 'int a(void), b(void), c(void); int main(void) { return a() + b() + c() != 294; }' >main.c
    echo 'main: main.o a.o b.o c.o' >Makefile
    make -j2 --silent CFLAGS=-O1
    ./main
    show program <main
}

"$1_at_work"
