#!/bin/bash
# assorted.sh NAME: an interpreter or a tool at work. It prints `case NAME: CHECKSUM`.
set -euo pipefail

perl_at_work() {
    perl <<'END'
use threads;
print join(" ", map { $_->join } map { my $n = $_; threads->create(sub { scalar grep /7$/, 1 .. $n * 9999 }) } 1 .. 3);
$SIG{ALRM} = sub { die "late\n" };
eval { alarm 1; 1 while 1 };
print $@, `echo child`;
END
}

ruby_at_work() {
    ruby -rtimeout <<'END'
p 3.times.map { |n| Thread.new { (1..50_000).sum { |i| i * n } } }.map(&:value)
p Enumerator.new { |out| 9.times { |i| out << i * i } }.then { |squares| 5.times.map { squares.next } }
def descend = descend + 1
begin descend; rescue SystemStackError => error; p error.class; end
begin Timeout.timeout(0.2) { loop {} }; rescue Timeout::Error => error; p error.class; end
GC.compact
p Process.wait2(fork { exit 3 })[1].exitstatus
END
}

# Its compiler writes code into memory that it shares with its children.
php_at_work() {
    cat >primes.php <<'END'
<?php
function primes($limit) {
    for ($n = 2, $count = 0; $n < $limit; $n++) {
        for ($d = 2; $d * $d <= $n && $n % $d; $d++);
        $count += $d * $d > $n;
    }
    return $count;
}
if (pcntl_fork() == 0) exit(primes(50000) % 100);
pcntl_wait($status);
echo opcache_get_status()['jit']['on'], primes(200000), pcntl_wexitstatus($status), preg_match('/(a|b)+c/', 'ababc');
END
    php -d opcache.enable_cli=1 -d opcache.jit=tracing -d opcache.jit_buffer_size=16M \
        -d opcache.file_update_protection=0 primes.php
}

luajit_at_work() {
    luajit -e 'local sum = 0; for i = 1, 3e6 do sum = sum + (i % 7 == 0 and #tostring(i) or 1) end; print(sum)'
}

# Its compiler writes code through one mapping and runs it through another.
erlang_at_work() {
    erl -noshell -eval 'Self = self(),
        [spawn(fun() -> Self ! lists:sum(lists:sort([X * N rem 101 || X <- lists:seq(1, 9999)])) end) || N <- [3, 5]],
        io:format("~p ~s", [receive A -> receive B -> A + B end end, os:cmd("echo child")]), halt().'
}

archives_at_work() {
    mkdir tree && for file in $(seq 20); do seq $((file * 999)) >"tree/$file"; done
    tar --create --zstd --file tree.tar tree && tar --extract --file tree.tar --one-top-level=unpacked
    rsync --archive --compress unpacked/tree/ copy
    xz --threads 2 --stdout copy/20 | xz --decompress | diff - tree/20
    cat copy/*
}

curl_at_work() {
    seq 50000 >numbers
    /usr/bin/python3 -m http.server --bind 127.0.0.1 8000 >&2 &
    curl --silent --noproxy '*' --retry 60 --retry-delay 1 --retry-connrefused http://127.0.0.1:8000/numbers
    kill $!
}

ninja_at_work() {
    echo 'int main(void) { return 0; }' >main.c
    printf 'cmake_minimum_required(VERSION 3.20)\nproject(p C)\nadd_executable(main main.c)\n' >CMakeLists.txt
    CC=clang LDFLAGS=-fuse-ld=lld cmake -G Ninja . >&2 && ninja >&2 && ./main && echo built
}

cargo_at_work() {
    cargo init --quiet --lib --vcs none --name sample
    CARGO_TARGET_DIR=target cargo test --quiet --offline | grep --only-matching 'result: .* failed'
}

pytest_at_work() {
    printf 'import pytest\n@pytest.mark.parametrize("n", range(20))\ndef test_small(n): assert n < 19\n' >test_it.py
    { /usr/bin/python3 -m pytest -n 2 || true; } | grep --only-matching '1 failed, .* passed'
}

"$1_at_work" >output
echo "case $1: $(cksum <output)"
