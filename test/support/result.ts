import assert from "node:assert/strict";
import type { Json } from "../../sandbox/api.ts";
import { type ApiRequest, isWrite } from "../../sandbox/audit.ts";
import type { ProcessResult } from "../../sandbox/processes.ts";
import type { Events, Step } from "../../sandbox/pulumi/events.ts";

export interface Result extends ProcessResult, Events {
  /**
   * Each step that changes something, sorted, as in `update Deployment web`. A replacement is one entry.
   * Changes detected by `{ refresh: true }` are in `drift` instead.
   */
  changes: string[];
  /** The changes that a refresh detected, alone or as part of another operation, in the same format. */
  drift: string[];
  /** Returns the step that changes the resource `name` (`web` or `Service web`), or else its last step. */
  getStep(name: string): Step;
  /** All diagnostics as one string, without the engine's resource display. */
  messages: string;
  /** The stack's outputs, with secrets decrypted. For a preview, as the engine reports them. */
  outputs: Json;
  /** The API requests that this scenario's identities sent during the operation. */
  requests: ApiRequest[];
  /** The mutating requests among `requests`, such as `patch deployments/web`. */
  writes: string[];
}

const IGNORED_OPERATIONS = new Set(["same", "read", "discard", "create-replacement", "delete-replaced"]);

const formatStep = ({ type, name }: Step) =>
  `${type.startsWith("pulumi:providers:") ? "Provider" : type.split(":").at(-1)} ${name}`;
const isChange = ({ op, type, name }: Step) =>
  !IGNORED_OPERATIONS.has(op) &&
  type !== "pulumi:pulumi:Stack" &&
  !(type.startsWith("pulumi:providers:") && /^default/.test(name));

function listChanges(steps: Step[]): string[] {
  // A resource pending deletion from an earlier update has a `delete-replaced` step but no `replace` step.
  const replaced = new Set(steps.filter(({ op }) => op === "replace").map(({ urn }) => urn));
  return steps
    .filter((step) => isChange(step) || (step.op === "delete-replaced" && !replaced.has(step.urn)))
    .map((step) => `${step.op} ${formatStep(step)}`)
    .sort();
}

export function toResult(
  completion: ProcessResult & Events,
  isRefresh: boolean,
  outputs: Json,
  requests: ApiRequest[],
): Result {
  const { steps, diagnostics, output } = completion;
  return {
    ...completion,
    changes: listChanges(steps.filter((step) => step.refresh === isRefresh)),
    drift: listChanges(steps.filter((step) => step.refresh)),
    getStep(name) {
      const matching = steps.filter((step) => step.name === name || formatStep(step) === name);
      const step = matching.findLast(isChange) ?? matching.at(-1);
      assert.ok(step, `No step is named ${name}:\n${output}`);
      return step;
    },
    messages: diagnostics.map(({ severity, text }) => `${severity}: ${text}`).join("\n"),
    outputs,
    requests,
    writes: requests.filter(isWrite).map(({ verb, resource, name }) => `${verb} ${resource}/${name ?? ""}`),
  };
}

/** Asserts that `result.changes` equals `expected` in any order. The failure message has the engine's output. */
export function assertChanges(result: Result, expected: string[]): void {
  const message = `Expected ${JSON.stringify(expected)}, got ${JSON.stringify(result.changes)}:\n${result.output}`;
  assert.deepEqual(result.changes, expected.toSorted(), message);
}
