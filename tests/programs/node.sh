#!/bin/sh
# node: its compilers, collector, workers, children, sockets and signals.
exec node - <<'END'
const { once } = require("events");
const show = (name, value) => console.log(`case ${name}: ${value}`);
(async () => {
    let sum = 0;
    for (let i = 0; i < 3e6; i++) sum = (sum + [i, { i }][1].i * 31) % 1000003;
    show("compiler", sum);
    show("collector", Array.from({ length: 2e5 }, (_, i) => `${i}`).filter((text) => /^1.*7$/.test(text)).length);

    const load = "0061736d010000000105016000017f030201000503010001070501016600000a0b010900418080082802000b";
    try {
        (await WebAssembly.instantiate(Buffer.from(load, "hex"))).instance.exports.f();
    } catch (error) {
        show("webassembly-trap", error.message);
    }

    const { Worker } = require("worker_threads");
    const counter = new Int32Array(new SharedArrayBuffer(4));
    const add = "for (let i = 0; i < 1e5; i++) Atomics.add(require('worker_threads').workerData, 0, 1)";
    await Promise.all([1, 2].map(() => once(new Worker(add, { eval: true, workerData: counter }), "exit")));
    show("workers", counter[0]);

    const server = require("http").createServer((request, response) => response.end(request.url));
    await once(server.listen(0, "127.0.0.1"), "listening");
    show("http", await (await fetch(`http://127.0.0.1:${server.address().port}/path`)).text());
    server.closeAllConnections();
    server.close();

    const files = require("fs/promises");
    await files.writeFile("data", require("zlib").gzipSync("text".repeat(1000)));
    show("files", require("crypto").createHash("sha256").update(await files.readFile("data")).digest("hex"));
    show("child", require("child_process").execSync("echo child").toString().trim());

    const alive = setInterval(() => {}, 1000);
    const signalled = once(process, "SIGUSR2");
    process.kill(process.pid, "SIGUSR2");
    show("signal", (await signalled)[0]);
    clearInterval(alive);
})();
END
