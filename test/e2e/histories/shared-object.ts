// An object that is also written by a Patch, a controller and kubectl, and that has paths in `ignoreChanges`.
import assert from "node:assert/strict";
import type { Json } from "../../../sandbox/api.ts";
import { type Kube, workload } from "../../support/index.ts";
import { createResource, getAt, NO_AWAIT_ANNOTATIONS, setAt } from "./manifests.ts";
import type { Model, ModelContext, RoundPlan } from "./model.ts";

/** A scalar field. Each write has a new revision, so it always changes the value. */
interface Field {
  path: string;
  toValue(revision: number): Json;
  ignorePath: string;
  /** Where and how the server stores the field, if not as declared. */
  stored?: Field;
}

interface SharedKind {
  apiVersion: string;
  kind: string;
  /** Returns the content whose change replaces the object. */
  buildBase(revision: number): Json;
  replaceOnChanges?: string[];
  declaredFields: Field[];
  patchField: Field;
  controllerField: Field;
}

interface FieldState {
  field: Field;
  declaredRevision: number;
  liveRevision: number;
  isIgnored: boolean;
  isOwnedByController: boolean;
}

function createField(path: string, toValue: Field["toValue"] = String, overrides: Partial<Field> = {}): Field {
  return { path, toValue, ignorePath: path.replaceAll("/", "."), ...overrides };
}

export function listSharedKinds(group: string): SharedKind[] {
  const label = createField("metadata/labels/tier");
  const toBase64 = (revision: number) => btoa(String(revision));
  const stored = createField("data/password", toBase64);
  return [
    {
      apiVersion: "v1",
      kind: "ConfigMap",
      buildBase: (revision) => ({ data: { version: String(revision) } }),
      replaceOnChanges: ["data.version"],
      declaredFields: [label, createField("data/a"), createField("data/b")],
      patchField: createField("data/patched"),
      controllerField: createField("data/injected"),
    },
    {
      apiVersion: "v1",
      kind: "Secret",
      buildBase: (revision) => ({ type: `example.com/v${revision}` }),
      declaredFields: [label, createField("stringData/password", String, { ignorePath: "stringData", stored })],
      patchField: createField("data/patched", toBase64),
      controllerField: createField("data/injected", toBase64),
    },
    {
      apiVersion: "apps/v1",
      kind: "Deployment",
      buildBase: (revision) => ({ spec: { ...workload(`shared-${revision}`), replicas: 0 } }),
      declaredFields: [
        label,
        createField("spec/minReadySeconds", Number),
        createField("spec/revisionHistoryLimit", Number),
      ],
      patchField: createField("spec/template/metadata/annotations/patched"),
      controllerField: createField("spec/template/metadata/annotations/injected"),
    },
    {
      apiVersion: `${group}/v1`,
      kind: "Widget",
      buildBase: (revision) => ({ spec: { size: revision } }),
      replaceOnChanges: ["spec.size"],
      declaredFields: [
        createField("metadata/labels/tier", String, { ignorePath: "metadata.labels.*" }),
        createField("spec/tags/a"),
      ],
      patchField: createField("spec/tags/patched"),
      controllerField: createField("spec/tags/injected"),
    },
  ];
}

export class SharedObject implements Model {
  readonly #context: ModelContext;
  readonly #kind: SharedKind;
  readonly #name: string;
  readonly #supportsPatch: boolean;
  readonly #fields: FieldState[];
  #lastRevision = 1;
  #baseRevision = 1;
  #controllerRevision: number | undefined;
  #patch: { revision: number; dependsOnTarget: boolean } | undefined;
  #isReplaced = false;
  #uid: string | undefined;

