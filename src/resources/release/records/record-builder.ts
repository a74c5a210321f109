import type { RenderedObject } from "../../../helm/chart.ts";
import { sortByKind } from "../../../helm/install-order.ts";
import { getHookEvents, getListAnnotation, getRenderedText } from "../../../helm/manifest.ts";
import { getAnnotation, getObjectRef } from "../../../kinds/object.ts";
import { MASK } from "../../../secrets/secret-set.ts";
import { asArray, asObject, asString, type JsonObject } from "../../../util/json.ts";
import { containsSecretAt } from "../../../util/properties.ts";
import { writeYaml } from "../../../yaml/write.ts";
import type { NotesAndTests } from "../notes.ts";
import type { Release } from "../release.ts";
import { getUserValues, type PendingRevision } from "../render.ts";
import { ReleaseRecord } from "./record.ts";
import { buildRecordChart, omitEmpty } from "./record-chart.ts";

const PENDING_DESCRIPTIONS = { install: "Initial install underway", upgrade: "Preparing upgrade" };
const DEPLOYED_DESCRIPTIONS = { install: "Install complete", upgrade: "Upgrade complete" };
/** The header of a block scalar whose value includes all its trailing newlines. */
const KEEP_CHOMPING = /[|>]\d?\+/;

/** Returns the record of `pending` with the status `pending-install` or `pending-upgrade`, without notes or tests. */
export function buildRecord(pending: PendingRevision, objects: readonly RenderedObject[]): ReleaseRecord {
  const { release, operation, baseline } = pending;
  const sorted = sortByKind([...objects], ({ object }) => String(object.kind));
  const { template: resources = [], hook: hooks = [] } = Object.groupBy(sorted, ({ origin }) => origin);
  const manifest = resources
    .map(({ object, source }) => `---\n${source && `# Source: ${source}\n`}${formatDocument(object)}`)
    .join("");
  const hookEntries = hooks.map((hook) => ({ entry: buildHookEntry(hook), object: hook.object }));
  const now = new Date().toISOString();
  const info = {
    first_deployed: (operation === "upgrade" && baseline?.getInfo("first_deployed")) || now,
    last_deployed: now,
    deleted: "",
    description: PENDING_DESCRIPTIONS[operation],
    status: `pending-${operation}`,
  };
  const json = omitEmpty({
    name: release.name,
    info,
    chart: buildRecordChart(pending),
    config: getUserValues(pending),
    manifest,
    hooks: hookEntries.map(({ entry }) => entry),
    version: pending.revision,
    namespace: release.namespace,
  });
  const parsedManifests = new Map(hookEntries.map(({ entry, object }) => [String(entry.manifest), [object]]));
  return new ReleaseRecord(
    json,
    parsedManifests.set(
      manifest,
      resources.map(({ object }) => object),
    ),
  );
}

/** Returns the description of a successful `operation`. `helm history` prints it, so a secret one is masked. */
export function getDeployedDescription({ inputs }: Release, operation: PendingRevision["operation"]): string {
  if (containsSecretAt(inputs, ["description"])) return MASK;
  return asString(inputs.data.description) || DEPLOYED_DESCRIPTIONS[operation];
}

export function withNotesAndTests(record: ReleaseRecord, { notes, testHooks }: NotesAndTests): ReleaseRecord {
  const entries = [...asArray(record.json.hooks).map(asObject), ...testHooks.map(buildHookEntry)];
  // Helm sorts by path, and then by kind.
  entries.sort((a, b) => Number(String(a.path) > String(b.path)) - Number(String(a.path) < String(b.path)));
  return record.withFields(omitEmpty({ hooks: sortByKind(entries, ({ kind }) => String(kind)) }), omitEmpty({ notes }));
}

/** Returns the record of `revision`, which restores `target`, with the status `pending-rollback`. */
export function buildRollbackRecord(target: ReleaseRecord, revision: number): ReleaseRecord {
  const info = { last_deployed: new Date().toISOString(), deleted: "" };
  return target
    .withFields({ version: revision }, info)
    .withStatus("pending-rollback", `Rollback to ${target.revision}`);
}

function buildHookEntry({ object, source }: RenderedObject): JsonObject {
  const { kind, name } = getObjectRef(object);
  const weight = getAnnotation(object, "helm.sh/hook-weight") ?? "";
  return omitEmpty({
    name,
    kind,
    path: source,
    // A parser restores a single final newline.
    manifest: formatDocument(object).replace(/(?<!\n)\n$/, ""),
    events: getHookEvents(object).map((event) => (event === "test-success" ? "test" : event)),
    last_run: { started_at: "", completed_at: "", phase: "" },
    weight: /^[-+]?\d{1,18}$/.test(weight) ? Number(weight) : 0,
    delete_policies: getListAnnotation(object, "helm.sh/hook-delete-policy"),
    output_log_policies: getListAnnotation(object, "helm.sh/hook-output-log-policy"),
  });
}

/** Returns YAML for `object`, as rendered if it is unchanged. It ends with one newline, unless a block scalar has more. */
function formatDocument(object: JsonObject): string {
  const text = getRenderedText(object) ?? writeYaml(object);
  if (!text.endsWith("\n")) return `${text}\n`;
  return text.endsWith("\n\n") && !KEEP_CHOMPING.test(text) ? text.replace(/(?<!\n)\n+$/, "\n") : text;
}
