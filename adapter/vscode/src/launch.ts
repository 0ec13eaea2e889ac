// The ways into a debug session: a configuration, a file that is opened, and a command that is recorded.

import { execFile } from "node:child_process";
import { open } from "node:fs/promises";
import { basename } from "node:path";
import { promisify } from "node:util";
import * as vscode from "vscode";
import { DEBUG_TYPE } from "./protocol";

/** The first bytes of a trace, an ELF core and a minidump. */
const SIGNATURES = ["\x89SPO", "\x7fELF", "MDMP"];
/** `hunt` exits with this when it has found a failure. */
const FOUND = 1;
/** From this to 127, `record` could not run the command. */
const NOT_RECORDED = 125;

function settings(): vscode.WorkspaceConfiguration {
  return vscode.workspace.getConfiguration("backspool");
}

/** VS Code says nothing when an adapter cannot be started, so the command is tried first. */
async function findCommand(): Promise<string> {
  const path = settings().get("path", "backspool");
  await promisify(execFile)(path, ["--version"]).catch(() => {
    throw new Error(
      `Cannot run "${path}". Install backspool, or say where it is in the setting backspool.path.`,
    );
  });
  return path;
}

function firstFolder(): vscode.WorkspaceFolder | undefined {
  return vscode.workspace.workspaceFolders?.[0];
}

async function debug(trace: string): Promise<boolean> {
  const configuration = { type: DEBUG_TYPE, request: "launch", name: basename(trace), trace };
  return vscode.debug.startDebugging(firstFolder(), {
    ...configuration,
    internalConsoleOptions: "neverOpen",
  });
}

async function isDebuggable(path: string): Promise<boolean> {
  const file = await open(path);
  const { buffer } = await file.read(Buffer.alloc(4), 0, 4, 0).finally(() => file.close());
  return path.endsWith(".spool") || SIGNATURES.includes(buffer.toString("latin1"));
}

/** The tab gives way to the debugger, or to the usual editor if the file only has a core's name. */
async function replaceTab(file: vscode.Uri, tab: vscode.WebviewPanel): Promise<void> {
  tab.webview.html = "<p>Opening…</p>";
  const isOurs = await isDebuggable(file.fsPath);
  if (isOurs) await debug(file.fsPath);
  tab.dispose();
  if (!isOurs) await vscode.commands.executeCommand("vscode.openWith", file, "default");
}

async function runTask(verb: string, line: string): Promise<number | undefined> {
  const task = new vscode.Task(
    { type: "process" },
    firstFolder() ?? vscode.TaskScope.Workspace,
    `${verb} ${line}`,
    "backspool",
    new vscode.ProcessExecution(await findCommand(), [verb, "--", "sh", "-c", line]),
  );
  return new Promise((resolve, reject) => {
    const listener = vscode.tasks.onDidEndTaskProcess(({ execution, exitCode }) => {
      if (execution.task.name !== task.name) return;
      listener.dispose();
      resolve(exitCode);
    });
    vscode.tasks.executeTask(task).then(undefined, reject);
  });
}

async function recordAndDebug(verb: "record" | "hunt", memory: vscode.Memento): Promise<void> {
  const line = await vscode.window.showInputBox({
    prompt: `The shell command to ${verb}. Build first, or the build is recorded too.`,
    value: memory.get("command", ""),
    placeHolder: "cargo test my_test",
  });
  if (!line) return;
  await memory.update("command", line);
  const status = await runTask(verb, line);
  if (status === undefined) return;
  const hasTrace = verb === "hunt" ? status === FOUND : status < NOT_RECORDED || status > 127;
  if (hasTrace) await debug("latest");
}

async function openFile(given?: vscode.Uri): Promise<void> {
  const file = given ?? (await vscode.window.showOpenDialog({ openLabel: "Debug" }))?.[0];
  if (file) await debug(file.fsPath);
}

export function registerLaunchers(memory: vscode.Memento): vscode.Disposable[] {
  return [
    vscode.debug.registerDebugAdapterDescriptorFactory(DEBUG_TYPE, {
      async createDebugAdapterDescriptor(session) {
        const [path, useDaemon] = [await findCommand(), settings().get<boolean>("useDaemon")];
        const cwd = session.workspaceFolder?.uri.fsPath;
        return new vscode.DebugAdapterExecutable(path, useDaemon ? ["dap", "--connect"] : ["dap"], { cwd });
      },
    }),
    vscode.debug.registerDebugConfigurationProvider(DEBUG_TYPE, {
      // With no `launch.json`, the configuration is empty.
      resolveDebugConfiguration: (_, given) =>
        given.request ? given : { type: DEBUG_TYPE, request: "launch", name: "latest", trace: "latest" },
    }),
    vscode.window.registerCustomEditorProvider("backspool.file", {
      openCustomDocument: (uri: vscode.Uri) => ({ uri, dispose: () => undefined }),
      resolveCustomEditor(document: vscode.CustomDocument, tab: vscode.WebviewPanel) {
        void replaceTab(document.uri, tab);
      },
    }),
    vscode.commands.registerCommand("backspool.open", openFile),
    vscode.commands.registerCommand("backspool.record", () => recordAndDebug("record", memory)),
    vscode.commands.registerCommand("backspool.hunt", () => recordAndDebug("hunt", memory)),
  ];
}
