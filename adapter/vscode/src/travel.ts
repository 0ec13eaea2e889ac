// Commands that move through time.

import { basename } from "node:path";
import * as vscode from "vscode";
import { type Moment, request, timeText } from "./protocol";

/** What VS Code passes to a command in the menu of a variable. */
interface VariableMenu {
  variable: { name: string; evaluateName?: string };
}

async function seek(position: string): Promise<void> {
  await request("seek", { position });
}

function whereAndWhen({ file, line, threadId, seconds }: Moment): string {
  const place = file ? `${basename(file)}:${line ?? 0}, ` : "";
  return `${place}thread ${threadId}, ${timeText(seconds)}`;
}

async function writes(question: "lastWrite" | "valueHistory", menu?: VariableMenu): Promise<Moment[]> {
  const expression = menu
    ? (menu.variable.evaluateName ?? menu.variable.name)
    : await vscode.window.showInputBox({ prompt: "A variable or an expression" });
  if (!expression) return [];
  const item = vscode.debug.activeStackItem;
  const frameId = item instanceof vscode.DebugStackFrame ? item.frameId : undefined;
  const { moments } = await request(question, { expression, frameId });
  if (moments.length === 0) void vscode.window.showInformationMessage("The recording has no such write.");
  return moments;
}

async function goToLastWrite(menu?: VariableMenu): Promise<void> {
  const [write] = await writes("lastWrite", menu);
  if (!write) return;
  await seek(write.position);
  vscode.window.setStatusBarMessage(`${write.text} (${whereAndWhen(write)})`, 20_000);
}

async function pickWrite(menu?: VariableMenu): Promise<void> {
  const items = (await writes("valueHistory", menu)).map((write) => ({
    label: write.text,
    description: whereAndWhen(write),
    position: write.position,
  }));
  const picked = items.length > 0 ? await vscode.window.showQuickPick(items) : undefined;
  if (picked) await seek(picked.position);
}

export function registerTravel(): vscode.Disposable[] {
  const steps = (["reverseStepIn", "reverseStepOut"] as const).map((step) =>
    vscode.commands.registerCommand(`backspool.${step}`, () =>
      request(step, { threadId: vscode.debug.activeStackItem?.threadId }),
    ),
  );
  return [
    ...steps,
    vscode.commands.registerCommand("backspool.seek", seek),
    vscode.commands.registerCommand("backspool.goToFailure", () => seek("failure")),
    vscode.commands.registerCommand("backspool.lastWrite", goToLastWrite),
    vscode.commands.registerCommand("backspool.valueHistory", pickWrite),
  ];
}
