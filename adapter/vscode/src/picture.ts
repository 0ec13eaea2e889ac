// The timeline as a page with no script. Everything that can be clicked is a link to a command.

import { type Moment, type Overview, type Thread, timeText } from "./protocol";

export interface Scene {
  overview: Overview;
  hits: Moment[];
  nowSeconds: number;
}

const STYLE = `
  body { padding: 4px 14px; font-size: 12px; }
  .lanes { display: grid; grid-template-columns: fit-content(30%) 1fr; gap: 3px 10px; align-items: center; }
  .name { overflow: hidden; text-overflow: ellipsis; white-space: nowrap; }
  .lane { position: relative; height: 20px; }
  .lane > * { position: absolute; top: 0; bottom: 0; outline: none; }
  .life { margin: 6px 0; border-radius: 4px; background: var(--vscode-charts-blue); opacity: 0.35; min-width: 2px; }
  .run:hover, .run:focus { background: var(--vscode-list-hoverBackground); opacity: 0.7; }
  .mark { width: 10px; margin: 5px 0 5px -5px; border-radius: 5px; }
  .mark:hover, .mark:focus { transform: scale(1.4); }
  .output { width: 4px; margin: 2px 0 2px -2px; border-radius: 1px; background: var(--vscode-charts-green); }
  .exception { background: var(--vscode-charts-yellow); }
  .hit { background: var(--vscode-debugIcon-breakpointForeground); }
  .failure { width: 12px; margin: 4px 0 4px -6px; border-radius: 1px; rotate: 45deg; background: var(--vscode-charts-purple); }
  .now { width: 2px; margin: -2px 0 -2px -1px; background: var(--vscode-foreground); pointer-events: none; }
  .axis, .key { display: flex; justify-content: space-between; color: var(--vscode-descriptionForeground); }
  .key { justify-content: start; gap: 6px; align-items: center; margin-top: 6px; }
  .key .mark { height: 10px; margin: 0 0 0 10px; max-width: 10px; }`;

const TIME_WEIGHT = 0.3;

const KEY = {
  output: "output",
  hit: "breakpoint hit",
  exception: "panic, throw or signal",
  failure: "failure",
};

function escape(text: string): string {
  return text.replace(/[&<>"']/g, (character) => `&#${character.charCodeAt(0)};`);
}

function link(kind: string, moment: Moment, style: string): string {
  const target = `command:backspool.seek?${encodeURIComponent(JSON.stringify([moment.position]))}`;
  const title = escape(`${timeText(moment.seconds)}  ${moment.text}`.trim());
  return `<a class="${kind}" href="${escape(target)}" title="${title}" style="${style}"></a>`;
}

/** Where each time is drawn, in percent. Time is stretched where much happens, to keep marks apart. */
function scale({ overview, hits }: Scene): (seconds: number) => number {
  const { startSeconds, endSeconds, threads, output, exceptions } = overview;
  const lives = threads.flatMap((thread) => [thread.startSeconds, thread.endSeconds]);
  const marks = [...output, ...exceptions, ...hits].map((moment) => moment.seconds);
  const knots = [...new Set([startSeconds, endSeconds, ...lives, ...marks])].sort((a, b) => a - b);
  return (seconds) => {
    const next = knots.findIndex((knot) => knot > seconds);
    const [before, after] = [knots[next - 1], knots[next]];
    if (before === undefined || after === undefined) return next === 0 ? 0 : 100;
    const byOrder = (next - 1 + (seconds - before) / (after - before)) / (knots.length - 1);
    const byTime = (seconds - startSeconds) / (endSeconds - startSeconds);
    return 100 * (TIME_WEIGHT * byTime + (1 - TIME_WEIGHT) * byOrder);
  };
}

function lane(
  { overview, hits, nowSeconds }: Scene,
  percent: (seconds: number) => number,
  thread: Thread,
): string {
  const at = (seconds: number): string => `left:${percent(seconds).toFixed(3)}%`;
  const between = (from: number, to: number): string =>
    `${at(from)};right:${(100 - percent(to)).toFixed(3)}%`;
  // A click on the thread's life goes to the nearest moment at which it ran.
  const runs = thread.moments.map((moment, index, all) => {
    const middle = (other?: Moment): number | undefined => other && (other.seconds + moment.seconds) / 2;
    const [from, to] = [middle(all[index - 1]), middle(all[index + 1])];
    return link("run", moment, between(from ?? thread.startSeconds, to ?? thread.endSeconds));
  });
  const failure = overview.failure ? [overview.failure] : [];
  const marks = Object.entries({
    output: overview.output,
    exception: overview.exceptions,
    hit: hits,
    failure,
  }).flatMap(([kind, moments]) =>
    moments.filter((it) => it.threadId === thread.id).map((it) => link(`mark ${kind}`, it, at(it.seconds))),
  );
  return `<div class="name">${thread.id} ${escape(thread.name ?? "")}</div><div class="lane">
    <div class="life" style="${between(thread.startSeconds, thread.endSeconds)}"></div>
    ${runs.join("")}${marks.join("")}<div class="now" style="${at(nowSeconds)}"></div></div>`;
}

export function page(scene: Scene): string {
  const { startSeconds, endSeconds, threads } = scene.overview;
  const percent = scale(scene);
  const times = [timeText(startSeconds), `now: ${timeText(scene.nowSeconds)}`, timeText(endSeconds)];
  const key = Object.entries(KEY).map(([kind, meaning]) => `<span class="mark ${kind}"></span>${meaning}`);
  return `<!DOCTYPE html><html lang="en"><head><meta charset="utf-8">
    <meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
    <style>${STYLE}</style></head><body><div class="lanes">
    <div></div><div class="axis">${times.map((time) => `<span>${time}</span>`).join("")}</div>
    ${threads.map((thread) => lane(scene, percent, thread)).join("")}
    </div><div class="key">${key.join("")}</div></body></html>`;
}
