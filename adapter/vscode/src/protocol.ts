// The adapter's own requests. `docs/debugging.md` describes them.

import * as vscode from "vscode";

export const DEBUG_TYPE = "backspool";

export interface Moment {
  position: string;
  seconds: number;
  threadId: number;
  text: string;
  file?: string;
  line?: number;
}

export interface Answer {
  moments: Moment[];
  truncated: boolean;
}

export interface Thread {
  id: number;
  name?: string;
  startSeconds: number;
  endSeconds: number;
  /** Moments at which it was running, spread over its life. */
  moments: Moment[];
}

export interface Overview {
  startSeconds: number;
  endSeconds: number;
  threads: Thread[];
  output: Moment[];
  exceptions: Moment[];
  failure?: Moment;
}

interface Expression {
  expression: string;
  frameId: number | undefined;
}

type Nothing = Record<string, never>;

/** The arguments and the result of each request. */
interface Requests {
  overview: [Nothing, Overview];
  position: [Nothing, { seconds: number }];
  seek: [{ position: string }, unknown];
  reverseStepIn: [{ threadId: number | undefined }, unknown];
  reverseStepOut: [{ threadId: number | undefined }, unknown];
  lastWrite: [Expression, Answer];
  valueHistory: [Expression, Answer];
  log: [{ location: string; condition: string | undefined }, Answer];
}

export function activeSession(): vscode.DebugSession | undefined {
  const session = vscode.debug.activeDebugSession;
  return session?.type === DEBUG_TYPE ? session : undefined;
}

export async function request<Name extends keyof Requests>(
  name: Name,
  fields: Requests[Name][0],
  session = activeSession(),
): Promise<Requests[Name][1]> {
  if (!session) throw new Error("No recording is being debugged.");
  return (await session.customRequest(`__backspool_${name}`, fields)) as Requests[Name][1];
}

/** A time in the unit that suits it. */
export function timeText(seconds: number): string {
  return seconds < 1 ? `${(seconds * 1000).toFixed(2)} ms` : `${seconds.toFixed(3)} s`;
}
