import { randomBytes } from "node:crypto";
import { mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { after, test } from "node:test";
import { type Access, buildKubeconfig, type KubeconfigOptions, readAccess } from "../../sandbox/access.ts";
import { ignoreStatusCodes } from "../../sandbox/api.ts";
import { type ApiRequest, recordRequests } from "../../sandbox/audit.ts";
import { KubeClient } from "../../sandbox/kube.ts";
import { createTemporaryDirectory, killProcess, runProcess } from "../../sandbox/processes.ts";
import { createIsolatedEnvironment } from "../../sandbox/pulumi/environment.ts";
import { Sandbox, type SandboxOptions } from "../../sandbox/sandbox.ts";
import { resolveTool, type Tool } from "../../sandbox/toolchain.ts";
import * as tools from "../../sandbox/tools.ts";
import { createAdminToken, createRestrictedToken, type RbacRules } from "./identities.ts";
import { Stack, type StackOptions } from "./stack.ts";
import { type AdmissionHandler, addWebhook, type WebhookOptions } from "./webhook.ts";

export interface ScenarioOptions {
  /** The major version of the `helm` on PATH. Default: 3. */
  helm?: 3 | 4;
  /** Runs in a dedicated sandbox, with the oldest supported Kubernetes and engine versions. */
  usesOldestVersions?: boolean;
  /** Default: ten minutes. */
  timeoutMs?: number;
}

type ScenarioBody = (t: Scenario) => Promise<unknown>;

/** Collections whose objects affect the whole API server. Other objects remain until the sandbox stops. */
const CLEANUP_PATHS = [
  "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations",
  "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations",
  "/apis/apiextensions.k8s.io/v1/customresourcedefinitions",
  "/apis/apiregistration.k8s.io/v1/apiservices",
];
const METADATA_ONLY_HEADERS = { accept: "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1" };

let localSandbox: Promise<Sandbox> | undefined;
let rootDirectory: string | undefined;
after(async () => (await localSandbox)?.stop());

async function getSharedAccess(): Promise<Access> {
  if (process.env.EVENKEEL_SANDBOX) return readAccess(process.env.EVENKEEL_SANDBOX);
  localSandbox ??= Sandbox.start();
  return (await localSandbox).access;
}

/** Declares a test with its own namespace, identity and directories, on the shared sandbox. */
export function scenario(name: string, body: ScenarioBody): void;
export function scenario(name: string, options: ScenarioOptions, body: ScenarioBody): void;
export function scenario(name: string, ...rest: [ScenarioBody] | [ScenarioOptions, ScenarioBody]): void {
  const [{ helm = 3, usesOldestVersions = false, timeoutMs = 600_000 }, body] =
    rest.length === 1 ? [{}, rest[0]] : rest;
  test(name, { timeout: timeoutMs }, async (context) => {
    const dedicatedSandbox = usesOldestVersions
      ? await Sandbox.start({ version: tools.MIN_KUBERNETES_VERSION })
      : undefined;
    const engine = usesOldestVersions ? tools.oldestEngine : tools.engineUnderTest;
    const t = await Scenario.create(dedicatedSandbox?.access ?? (await getSharedAccess()), engine, helm);
    context.after(() => t.dispose().finally(() => dedicatedSandbox?.stop()));
    await body(t);
  });
}

export class Scenario {
  /** The suffix that makes this scenario's names unique. */
  readonly id: string;
  /** An existing namespace: the default in `buildKubeconfig()`, and therefore the provider's. */
  readonly namespace: string;
  /** An API group for this scenario's CRDs. */
  readonly group: string;
  readonly access: Access;
  readonly kube: KubeClient;
  /** The directory for the test's files. */
  readonly directory: string;
  /** The environment of the engine, the provider and `run`. KUBECONFIG is a file with `buildKubeconfig()`. */
  readonly env: ReturnType<typeof createIsolatedEnvironment>;
  /** This scenario's cluster-admin token. */
  readonly token: string;
  readonly #engine: string;
  readonly #cleanups: (() => unknown)[] = [];
  #counter = 0;

  static async create(access: Access, pulumi: Tool, helm: 3 | 4): Promise<Scenario> {
    const [engine, ...programs] = await Promise.all([
      resolveTool(pulumi),
      resolveTool(helm === 3 ? tools.helm3 : tools.helm4),
      resolveTool(tools.kustomize),
    ]);
    const id = `t${randomBytes(4).toString("hex")}`;
    const kube = new KubeClient(access, id);
    const token = await createAdminToken(kube, id);
    await kube.create({ apiVersion: "v1", kind: "Namespace", metadata: { name: id } });
    // Pods are rejected until the default ServiceAccount exists, and its controller may lag.
    await kube
      .create({ apiVersion: "v1", kind: "ServiceAccount", metadata: { name: "default" } })
      .catch(ignoreStatusCodes(409));
    return new Scenario(access, kube, token, engine, programs);
  }

  private constructor(access: Access, kube: KubeClient, token: string, engine: string, programs: string[]) {
    this.id = this.namespace = kube.namespace;
    this.group = `${this.id}.example.com`;
    this.access = access;
    this.kube = kube;
    this.token = token;
    this.#engine = engine;
    rootDirectory ??= createTemporaryDirectory("evenkeel-test-");
    this.directory = join(rootDirectory, this.id, "files");
    mkdirSync(this.directory, { recursive: true });
    this.env = createIsolatedEnvironment(dirname(this.directory), this.buildKubeconfig(), programs);
  }

  /** Returns a unique name for a cluster-scoped object. `dispose` deletes CRDs, webhooks and APIServices so named. */
  getUniqueName(name: string): string {
    return `${name}-${this.id}`;
  }

  /** Returns the stack `dev` of a new project `test`. Starts no process. */
  createStack(options: StackOptions = {}): Stack {
    const dependencies = {
      directory: join(dirname(this.directory), `project-${++this.#counter}`),
      engine: this.#engine,
      // The engine is short-lived, so collecting its garbage is mostly wasted.
      env: { ...this.env, GOGC: "400" },
      recordRequests: () => this.recordRequests(),
      trackProcess: (engine: Parameters<typeof killProcess>[0]) => this.after(() => killProcess(engine)),
    };
    return new Stack(dependencies, options);
  }

  /** Returns kubeconfig content, by default with this scenario's identity and namespace. */
  buildKubeconfig(options: KubeconfigOptions = {}): string {
    return buildKubeconfig(this.access, { namespace: this.namespace, user: { token: this.token }, ...options });
  }

  /** Returns kubeconfig content for a new ServiceAccount that has only `rbacRules`. */
  async createRestrictedKubeconfig(rbacRules: RbacRules): Promise<string> {
    const token = await createRestrictedToken(this.kube, this.getUniqueName(`restricted${++this.#counter}`), rbacRules);
    return this.buildKubeconfig({ user: { token } });
  }

  /** Returns a function that lists the requests that this scenario's identities have sent since this call. */
  recordRequests(): () => Promise<ApiRequest[]> {
    const getRequests = recordRequests(this.access);
    return async () => (await getRequests()).filter(({ user }) => user.includes(this.id));
  }

  /** Writes the file `name` under `directory`, and returns its path. */
  writeFile(name: string, content: string | Uint8Array, mode?: number): string {
    const path = join(this.directory, name);
    mkdirSync(dirname(path), { recursive: true });
    writeFileSync(path, content, { mode });
    return path;
  }

  /** Returns the files in HOME and TMPDIR that contain `text`. */
  findFilesContaining(text: string): string[] {
    return [this.env.HOME, this.env.TMPDIR]
      .flatMap((directory) => readdirSync(directory, { recursive: true, withFileTypes: true }))
      .filter((entry) => entry.isFile())
      .map((entry) => join(entry.parentPath, entry.name))
      .filter((path) => readFileSync(path).includes(text));
  }

  /** Runs `program` in `directory` with `env`, and returns its stdout. Throws if it fails. */
  run(program: string, ...args: string[]): Promise<string> {
    return runProcess(program, args, { cwd: this.directory, env: this.env });
  }

  async kubectl(...args: string[]): Promise<string> {
    return this.run(await resolveTool(tools.kubectl), ...args);
  }

  helm(...args: string[]): Promise<string> {
    return this.run("helm", ...args);
  }

  addWebhook(options: WebhookOptions, admit: AdmissionHandler): Promise<void> {
    return addWebhook(this, options, admit);
  }

  /** Starts another cluster, by default without controllers. Pass its `access` to `buildKubeconfig` or `KubeClient`. */
  async startSecondCluster(options: SandboxOptions = {}): Promise<Sandbox> {
    const sandbox = await Sandbox.start({ controllers: false, ...options });
    this.after(() => sandbox.stop());
    return sandbox;
  }

  /** Registers `cleanup` to run when the scenario ends, in reverse order of registration. */
  after(cleanup: () => unknown): void {
    this.#cleanups.unshift(cleanup);
  }

  async dispose(): Promise<void> {
    for (const cleanup of this.#cleanups) await cleanup();
    for (const path of CLEANUP_PATHS) {
      const { items } = await this.kube.api.request("GET", path, undefined, METADATA_ONLY_HEADERS);
      for (const { metadata } of items ?? []) {
        if (!metadata.name.includes(this.id)) continue;
        await this.kube.api.request("DELETE", `${path}/${metadata.name}`).catch(ignoreStatusCodes(404, 409));
      }
    }
    rmSync(dirname(this.directory), { recursive: true, force: true, maxRetries: 3 });
  }
}
