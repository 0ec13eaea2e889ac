// The Recording panel: the timeline and the output of the session that is in front.

import * as vscode from "vscode";
import { type Scene, page } from "./picture";
import { DEBUG_TYPE, type Moment, activeSession, request, timeText } from "./protocol";

/** Finding hits replays the whole recording, so for a longer one it waits to be asked for. */
const SHORT_RECORDING_SECONDS = 1;

interface Message {
  event?: string;
  command?: string;
  type: string;
  body?: { $__backspool_position?: string };
}

function locationOf(breakpoint: vscode.Breakpoint): string | undefined {
  if (breakpoint instanceof vscode.FunctionBreakpoint) return breakpoint.functionName;
  if (!(breakpoint instanceof vscode.SourceBreakpoint)) return undefined;
  return `${breakpoint.location.uri.fsPath}:${breakpoint.location.range.start.line + 1}`;
}

class Panel implements vscode.WebviewViewProvider, vscode.TreeDataProvider<Moment> {
  private readonly scenes = new WeakMap<vscode.DebugSession, Scene>();
  private readonly outputChanged = new vscode.EventEmitter<undefined>();
  readonly onDidChangeTreeData = this.outputChanged.event;
  private timeline: vscode.WebviewView | undefined;

  private scene(): Scene | undefined {
    const session = activeSession();
    return session && this.scenes.get(session);
  }

  resolveWebviewView(view: vscode.WebviewView): void {
    view.webview.options = { enableCommandUris: ["backspool.seek"] };
    view.onDidDispose(() => (this.timeline = undefined));
    this.timeline = view;
    this.draw();
  }

  getChildren(): Moment[] {
    return this.scene()?.overview.output.filter((line) => line.text) ?? [];
  }

  getTreeItem({ text, seconds, position }: Moment): vscode.TreeItem {
    const command = { command: "backspool.seek", title: "Go to This Moment", arguments: [position] };
    return Object.assign(new vscode.TreeItem(text), { description: timeText(seconds), command });
  }

  private draw(): void {
    const scene = this.scene();
    if (this.timeline) this.timeline.webview.html = scene ? page(scene) : "";
  }

  async showActiveSession(): Promise<void> {
    await vscode.commands.executeCommand("setContext", "backspool.canMove", this.scene() !== undefined);
    this.outputChanged.fire(undefined);
    this.draw();
  }

  async stopped(session: vscode.DebugSession): Promise<void> {
    const nowSeconds = (await request("position", {}, session)).seconds;
    const known = this.scenes.get(session);
    if (known) {
      known.nowSeconds = nowSeconds;
      this.draw();
      return;
    }
    this.scenes.set(session, { overview: await request("overview", {}, session), hits: [], nowSeconds });
    await this.showActiveSession();
    await vscode.commands.executeCommand("backspool.timeline.focus", { preserveFocus: true });
    await this.breakpointsChanged();
  }

  /** A restart may open another trace. */
  forget(session: vscode.DebugSession): void {
    this.scenes.delete(session);
  }

  async breakpointsChanged(): Promise<void> {
    const scene = this.scene();
    if (!scene) return;
    scene.hits = [];
    if (scene.overview.endSeconds - scene.overview.startSeconds < SHORT_RECORDING_SECONDS)
      await this.findHits();
    else this.draw();
  }

  async findHits(): Promise<void> {
    const scene = this.scene();
    const searches = vscode.debug.breakpoints.map(async (breakpoint) => {
      const location = breakpoint.enabled && locationOf(breakpoint);
      return location ? (await request("log", { location, condition: breakpoint.condition })).moments : [];
    });
    // A breakpoint that is in no code of this program has no hits.
    const results = await Promise.allSettled(searches);
    if (scene) scene.hits = results.flatMap((result) => (result.status === "fulfilled" ? result.value : []));
    this.draw();
  }
}

export function registerPanel(): vscode.Disposable[] {
  const panel = new Panel();
  return [
    vscode.window.registerWebviewViewProvider("backspool.timeline", panel),
    vscode.window.registerTreeDataProvider("backspool.output", panel),
    vscode.commands.registerCommand("backspool.findHits", () => panel.findHits()),
    vscode.debug.onDidChangeActiveDebugSession(() => panel.showActiveSession()),
    vscode.debug.onDidChangeBreakpoints(() => panel.breakpointsChanged()),
    vscode.debug.registerDebugAdapterTrackerFactory(DEBUG_TYPE, {
      createDebugAdapterTracker: (session) => ({
        onDidSendMessage(message: Message) {
          if (message.type === "response" && message.command === "restart") panel.forget(session);
          // The stop of a dump has no position.
          if (message.event === "stopped" && message.body?.$__backspool_position) void panel.stopped(session);
        },
      }),
    }),
  ];
}
