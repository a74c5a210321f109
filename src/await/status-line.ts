import { formatObject } from "../kinds/object.ts";
import type { Call } from "../pulumi/call.ts";
import type { JsonObject } from "../util/json.ts";

/**
 * Lets concurrent waits share the status line of `call`, which names the object that has waited longest. Returns a
 * function that creates the `Call` for the wait of one object.
 */
export function shareStatusLine(call: Call): (object: JsonObject) => Call {
  const statuses = new Map<JsonObject, string>();
  let currentLine = "";
  const render = (): void => {
    const [first] = statuses;
    const others = statuses.size > 1 ? ` (and ${statuses.size - 1} more)` : "";
    const line = first ? first[1].replace(/^Waiting/, () => `Waiting for ${formatObject(first[0])}${others}`) : "";
    if (line !== currentLine) call.report.status(line);
    currentLine = line;
  };
  return (object) => {
    const status = (text: string): void => {
      if (text) statuses.set(object, text);
      else statuses.delete(object);
      // The timers of all waits fire together, and each message makes the engine redraw.
      if (statuses.size === 0) render();
      else setImmediate(render);
    };
    return { ...call, report: { ...call.report, status } };
  };
}
