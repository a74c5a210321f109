// Random histories of edits, equivalent values, removals, manual edits, faults, `ignoreChanges`, Patches, second field
// managers and objects that hold data. For a longer run, set EVENKEEL_HISTORY_ROUNDS and EVENKEEL_HISTORY_SEED.
import assert from "node:assert/strict";
import { test } from "node:test";
import { isDeepStrictEqual } from "node:util";
import { buildStatusResponse, FaultProxy } from "../support/fault-proxy.ts";
import { assertChanges, buildCrd, type Stack, scenario } from "../support/index.ts";
import { listObjectWrites, listPreviewedObjects, writeObjectsChart } from "../support/release-objects.ts";
import { declareRelease } from "../support/releases.ts";
import { getObjectContent, RandomHistory } from "./histories/history.ts";
import { listKinds, WIDGET_SCHEMA } from "./histories/kinds.ts";
import { ModeledHistory } from "./histories/modeled-history.ts";

const DEFAULT_ROUNDS = 4;
const DEFAULT_SEED = "1";
const ROUNDS = Number(process.env.EVENKEEL_HISTORY_ROUNDS ?? DEFAULT_ROUNDS);
const SEED = process.env.EVENKEEL_HISTORY_SEED ?? DEFAULT_SEED;
const STEPS_PER_ROUND = 25;
const FAULTS = [
  undefined,
  undefined,
  "cut-before",
  "cut-during",
  "cut-after",
  buildStatusResponse(503, "ServiceUnavailable"),
] as const;

function getObservedChanges(before: Map<string, object>, after: Map<string, object>): string[] {
  return [...after].flatMap(([name, now]) => {
    const was = before.get(name);
    if (!was || !now) return was ? [`delete ${name}`] : now ? [`create ${name}`] : [];
    if (was.metadata.uid !== now.metadata.uid) return [`replace ${name}`];
    return isDeepStrictEqual(getObjectContent(was), getObjectContent(now)) ? [] : [`update ${name}`];
  });
}

async function assertUnrequestedDeletionFails(stack: Stack, program: () => void, modeled: ModeledHistory) {
  using deletion = modeled.generateUnrequestedDeletion();
  if (!deletion) return;
  // The engine does not call Delete in a preview, so only the update can reject a removal.
  for (const verb of deletion.isRemoval ? (["up"] as const) : (["preview", "up"] as const)) {
    const { messages, writes } = await stack[verb](program, { expectFailure: true });
    assert.match(messages, deletion.errorPattern);
    assert.deepEqual(writes, []);
  }
}

const MODES = [
  { name: "server-side", serverSide: true, firstProvider: "evenkeel" },
  { name: "client-side", serverSide: false, firstProvider: "evenkeel" },
  { name: "on objects that the Go provider posted", serverSide: true, firstProvider: "go" },
] as const;

for (const { name, serverSide, firstProvider } of MODES) {
  scenario(
    `the preview names exactly what the update then changes, ${name}`,
    { timeoutMs: 600_000 + ROUNDS * 60_000 },
    async (t) => {
      await t.kube.create(buildCrd(t.group, "Widget", WIDGET_SCHEMA));
      await t.kube.list(`${t.group}/v1/Widget`);
      const proxy = await FaultProxy.start(t);
      const stack = t.createStack({
        env: proxy.buildEnv(),
        config: { "kubernetes:enableServerSideApply": serverSide && firstProvider !== "go" },
      });
      const history = new RandomHistory(t, listKinds(t.group), `${SEED} ${name}`);
      const modeled = new ModeledHistory({
        seed: `${SEED} ${name}`,
        id: t.id,
        group: t.group,
        supportsPatch: serverSide,
      });
      const program = () => {
        history.program();
        modeled.declareResources();
      };
      await stack.up(program, { provider: firstProvider });
      await modeled.assertLiveState(t.kube);
      stack.config["kubernetes:enableServerSideApply"] = serverSide;

      for (let round = 0; round < ROUNDS; round++) {
        history.markDeployed();
        history.log.length = 0;
        const refresh = history.pick([true, false]);
        for (let step = 0; step < STEPS_PER_ROUND; step++) await history.applyRandomChanges(refresh);
        const plan = modeled.generateRound();
        for (const sendWrite of plan.externalWrites) await sendWrite(t.kube);
        try {
          const before = await history.snapshotObjects();
          const preview = await stack.preview(program, { refresh });
          assert.deepEqual(preview.writes, []);

          const fault = history.pick(FAULTS);
          const injection = fault && proxy.inject(({ isWrite }) => isWrite, fault, 1);
          history.log.push(`fault: ${JSON.stringify(fault)}`);
          assertChanges(await stack.up(program, { refresh }), preview.changes);
          injection?.remove();

          const after = await history.snapshotObjects();
          assertChanges(preview, [...getObservedChanges(before, after), ...plan.changes]);
          await history.assertAsDeclared(after);
          await modeled.assertLiveState(t.kube);
          await stack.assertNoChangesInPreview(program, { refresh: history.pick([true, false]) });
          await assertUnrequestedDeletionFails(stack, program, modeled);
          await modeled.assertLiveState(t.kube);
        } catch (cause) {
          assert.fail(`Round ${round}:\n${[...history.log, ...modeled.log].join("\n")}\n${cause.message}`);
        }
      }
    },
  );
}

