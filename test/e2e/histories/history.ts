import assert from "node:assert/strict";
import { isDeepStrictEqual } from "node:util";
import type { Json } from "../../../sandbox/api.ts";
import type { Scenario } from "../../support/index.ts";
import type { Kind, MutableField } from "./kinds.ts";
import { createResource, NO_AWAIT_ANNOTATIONS, setAt } from "./manifests.ts";
import { createPicker, type PickRandom } from "./random.ts";

interface Declared {
  kind: Kind;
  name: string;
  values: Map<MutableField, Json>;
  isPresent: boolean;
}

/** What the server or a controller sets differently on each object. */
const ASSIGNED_KEYS =
  /^(clusterIPs?|nodePort|deployment\.kubernetes\.io\/revision|manual|(batch\.kubernetes\.io\/)?(controller-uid|job-name)|app\.kubernetes\.io\/managed-by|meta\.helm\.sh\/.*)$/;

export function getObjectContent({ status: _, metadata, apiVersion: _a, kind: _k, ...rest }: Json): Json {
  const content = { ...rest, labels: metadata.labels ?? {}, annotations: metadata.annotations ?? {} };
  return JSON.parse(JSON.stringify(content, (key, value) => (ASSIGNED_KEYS.test(key) ? undefined : value)));
}

/** A program that changes at random, and the people who edit its objects manually. */
export class RandomHistory {
  readonly log: string[] = [];
  readonly pick: PickRandom;
  readonly #t: Scenario;
  readonly #objects: Declared[];
  /** The declared values as of the last update. Only those can drift. */
  #deployed = new Map<Declared, Map<MutableField, Json>>();

  constructor(t: Scenario, kinds: Kind[], seed: string) {
    this.#t = t;
    this.pick = createPicker(seed);
    this.#objects = kinds.map((kind) => {
      const values = new Map(kind.mutableFields.map((field) => [field, this.#pickValue(field)]));
      return { kind, name: kind.kind.toLowerCase(), values, isPresent: true };
    });
  }

  readonly program = (): void => {
    for (const manifest of this.listManifests()) createResource(manifest.metadata.name, manifest);
  };

  listManifests(): Json[] {
    return this.#objects.filter(({ isPresent }) => isPresent).map((declared) => this.#buildManifest(declared));
  }

  async applyRandomChanges(allowsManualEdits: boolean): Promise<void> {
    const declared = this.pick(this.#objects);
    const field = this.pick(declared.kind.mutableFields);
    const value = this.#pickValue(field);
    const action = this.pick([
      ...Array(16).fill("edit"),
      "toggle",
      ...(allowsManualEdits ? ["manual edit", "manual edit", "manual edit", "manual label", "manual delete"] : []),
    ]);
    this.log.push(
      `${action} ${declared.name} ${field.path} ${JSON.stringify(declared.values.get(field))} -> ${JSON.stringify(value)}`,
    );
    if (action === "edit") declared.values.set(field, value);
    else if (action === "toggle") declared.isPresent = !declared.isPresent;
    else await this.#editManually(action, declared, field, value);
  }

  /** Every object that may exist, as `Kind name`. */
  async snapshotObjects(): Promise<Map<string, Json>> {
    const found = await Promise.all(this.#objects.map((declared) => this.#find(declared)));
    return new Map(this.#objects.map(({ kind, name }, i) => [`${kind.kind} ${name}`, found[i]]));
  }

  /** Each object must be what the server would make of its declaration on creation. */
  async assertAsDeclared(live: Map<string, Json>): Promise<void> {
    for (const declared of this.#objects) {
      const object = live.get(`${declared.kind.kind} ${declared.name}`);
      assert.equal(object !== undefined, declared.isPresent, `whether ${declared.name} exists`);
      if (!object) continue;
      const manifest = this.#buildManifest(declared);
      const { apiVersion, kind } = manifest;
      const plural = `${kind.toLowerCase().replace(/y$/, "ie")}s`;
      const path = `/${apiVersion === "v1" ? "api" : "apis"}/${apiVersion}/namespaces/${this.#t.namespace}/${plural}?dryRun=All`;
      const fresh = await this.#t.kube.api.request("POST", path, {
        ...manifest,
        metadata: { ...manifest.metadata, name: "fresh" },
      });
      const [actual, expected] = [getObjectContent(object), getObjectContent(fresh)];
      // A Job with no labels gets those of its Pods.
      for (const content of kind === "Job" ? [actual, expected] : []) delete content.labels.app;
      assert.deepEqual(
        actual,
        expected,
        `${declared.name}: ${JSON.stringify(actual)}\nexpected: ${JSON.stringify(expected)}`,
      );
    }
  }

  markDeployed(): void {
    this.#deployed = new Map(this.#objects.map((declared) => [declared, new Map(declared.values)]));
  }

  async #editManually(action: string, declared: Declared, field: MutableField, value: Json): Promise<void> {
    const kind = `${declared.kind.apiVersion}/${declared.kind.kind}`;
    const live = await this.#find(declared);
    if (!live) return;
    if (action === "manual delete") return this.#t.kube.delete(kind, declared.name);
    const deployed = this.#deployed.get(declared)?.get(field);
    const isStored = (it: Json) => it !== undefined && ![0, [], {}].some((zero) => isDeepStrictEqual(it, zero));
    const edit =
      action === "manual edit" && field.isAtomic && isStored(deployed)
        ? { path: field.path, value }
        : { path: "metadata/labels/manual", value: "x" };
    const top =
      edit.path.split("/")[0] === "metadata" ? edit.path.split("/").slice(0, 2) : edit.path.split("/").slice(0, 1);
    setAt(live, edit.path, edit.value);
    const part = top.reduce((at, step) => at[step], live) ?? null;
    await this.#t.kube.patch(kind, declared.name, [{ op: "add", path: `/${top.join("/")}`, value: part }], {
      manager: "kubectl-edit",
    });
  }

  #find({ kind, name }: Declared): Promise<Json> {
    return this.#t.kube.find(`${kind.apiVersion}/${kind.kind}`, name);
  }

  #pickValue({ choices, isRequired }: MutableField): Json {
    return this.pick(isRequired ? choices : [undefined, ...choices]);
  }

  #buildManifest({ kind: { apiVersion, kind, buildBase }, name, values }: Declared): Json {
    const annotations = { ...NO_AWAIT_ANNOTATIONS };
    const manifest = { apiVersion, kind, metadata: { name, annotations }, ...structuredClone(buildBase(name)) };
    for (const [{ path }, value] of values) if (value !== undefined) setAt(manifest, path, value);
    return manifest;
  }
}
