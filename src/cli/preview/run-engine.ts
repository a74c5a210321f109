import { createInterface } from "node:readline";
import { text } from "node:stream/consumers";
import { spawn } from "cross-spawn";
import { PLAN_DIRECTORY_ENV_VAR, type PlanRecord, readPlans } from "../../system/plan-channel.ts";
import { withTemporaryDirectory } from "../../system/temporary-directory.ts";
import { parseCode } from "../../util/codes.ts";
import { pluralize } from "../../util/format.ts";
import { asString, type JsonObject } from "../../util/json.ts";
import { getAt } from "../../util/path.ts";
import { waitForExit } from "../child-process.ts";
import { showProgress } from "../output.ts";
import { EngineEvents, PLUGIN_PATH_WARNING } from "./engine-events.ts";

/** What the engine and the provider reported in one `pulumi preview`. */
export interface EngineRun {
  events: EngineEvents;
  plansByUrn: ReadonlyMap<string, readonly PlanRecord[]>;
}

/** Runs `pulumi preview` with `args` and the additional variables in `env`, and shows `title` as its progress. */
export function runEngine(title: string, args: string[], env: Record<string, string>): Promise<EngineRun> {
  if (!process.stderr.isTTY) console.error(`${title}...`);
  showProgress(title);
  return withTemporaryDirectory(async (planDirectory) => {
    // The last occurrence of an option takes precedence, so `args` cannot override these.
    const child = spawn("pulumi", ["preview", ...args, "--json", "--non-interactive", "--color=never"], {
      env: {
        ...process.env,
        ...env,
        PULUMI_ENABLE_STREAMING_JSON_PREVIEW: "true",
        [PLAN_DIRECTORY_ENV_VAR]: planDirectory,
      },
      stdio: ["ignore", "pipe", "pipe"],
    });
    const events = new EngineEvents();
    createInterface({ input: child.stdout }).on("line", (line) => {
      if (!line.startsWith('{"')) return;
      const previousCount = events.steps.length;
      const event: JsonObject = JSON.parse(line);
      const message = asString(getAt(event, "diagnosticEvent", "message"));
      if (message && parseCode(message) === "Credential") showCredentialPrompt(message);
      else events.addEvent(event);
      if (events.steps.length > previousCount) showProgress(`${title}: ${pluralize(events.steps.length, "resource")}`);
    });
    const [exitCode, stderr] = await Promise.all([waitForExit(child, "pulumi"), text(child.stderr)]);
    events.finish(exitCode);
    if (exitCode !== 0 && !events.messages.some(({ severity }) => severity === "error")) {
      const output = parseEngineErrors(stderr).join("\n");
      events.addMessage("error", output.replace(/^error: /, "") || `pulumi exited with code ${exitCode}.`);
    }
    return { events, plansByUrn: readPlans(planDirectory) };
  });
}

/** Prints a credential plugin's `message` at once, since it may wait for the user. A device code stays out of the report. */
function showCredentialPrompt(message: string): void {
  showProgress("");
  console.error(message.trimEnd());
}

/** Returns the non-empty lines of the engine's `stderr`, without its warnings about plugins on PATH. */
export function parseEngineErrors(stderr: string): string[] {
  return stderr.split(/\r?\n/).filter((line) => line.trim() !== "" && !PLUGIN_PATH_WARNING.test(line));
}
