// What a user does in VS Code. Each step waits until the window shows what it should.

import { equal } from "node:assert/strict";
import { execFileSync, spawnSync } from "node:child_process";
import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";
import { Workbench, setting } from "./workbench.mts";

const SOURCE = readFileSync("test/fixtures/stock.rs", "utf8");

function line(label: string): number {
  return SOURCE.split("\n").findIndex((text) => text.endsWith(`// @${label}`)) + 1;
}

function makeProject(cwd: string): void {
  mkdirSync(cwd);
  writeFileSync(join(cwd, "stock.rs"), SOURCE.replace(/ \/\/ @\w+/g, ""));
  execFileSync("rustc", ["--edition=2024", "-g", "-Cpanic=abort", "stock.rs", "-o", "program"], { cwd });
  const options = { cwd, env: { MALLOC_ARENA_MAX: "1" } };
  spawnSync(setting("BACKSPOOL"), ["record", "-o", "failure.spool", "./program"], options);
  spawnSync("gdb", ["-nx", "-batch", "-ex", "run", "-ex", "gcore core.1234", "./program"], options);
}

async function debugTrace(code: Workbench): Promise<void> {
  await code.openFile("failure.spool");
  await code.find(".exception-widget", "the stock is -2").waitFor();
  await code.standsAt(line("fail"));
  await code.variable("left", "-2").waitFor();
  await code.timeline().locator("a.failure").waitFor();
  await code.expand("Watch", false);
  await code.photograph("failure");

  await code.variable("left", "-2").click({ button: "right" });
  await code.find(".monaco-menu .action-label", "Who Wrote This?").hover();
  await code.page.keyboard.press("Enter");
  await code.standsAt(line("count"));
  await code.timeline().locator("a.failure").click();
  await code.standsAt(line("fail"));
  await code.press("Step Back");
  await code.find(".call-stack-state-message", "Step (at").waitFor();
  await code.press("Step Back");
  await code.standsAt(line("count"));

  await code.page.keyboard.press("Control+G");
  await code.find(".quick-input-box input").fill(`:${line("take")}`);
  await code.find(".quick-input-list .monaco-list-row", `line ${line("take")}`).click();
  await code.page.keyboard.press("F9");
  await code.timeline().locator("a.hit").nth(5).waitFor();
  await code.press("Reverse");
  await code.standsAt(line("take"));
  await code.expand("Locals");
  await code.variable("shelf", "1").or(code.variable("shelf", "3")).waitFor();
  await code.photograph("breakpoint");
  await code.press("Reverse Step Into");
  await code.standsAt(line("take") - 1);
  await code.press("Reverse Step Out");
  await code.standsAt(line("sell"));

  await code.find(".part.panel .monaco-list-row", "14 left").click();
  await code.standsAt(line("take") + 1);
  await code.expand("Locals");
  await code.variable("available", "22").waitFor();
  equal(await code.timeline().locator(".name").count(), 3);
  await code.press("Stop (Shift+F5)");
}

async function debugCore(code: Workbench): Promise<void> {
  await code.openFile("core.1234");
  await code.command("View: Show Run and Debug");
  await code.standsAt(line("fail"));
  await code.press("Step Over (F10)");
  await code.find(".notification-toast, .monaco-dialog-box", "holds one moment").waitFor();
  await code.standsAt(line("fail"));
  await code.variable("left", "-2").waitFor();
  equal(await code.page.locator('a[aria-label^="Step Back"], a[aria-label^="Reverse"]').count(), 0);
  await code.photograph("core");
  await code.press("Stop (Shift+F5)");
}

async function recordFromThePalette(code: Workbench, command: string): Promise<void> {
  await code.find(".debug-call-stack .monaco-list-row").waitFor({ state: "detached" });
  await code.command(command);
  await code.find('.quick-input-box input[placeholder^="cargo"]').fill("./program");
  await code.page.keyboard.press("Enter");
  await code.find(".exception-widget", "the stock is -2").waitFor();
  await code.press("Stop (Shift+F5)");
}

void test("VS Code debugs a trace and a core, and records", async () => {
  const home = mkdtempSync(join(tmpdir(), "backspool-"));
  makeProject(join(home, "shop"));
  const code = await Workbench.open(home, join(home, "shop"));
  try {
    await code.awaitExtension();
    await debugTrace(code);
    await debugCore(code);
    await recordFromThePalette(code, "Backspool: Record a Test");
    await recordFromThePalette(code, "Backspool: Hunt a Flaky Test");
  } finally {
    await code.photograph("last");
    await code.close();
    rmSync(home, { recursive: true, force: true, maxRetries: 5 });
  }
});
