import { gunzipSync } from "node:zlib";
import { flattenLists } from "../../../apply/documents.ts";
import { getDecodedSecretValues } from "../../../kinds/config-maps-and-secrets.ts";
import { getObjectRef } from "../../../kinds/object.ts";
import { asArray, asObject, asString, type Json, type JsonObject } from "../../../util/json.ts";
import { getAt } from "../../../util/path.ts";
import { parseYaml } from "../../../yaml/read.ts";

/** A compressed record is at most 1 MB. Those of real charts inflate about tenfold. */
const MAX_INFLATED_BYTES = 256 * 1024 * 1024;

/** One execution of a hook. The timestamps are in RFC 3339 format. */
export interface HookRun {
  phase: string;
  startedAt: string;
  completedAt: string;
}

/** The objects of a record's manifest and of each of its hooks, by YAML text. Derived records share it. */
export type ParsedManifests = Map<string, JsonObject[]>;

/** Helm's record of one revision of a release. It contains the values and the Secrets in plaintext. */
export class ReleaseRecord {
  readonly json: JsonObject;
  readonly revision: number;
  readonly status: string;
  /** The user-supplied values. */
  readonly values: JsonObject;
  /** The chart without its subcharts, which Helm does not store. */
  readonly chart: JsonObject;
  readonly #parsedManifests: ParsedManifests;

  constructor(json: JsonObject, parsedManifests: ParsedManifests = new Map()) {
    this.json = json;
    this.#parsedManifests = parsedManifests;
    this.revision = Number(json.version);
    this.status = this.getInfo("status");
    this.values = asObject(json.config);
    this.chart = asObject(json.chart);
  }

  /** Parses base64-encoded, gzipped JSON. */
  static decode(encoded: string): ReleaseRecord {
    const json = gunzipSync(Buffer.from(encoded, "base64"), { maxOutputLength: MAX_INFLATED_BYTES }).toString();
    return new ReleaseRecord(JSON.parse(json));
  }

  get chartMetadata(): Record<"name" | "version" | "appVersion", string> {
    const getString = (key: string): string => asString(getAt(this.chart, "metadata", key)) ?? "";
    return { name: getString("name"), version: getString("version"), appVersion: getString("appVersion") };
  }

  /** The rendered objects, without hooks and `crds/`. */
  get objects(): JsonObject[] {
    return this.#parseManifest(this.json.manifest);
  }

  /** The hooks. `phase` is `Running`, `Succeeded`, `Failed`, or empty for a hook that has not run. */
  get hooks(): { object: JsonObject; phase: string }[] {
    return asArray(this.json.hooks).flatMap((hook) => {
      const phase = asString(getAt(hook, "last_run", "phase")) ?? "";
      return this.#parseManifest(getAt(hook, "manifest")).map((object) => ({ object, phase }));
    });
  }

  hasHook(event: string): boolean {
    return asArray(this.json.hooks).some((hook) => asArray(getAt(hook, "events")).includes(event));
  }

  /** Returns the decoded values of the release's Secrets. */
  getSecretStrings(): string[] {
    return this.objects.flatMap(getDecodedSecretValues);
  }

  getInfo(key: "status" | "description" | "first_deployed" | "last_deployed"): string {
    return asString(getAt(this.json, "info", key)) ?? "";
  }

  /** Returns a copy in which `fields` and the entries of `info` are replaced. */
  withFields(fields: JsonObject, info: JsonObject = {}): ReleaseRecord {
    const json = { ...this.json, ...fields, info: { ...asObject(this.json.info), ...info } };
    return new ReleaseRecord(json, this.#parsedManifests);
  }

  /** Returns a copy with `status`. Without `description`, it keeps the current one. */
  withStatus(status: string, description = this.getInfo("description")): ReleaseRecord {
    const deleted = status === "uninstalling" ? { deleted: new Date().toISOString() } : undefined;
    return this.withFields({}, { status, description, ...deleted });
  }

  /** Returns a copy in which `run` is the last run of `hook`, an object of `hooks`. */
  withHookRun(hook: JsonObject, { phase, startedAt, completedAt }: HookRun): ReleaseRecord {
    const entries = asArray(this.json.hooks).map(asObject);
    const { kind, name } = getObjectRef(hook);
    // Hooks for different events or namespaces may have the same kind and name.
    const match =
      entries.find(({ manifest }) => this.#parseManifest(manifest).includes(hook)) ??
      entries.find((entry) => entry.kind === kind && (entry.name ?? "") === name);
    const lastRun = { started_at: startedAt, completed_at: completedAt, phase };
    return this.withFields({
      hooks: entries.map((entry) => (entry === match ? { ...entry, last_run: lastRun } : entry)),
    });
  }

  #parseManifest(manifest: Json | undefined): JsonObject[] {
    const source = `the manifest of revision ${this.revision}`;
    return this.#parsedManifests.getOrInsertComputed(asString(manifest) ?? "", (text) =>
      parseYaml(text, source)
        .flatMap((document) => flattenLists({ object: asObject(document), source }))
        .flatMap(({ object }) => (object.kind ? [object] : [])),
    );
  }
}
