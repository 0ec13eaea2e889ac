// The main flows, driven by Microsoft's reference client. `check-protocol` runs this.

const assert = require("node:assert/strict");
const { execFileSync, spawnSync } = require("node:child_process");
const fs = require("node:fs");
const os = require("node:os");
const path = require("node:path");
const { after, test } = require("node:test");
const { DebugClient } = require("@vscode/debugadapter-testsupport");

const folder = fs.mkdtempSync(path.join(os.tmpdir(), "backspool-test-"));
const env = { PATH: process.env.PATH, XDG_CACHE_HOME: folder, XDG_DATA_HOME: folder };
after(() => fs.rmSync(folder, { recursive: true }));

function build(name, compiler) {
  const source = path.join(__dirname, "../tests/dap/programs", name);
  const program = path.join(folder, path.parse(name).name);
  execFileSync(compiler, ["-g", "-pthread", source, "-o", program]);
  const lines = fs.readFileSync(source, "utf8").split("\n");
  const at = (label) => ({ path: source, line: lines.findIndex((line) => line.endsWith(`// @${label}`)) + 1 });
  return { program, at };
}

async function start(context) {
  const client = new DebugClient(process.env.BACKSPOOL, "dap", "backspool", { env });
  client.defaultTimeout = 30000;
  await client.start();
  context.after(() => client.stop());
  return client;
}

async function variables(client, stack) {
  const frame = stack.body.stackFrames.find((frame) => frame.source);
  const { scopes } = (await client.scopesRequest({ frameId: frame.id })).body;
  const values = {};
  for (const scope of scopes.filter((scope) => ["arguments", "locals"].includes(scope.presentationHint))) {
    for (const variable of (await client.variablesRequest(scope)).body.variables) {
      values[variable.name] = variable.value;
    }
  }
  return values;
}

async function move(client, command, reason, location) {
  const [stack] = await Promise.all([
    client.assertStoppedLocation(reason, location),
    client.send(command, { threadId: 1 }),
  ]);
  return variables(client, stack);
}

test("a program is recorded, and stepped both ways", async (context) => {
  const { program, at } = build("tour.c", "gcc");
  const client = await start(context);
  await Promise.all([
    client.waitForEvent("stopped"),
    client.configurationSequence(),
    client.launch({ program, stopAt: "entry" }),
  ]);
  await client.setBreakpointsRequest({ source: at("add"), breakpoints: [at("add")] });
  assert.equal((await move(client, "continue", "breakpoint", at("add"))).amount, "0");
  assert.equal((await move(client, "continue", "breakpoint", at("add"))).amount, "10");
  await move(client, "next", "step", at("add_end"));
  assert.equal((await move(client, "reverseContinue", "breakpoint", at("add"))).amount, "10");
  assert.equal((await move(client, "stepBack", "step", at("loop_body"))).index, "1");
});

test("a trace opens at its failure", async (context) => {
  const { program, at } = build("endings.cpp", "g++");
  const trace = path.join(folder, "fault.spool");
  spawnSync(process.env.BACKSPOOL, ["record", "-o", trace, "--", program, "fault"], { env });
  const client = await start(context);
  const [stack] = await Promise.all([
    client.assertStoppedLocation("exception", at("fault")),
    client.configurationSequence(),
    client.launch({ trace }),
  ]);
  assert.equal((await variables(client, stack)).outcome, "2");
  assert.equal((await client.exceptionInfoRequest({ threadId: 1 })).body.exceptionId, "SIGSEGV");
});

test("a dump opens at its crash, and cannot run", async (context) => {
  const { program, at } = build("endings.cpp", "g++");
  const core = path.join(folder, "core");
  execFileSync("gdb", ["-nx", "-batch", "-ex", "run", "-ex", `gcore ${core}`, "--args", program, "fault"], { env });
  const client = await start(context);
  const [stack] = await Promise.all([
    client.assertStoppedLocation("exception", at("fault")),
    client.configurationSequence(),
    client.launch({ core }),
  ]);
  assert.equal((await variables(client, stack)).outcome, "2");
  await assert.rejects(client.nextRequest({ threadId: 1 }), /one moment/);
});
