// A real VS Code with the packaged extension: code-server, in Chromium.

import { type ChildProcess, execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { cpSync, mkdirSync, writeFileSync } from "node:fs";
import { delimiter, dirname, join } from "node:path";
import { createInterface } from "node:readline";
import { type Browser, type FrameLocator, type Locator, type Page, chromium } from "playwright-core";

const PATIENCE = 120_000;
const SERVER_OPTIONS =
  "--bind-addr 127.0.0.1:0 --auth none --disable-telemetry --disable-update-check --disable-workspace-trust --disable-proxy";
const BROWSER_OPTIONS =
  "--disable-gpu --disable-background-networking --disable-component-update --disable-sync";

/** Other extensions that come with VS Code call home, whatever the settings say. */
const BUILT_IN = ["rust", "theme-defaults", "theme-seti"];
const NO_LOOKUPS = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1";

export function setting(name: "BACKSPOOL" | "CHROMIUM" | "CODE_SERVER" | "SCREENSHOTS"): string {
  const value = process.env[name];
  if (!value) throw new Error(`${name} is not set; tests/editors/check-vscode sets it`);
  return value;
}

async function startServer(home: string): Promise<[ChildProcess, string]> {
  mkdirSync(join(home, "data/User"), { recursive: true });
  const preferences = {
    "workbench.colorTheme": "Dark Modern",
    "telemetry.telemetryLevel": "off",
    "workbench.startupEditor": "none",
    "workbench.quickOpen.closeOnFocusLost": false,
    "workbench.secondarySideBar.defaultVisibility": "hidden",
    "chat.disableAIFeatures": true,
    "editor.minimap.enabled": false,
    "debug.toolBarLocation": "commandCenter",
  };
  writeFileSync(join(home, "data/User/settings.json"), JSON.stringify(preferences));
  mkdirSync(join(home, "data/Machine"));
  writeFileSync(
    join(home, "data/Machine/settings.json"),
    JSON.stringify({ "backspool.path": setting("BACKSPOOL") }),
  );
  const env = {
    PATH: [dirname(setting("CODE_SERVER")), "/usr/bin", "/bin"].join(delimiter),
    HOME: home,
    EXTENSIONS_GALLERY: "{}",
  };
  const folders = ["--user-data-dir", join(home, "data"), "--extensions-dir", join(home, "extensions")];
  for (const name of BUILT_IN) {
    const source = join(dirname(setting("CODE_SERVER")), "../share/code-server/lib/vscode/extensions", name);
    cpSync(source, join(home, "built-in", name), { recursive: true });
  }
  folders.push("--builtin-extensions-dir", join(home, "built-in"));
  execFileSync(setting("CODE_SERVER"), [...folders, "--install-extension", "backspool.vsix"], { env });
  const server = spawn(setting("CODE_SERVER"), [...folders, ...SERVER_OPTIONS.split(" ")], {
    env,
    detached: true,
    stdio: ["ignore", "pipe", "ignore"],
  });
  for await (const line of createInterface(server.stdout)) {
    const address = /listening on (http:\S+)/.exec(line)?.[1];
    if (address) return [server, address];
  }
  throw new Error("code-server did not start");
}

export class Workbench {
  readonly page: Page;
  private readonly server: ChildProcess;
  private readonly browser: Browser;

  private constructor(server: ChildProcess, browser: Browser, page: Page) {
    this.server = server;
    this.browser = browser;
    this.page = page;
  }

  static async open(home: string, folder: string): Promise<Workbench> {
    const browser = await chromium.launch({
      executablePath: setting("CHROMIUM"),
      args: [...BROWSER_OPTIONS.split(" "), NO_LOOKUPS],
    });
    const page = await browser.newPage({ viewport: { width: 1400, height: 860 } });
    page.setDefaultTimeout(PATIENCE);
    const [server, address] = await startServer(home);
    server.stdout?.resume();
    await page.goto(`${address}?folder=${encodeURIComponent(folder)}`, { waitUntil: "commit" });
    return new Workbench(server, browser, page);
  }

  /** Extension hosts outlive the browser, so the server's whole process group is ended. */
  async close(): Promise<void> {
    await this.browser.close();
    if (this.server.pid) process.kill(-this.server.pid, "SIGKILL");
    await once(this.server, "exit");
  }

  find(selector: string, text: string | RegExp = ""): Locator {
    return this.page.locator(selector, { hasText: text }).first();
  }

  private async search(title: string): Promise<Locator> {
    await this.page.keyboard.press("F1");
    await this.find(".quick-input-box input").fill(`>${title}`);
    return this.find(".quick-input-list .monaco-list-row", title);
  }

  /** The window is up before its extensions are, and until then a trace would open as text. */
  async awaitExtension(): Promise<void> {
    await this.find(".explorer-folders-view .monaco-list-row").waitFor();
    const row = await this.search("Backspool: Record a Test");
    for (let tries = 0; tries < 60 && !(await row.isVisible()); tries++) {
      await this.page.waitForTimeout(1000);
      await this.page.keyboard.press("Escape");
      await this.search("Backspool: Record a Test");
    }
    await row.click();
    await this.find('.quick-input-box input[placeholder^="cargo"]').press("Escape");
  }

  async command(title: string): Promise<void> {
    await (await this.search(title)).click();
  }

  async openFile(name: string): Promise<void> {
    if (!(await this.find(".explorer-folders-view").isVisible())) await this.command("View: Show Explorer");
    await this.find(".explorer-folders-view .monaco-list-row", name).click();
  }

  async press(button: string): Promise<void> {
    await this.find(`a.action-label[aria-label="${button}"]:not(.disabled):visible`).click();
    // A tooltip would cover what comes next.
    await this.page.mouse.move(0, 0);
  }

  /** Waits until the stack has a frame at this line, and the editor shows it. */
  async standsAt(line: number): Promise<void> {
    await this.find(`.debug-call-stack .monaco-list-row[aria-label*=", line ${line},"]`).waitFor();
    await this.find(".statusbar-item", `Ln ${line},`).waitFor();
  }

  /** Expands a scope or a pane, or with `false` collapses it. */
  async expand(title: string, isWanted = true): Promise<void> {
    const header = this.find(".sidebar [aria-expanded]:not(.pane)", title);
    if ((await header.getAttribute("aria-expanded")) !== String(isWanted)) await header.click();
  }

  variable(name: string, value: string): Locator {
    return this.find(`.debug-variables .monaco-list-row[aria-label="${name}, value ${value}"]`);
  }

  timeline(): FrameLocator {
    return this.page.frameLocator("iframe.webview:visible").frameLocator("#active-frame");
  }

  async photograph(name: string): Promise<void> {
    await this.page.screenshot({ path: join(setting("SCREENSHOTS"), `${name}.png`) });
  }
}