  constructor(context: ModelContext, kind: SharedKind, supportsPatch: boolean) {
    this.#context = context;
    this.#kind = kind;
    this.#name = `shared-${kind.kind.toLowerCase()}`;
    this.#supportsPatch = supportsPatch;
    this.#fields = kind.declaredFields.map((field) => ({
      field,
      declaredRevision: 1,
      liveRevision: 1,
      isIgnored: context.pick([true, false]),
      isOwnedByController: false,
    }));
  }

  declareResources(): void {
    const { apiVersion, kind, buildBase, replaceOnChanges, patchField } = this.#kind;
    const buildHeader = () => ({
      apiVersion,
      kind,
      metadata: { name: this.#name, annotations: { ...NO_AWAIT_ANNOTATIONS } },
    });
    const manifest = { ...buildHeader(), ...buildBase(this.#baseRevision) };
    for (const { field, declaredRevision } of this.#fields)
      setAt(manifest, field.path, field.toValue(declaredRevision));
    const ignoreChanges = this.#fields.filter(({ isIgnored }) => isIgnored).map(({ field }) => field.ignorePath);
    const target = createResource(this.#name, manifest, { ignoreChanges, replaceOnChanges });
    if (!this.#patch) return;
    const patch = setAt(buildHeader(), patchField.path, patchField.toValue(this.#patch.revision));
    createResource(this.#name, patch, { dependsOn: this.#patch.dependsOnTarget ? [target] : [] }, "Patch");
  }

  generateRound(): RoundPlan {
    const plan: RoundPlan = { changes: [], externalWrites: [] };
    if (this.#context.pick([true, false])) {
      this.#controllerRevision = this.#planWrite(plan, this.#kind.controllerField, "example-controller");
    }
    const isUpdated = this.#fields.map((state) => this.#generateFieldAction(plan, state)).includes(true);
    this.#isReplaced = this.#context.pick([true, false, false]);
    if (this.#isReplaced) this.#planReplacement(plan);
    else if (isUpdated) this.#planUpdate(plan);
    if (this.#supportsPatch) this.#generatePatchAction(plan, isUpdated);
    return plan;
  }

  async assertLiveState(kube: Kube): Promise<void> {
    const { apiVersion, kind, patchField, controllerField } = this.#kind;
    const live = await kube.get(`${apiVersion}/${kind}`, this.#name);
    if (this.#uid) assert.equal(live.metadata.uid !== this.#uid, this.#isReplaced, `whether ${this.#name} is replaced`);
    [this.#uid, this.#isReplaced] = [live.metadata.uid, false];
    const revisions = new Map<Field, number | undefined>([
      ...this.#fields.map(({ field, liveRevision }) => [field.stored ?? field, liveRevision] as const),
      [patchField, this.#patch?.revision],
      [controllerField, this.#controllerRevision],
    ]);
    for (const [{ path, toValue }, revision] of revisions) {
      const [actual, expected] = [getAt(live, path), revision && toValue(revision)];
      assert.equal(actual, expected, `${this.#name} has ${actual} at ${path}, expected ${expected}`);
    }
  }

  /** Returns whether the program's edit of the field requires an update. */
  #generateFieldAction(plan: RoundPlan, state: FieldState): boolean {
    const action = this.#context.pick(["none", "edit", "edit", "edit", "ignore", "controller", "kubectl"]);
    const { field, isIgnored, isOwnedByController } = state;
    if (action === "ignore") {
      state.isIgnored = true;
      this.#record(`${field.ignorePath} is in ignoreChanges`);
    } else if (action === "controller") {
      state.liveRevision = this.#planWrite(plan, field.stored ?? field, "example-controller");
      state.isOwnedByController = true;
    } else if (action === "kubectl" && isIgnored) {
      state.liveRevision = this.#planWrite(plan, field.stored ?? field, "kubectl-edit");
      state.isOwnedByController = false;
    } else if (action === "edit" && (isIgnored || !isOwnedByController)) {
      // An edit of a controller's field that is not ignored is a conflict, and is not generated.
      state.declaredRevision = ++this.#lastRevision;
      this.#record(`the program sets ${field.path} to revision ${state.declaredRevision}`);
      if (!isIgnored) state.liveRevision = state.declaredRevision;
      return !isIgnored;
    }
    return false;
  }

  #planWrite(plan: RoundPlan, { path, toValue }: Field, manager: string): number {
    const { apiVersion, kind } = this.#kind;
    const revision = ++this.#lastRevision;
    const patch = setAt({}, path, toValue(revision));
    plan.externalWrites.push((kube) => kube.patch(`${apiVersion}/${kind}`, this.#name, patch, { manager }));
    this.#record(`${manager} sets ${path} to revision ${revision}`);
    return revision;
  }

  #planUpdate(plan: RoundPlan): void {
    plan.changes.push(`update ${this.#kind.kind} ${this.#name}`);
    if (this.#controllerRevision) this.#record("update keeps a controller's undeclared field");
    for (const { field, isIgnored, isOwnedByController, liveRevision, declaredRevision } of this.#fields) {
      if (liveRevision === declaredRevision) continue;
      if (!isIgnored) this.#record("update keeps a controller's edit of a declared field");
      else if (field.stored) this.#record("update keeps ignored stringData");
      else if (declaredRevision > liveRevision) this.#record("update ignores the program's edit");
      else this.#record(`update keeps an ignored edit by ${isOwnedByController ? "a controller" : "kubectl"}`);
    }
  }

  /** The engine creates a replacement from the program's values, including those at ignored paths. */
  #planReplacement(plan: RoundPlan): void {
    plan.changes.push(`replace ${this.#kind.kind} ${this.#name}`);
    this.#baseRevision++;
    this.#controllerRevision = undefined;
    for (const state of this.#fields) {
      Object.assign(state, { liveRevision: state.declaredRevision, isOwnedByController: false });
    }
    this.#record("replacement");
  }

  #generatePatchAction(plan: RoundPlan, isTargetUpdated: boolean): void {
    const { pick } = this.#context;
    const addChange = (operation: string) => plan.changes.push(`${operation} ${this.#kind.kind}Patch ${this.#name}`);
    // The write of an independent Patch races with the deletion of its replaced target, so it is not generated.
    const canUpdate = !this.#isReplaced || this.#patch?.dependsOnTarget;
    const action = this.#patch ? pick(["none", "none", "none", canUpdate ? "update" : "none", "delete"]) : "create";
    if (action === "create") {
      this.#patch = { revision: ++this.#lastRevision, dependsOnTarget: pick([true, false]) || this.#isReplaced };
    }
    if (action === "update" && this.#patch) this.#patch.revision = ++this.#lastRevision;
    if (action === "delete") this.#patch = undefined;

    if (action !== "none") {
      addChange(action);
      this.#record(`Patch ${action}`);
    } else if (this.#isReplaced) {
      // An independent Patch is applied again within the step of its target.
      if (this.#patch?.dependsOnTarget) addChange("update");
      this.#record(`replacement keeps ${this.#patch?.dependsOnTarget ? "a dependent" : "an independent"} Patch`);
    } else if (isTargetUpdated) this.#record("update keeps a Patch");
  }

  #record(situation: string): void {
    this.#context.record(this.#name, situation);
  }
}