scenario(
  "the preview of a release lists exactly the objects that the update then writes",
  { timeoutMs: 600_000 + ROUNDS * 60_000 },
  async (t) => {
    await t.kube.create(buildCrd(t.group, "Widget", WIDGET_SCHEMA));
    await t.kube.list(`${t.group}/v1/Widget`);
    const stack = t.createStack();
    const chart = writeObjectsChart(t);
    const history = new RandomHistory(t, listKinds(t.group), `${SEED} release`);
    const program = () => void declareRelease({ chart, values: { objects: history.listManifests() } });
    // Each object's name is unique.
    const toNames = (lines: string[]) => [...new Set(lines.map((line) => line.split(/[ /]/).at(-1)))].sort();
    await stack.up(program);

    for (let round = 0; round < ROUNDS; round++) {
      history.markDeployed();
      history.log.length = 0;
      for (let step = 0; step < STEPS_PER_ROUND; step++) await history.applyRandomChanges(true);
      try {
        const before = await history.snapshotObjects();
        const preview = await stack.preview(program);
        assert.deepEqual(preview.writes, []);
        const previewedNames = toNames(listPreviewedObjects(preview));
        assert.deepEqual(toNames(listObjectWrites(await stack.up(program))), previewedNames, preview.output);

        const after = await history.snapshotObjects();
        assert.deepEqual(toNames(getObservedChanges(before, after)), previewedNames, preview.output);
        await history.assertAsDeclared(after);
      } catch (cause) {
        assert.fail(`Round ${round}:\n${history.log.join("\n")}\n${cause.message}`);
      }
    }
  },
);

const REQUIRED_SITUATIONS = [
  "update ignores the program's edit",
  "update keeps an ignored edit by kubectl",
  "update keeps an ignored edit by a controller",
  "update keeps ignored stringData",
  "update keeps a controller's undeclared field",
  "update keeps a controller's edit of a declared field",
  "update keeps a Patch",
  "replacement keeps a dependent Patch",
  "replacement keeps an independent Patch",
  ...["create", "update", "delete"].map((operation) => `Patch ${operation}`),
  ...["data-pvc", "data-namespace", "data-statefulset"].flatMap((name) => [
    `update ${name}`,
    `delete ${name}`,
    `replace ${name} with allowDataLoss`,
    `replace ${name} with replaceOnChanges`,
    `unrequested replacement of ${name}`,
  ]),
  "delete data-child",
  "unrequested removal of data-child",
];

test("the default seed generates every required situation", () => {
  const situations = MODES.flatMap(({ name, serverSide }) => {
    const seed = `${DEFAULT_SEED} ${name}`;
    const modeled = new ModeledHistory({ seed, id: "unused", group: "example.com", supportsPatch: serverSide });
    for (let round = 0; round < DEFAULT_ROUNDS; round++) {
      modeled.generateRound();
      modeled.generateUnrequestedDeletion()?.[Symbol.dispose]();
    }
    return [...modeled.situations];
  });
  assert.deepEqual(
    REQUIRED_SITUATIONS.filter((situation) => !situations.includes(situation)),
    [],
  );
});
