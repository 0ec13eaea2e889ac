// The extension only shows and asks. What anything means is decided by `backspool dap`.

import type * as vscode from "vscode";
import { registerLaunchers } from "./launch";
import { registerPanel } from "./panel";
import { registerTravel } from "./travel";

export function activate(context: vscode.ExtensionContext): void {
  context.subscriptions.push(
    ...registerLaunchers(context.workspaceState),
    ...registerTravel(),
    ...registerPanel(),
  );
}
