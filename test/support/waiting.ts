import assert from "node:assert/strict";
import { setMaxListeners } from "node:events";
import type { Json } from "../../sandbox/api.ts";
import { waitUntil } from "../../sandbox/wait-until.ts";
import { Waiter } from "../../src/await/waiter.ts";
import { type Cluster, openCluster } from "../../src/kube/cluster.ts";
import { ReadAhead } from "../../src/kube/read-ahead.ts";
import type { Call } from "../../src/pulumi/call.ts";
import { type LogCode, withCode } from "../../src/util/codes.ts";
import { buildWorkloadSpec } from "./objects.ts";
import type { Scenario } from "./scenario.ts";

const API_VERSIONS: Record<string, string> = {
  Deployment: "apps/v1",
  StatefulSet: "apps/v1",
  DaemonSet: "apps/v1",
  Job: "batch/v1",
  Ingress: "networking.k8s.io/v1",
  StorageClass: "storage.k8s.io/v1",
};

export function buildManifest(kind: string, name: string, body: Json = {}): Json {
  return { apiVersion: API_VERSIONS[kind] ?? "v1", kind, ...body, metadata: { name, ...body.metadata } };
}

export function buildDeployment(name: string, image = "app:1", spec: Json = {}): Json {
  return buildManifest("Deployment", name, { spec: { ...buildWorkloadSpec(name, { image }), ...spec } });
}

export function buildJob(name: string, image = "app:1", spec: Json = {}): Json {
  const template = { spec: { restartPolicy: "Never", containers: [{ name: "app", image }] } };
  return buildManifest("Job", name, { spec: { backoffLimit: 0, template, ...spec } });
}

export function buildService(name: string, spec: Json = {}): Json {
  return buildManifest("Service", name, { spec: { selector: { app: name }, ports: [{ port: 80 }], ...spec } });
}

export function buildIngress(name: string, backend: string): Json {
  const paths = [{ path: "/", pathType: "Prefix", backend: { service: { name: backend, port: { number: 80 } } } }];
  return buildManifest("Ingress", name, { spec: { rules: [{ http: { paths } }] } });
}

/** Returns a ConfigMap that is not ready until the test applies `READY_PATCH`. */
export function buildAwaitedConfigMap(name: string, metadata: Json = {}): Json {
  const annotations = { "pulumi.com/waitFor": "jsonpath={.data.state}=done" };
  return buildManifest("ConfigMap", name, { metadata: { annotations, ...metadata } });
}

export const READY_PATCH = { data: { state: "done" } };

export function withAnnotations(object: Json, annotations: Record<string, string>): Json {
  return {
    ...object,
    metadata: { ...object.metadata, annotations: { ...object.metadata.annotations, ...annotations } },
  };
}

/** Runs the provider's `Waiter` without an engine. The scenario's audit log then has only the waiter's requests. */
export class DirectWaiter {
  readonly statuses: string[] = [];
  readonly warnings: string[] = [];
  readonly waiter: Waiter;
  readonly call: Call;
  readonly #t: Scenario;
  readonly #cluster: Cluster;
  readonly #abortController = new AbortController();

  constructor(t: Scenario, kubeconfig = t.buildKubeconfig()) {
    this.#t = t;
    this.#cluster = openCluster({ kubeconfig });
    this.waiter = new Waiter(this.#cluster);
    const recordWarning = (code: LogCode, text: string) => void this.warnings.push(withCode(text, code));
    const status = (text: string) => void this.statuses.push(text);
    const report = {
      status,
      warn: recordWarning,
      info: recordWarning,
      infoOnce: recordWarning,
      warnOnce: recordWarning,
      debug() {},
    };
    this.call = { urn: "", signal: this.#abortController.signal, report };
    setMaxListeners(0, this.call.signal);
    t.after(() => {
      this.cancel();
      this.waiter.close();
    });
  }

  /** Returns the readiness error that a refresh reports for `live`, if any. */
  getReadiness(live: Json, inputs: Json = {}) {
    return this.waiter.checkReadiness(live, inputs, this.call, new ReadAhead(this.#cluster));
  }

  /** Waits for `written`, an object that is already applied. */
  waitForReady(written: Json, timeoutSeconds = 180, created = false): Promise<Json> {
    return this.waiter.waitForReady(written, { inputs: written, timeoutSeconds, created }, this.call);
  }

  /** Applies `object`, waits until it is ready, and returns its last observed state. */
  async applyAndWait(object: Json): Promise<Json> {
    const created = !(await this.#t.kube.find(`${object.apiVersion}/${object.kind}`, object.metadata.name));
    return this.expectSuccess(this.waitForReady(await this.#t.kube.apply(object), undefined, created));
  }

  async expectSuccess(wait: Promise<Json>): Promise<Json> {
    const { object, error } = await wait;
    assert.equal(error?.message, undefined);
    return object;
  }

  /** Asserts that `wait` fails, and returns the error message. */
  async expectFailure(wait: Promise<Json>): Promise<string> {
    const { error } = await wait;
    assert.ok(error, "The wait should have failed.");
    return error.message;
  }

  waitForDeletion(deleting: Json, timeoutSeconds = 180): Promise<void> {
    return this.waiter.waitForDeletion(deleting, { inputs: deleting, timeoutSeconds }, this.call);
  }

  /** Waits until one of `lines` matches `pattern`, and returns it. */
  waitForWarning(pattern: RegExp, lines = this.warnings): Promise<string> {
    return waitUntil(`a line matching ${pattern}`, () => lines.find((line) => pattern.test(line))).catch((error) =>
      assert.fail(`${error.message}\n${lines.join("\n")}`),
    );
  }

  waitForStatus(pattern: RegExp): Promise<string> {
    return this.waitForWarning(pattern, this.statuses);
  }

  cancel(): void {
    this.#abortController.abort();
  }
}
