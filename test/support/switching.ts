import assert from "node:assert/strict";
import type { Json } from "../../sandbox/api.ts";
import type { Program } from "../../sandbox/pulumi/inline-program.ts";
import { assertChanges, type Result } from "./result.ts";
import type { Scenario } from "./scenario.ts";
import type { ProviderName, Stack } from "./stack.ts";

export interface SwitchOptions {
  /** Creates the stack, applies revision 2 and destroys the stack. The other provider applies revision 1. */
  creator: ProviderName;
  /** Returns the program at `revision`, where 0 is the original. Called once per revision, so it may write files. */
  program(revision: 0 | 1 | 2): Program;
  /** The changes of revisions 1 and 2, in the format of `assertChanges`. */
  expectedChanges: [string[], string[]];
  /** Runs after each revision's up. */
  inspect?(revision: 0 | 1 | 2, result: Result): unknown;
  /** Runs after every up and after the refresh. */
  afterEach?(result: Result): unknown;
  /** Starts from objects that the Go provider created by POST, as its newer versions do. Default: false. */
  isCreatedByPost?: boolean;
  /** Default: a new stack. */
  stack?: Stack;
  /** Default: true. */
  refresh?: boolean;
}

/** Switches a stack from one provider to the other and back, in eight operations. Each switch must be a no-op. */
export async function switchProviders(t: Scenario, options: SwitchOptions): Promise<void> {
  const { creator, program, expectedChanges, inspect, afterEach, stack = t.createStack(), refresh = true } = options;
  const original = program(0);
  stack.provider = creator;
  const created = await (options.isCreatedByPost ? createByPost(stack, original) : stack.up(original));
  await afterEach?.(created);
  await inspect?.(0, created);
  const originalGraph = getResourceGraph(stack);

  stack.provider = creator === "go" ? "evenkeel" : "go";
  const switched = await stack.assertNoChanges(original);
  assert.deepEqual(getResourceGraph(stack), originalGraph);
  assert.deepEqual(switched.outputs, created.outputs);
  await afterEach?.(switched);
  if (refresh) {
    const refreshed = await stack.refresh();
    assertChanges(refreshed, []);
    await afterEach?.(refreshed);
  }

  const applyRevision = async (revision: 1 | 2): Promise<Program> => {
    const [updatedProgram, uids] = [program(revision), getUids(stack)];
    const result = await stack.up(updatedProgram);
    assertChanges(result, expectedChanges[revision - 1]);
    for (const { op, urn } of result.steps) if (op === "update") assert.equal(getUids(stack).get(urn), uids.get(urn));
    await afterEach?.(result);
    await inspect?.(revision, result);
    return updatedProgram;
  };
  const updatedProgram = await applyRevision(1);
  stack.provider = creator;
  await stack.assertNoChangesInPreview(updatedProgram);
  await applyRevision(2);

  const objects = stack.getResources().filter(({ type, outputs }) => outputs?.metadata?.uid && !type.endsWith("Patch"));
  await stack.destroy();
  for (const { outputs } of objects.filter(({ external, retainOnDelete }) => !external && !retainOnDelete)) {
    const { apiVersion, kind, metadata } = outputs;
    const remaining = await t.kube.withNamespace(metadata.namespace).find(`${apiVersion}/${kind}`, metadata.name);
    assert.equal(remaining, undefined, `${kind} ${metadata.name} still exists after the destroy.`);
  }
}

/**
 * Runs an up that emulates a newer Go provider. The pinned version creates by server-side apply. Newer ones POST as
 * `pulumi-kubernetes`, but store a field manager that owns no field.
 * Client-side apply sends the same request, so only the stored field manager has to be changed.
 */
async function createByPost(stack: Stack, program: Program): Promise<Result> {
  stack.config["kubernetes:enableServerSideApply"] = false;
  const result = await stack.up(program);
  delete stack.config["kubernetes:enableServerSideApply"];
  const state = stack.readState();
  for (const { outputs } of state.resources) if (outputs?.__fieldManager) outputs.__fieldManager += "-0123abcd";
  stack.importState(state);
  return result;
}

/** Returns each resource's ID, parent and dependencies, by URN. */
function getResourceGraph(stack: Stack): Record<string, Json> {
  const resources = stack.getResources().filter(({ type }) => !type.startsWith("pulumi:providers:"));
  return Object.fromEntries(
    resources.map(({ urn, id, parent, dependencies = [] }) => [
      urn,
      { id, parent, dependencies: dependencies.toSorted() },
    ]),
  );
}

function getUids(stack: Stack): Map<string, string | undefined> {
  return new Map(stack.getResources().map(({ urn, outputs }) => [urn, outputs?.metadata?.uid]));
}

export const formatUpdate = (resource: string): string => `update ${resource}`;

/** The two directions of a switch. `direction` is part of the test's title. */
export const DIRECTIONS = [
  { creator: "go", direction: "from the Go provider and back" },
  { creator: "evenkeel", direction: "to the Go provider and back" },
] as const;
