import type { ChildProcess } from "node:child_process";
import { closeSync, openSync, readFileSync } from "node:fs";
import { rm } from "node:fs/promises";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import type { Access } from "./access.ts";
import { ApiClient } from "./api.ts";
import {
  CONTROLLER_MANAGER_FLAGS,
  getApiServerFlags,
  getEtcdFlags,
  type Ports,
  writeConfiguration,
} from "./configuration.ts";
import { defineControlPlaneTool } from "./control-plane.ts";
import { findFreePort } from "./ports.ts";
import { createTemporaryDirectory, hasExited, killProcess, spawnSupervised } from "./processes.ts";
import { resolveTool } from "./toolchain.ts";
import { DEFAULT_KUBERNETES_VERSION } from "./tools.ts";
import { waitUntil } from "./wait-until.ts";

export interface SandboxOptions {
  /** The Kubernetes version, such as `1.31`. Default: EVENKEEL_KUBERNETES_VERSION, or the newest one on conda-forge. */
  version?: string;
  /**
   * Whether to run kube-controller-manager and the fake kubelet. Default: true. Without them the sandbox starts faster,
   * but workloads never become ready, and Namespace deletions and foreground deletions never finish.
   */
  controllers?: boolean;
}

const KUBELET_SCRIPT = fileURLToPath(new URL("kubelet/main.ts", import.meta.url));

/** A real Kubernetes control plane on loopback. Its processes and files are removed when this process exits. */
export class Sandbox {
  #access: Access;
  readonly #ports: Ports;
  readonly #options: SandboxOptions;
  readonly #processes = new Map<string, ChildProcess>();

  private constructor(access: Access, ports: Ports, options: SandboxOptions) {
    this.#access = access;
    this.#ports = ports;
    this.#options = options;
  }

  static async start(options: SandboxOptions = {}): Promise<Sandbox> {
    await Sandbox.#resolveExecutables(options);
    const ports = { api: await findFreePort(), etcd: await findFreePort(), etcdPeer: await findFreePort() };
    const sandbox = new Sandbox(
      await writeConfiguration(createTemporaryDirectory("evenkeel-sandbox-"), ports),
      ports,
      options,
    );
    await sandbox.resume();
    return sandbox;
  }

  static #resolveExecutables({
    version = DEFAULT_KUBERNETES_VERSION,
  }: SandboxOptions): Promise<[string, string, string]> {
    return Promise.all([
      resolveTool(defineControlPlaneTool("etcd", version)),
      resolveTool(defineControlPlaneTool("kube-apiserver", version)),
      resolveTool(defineControlPlaneTool("kube-controller-manager", version)),
    ]);
  }

  get access(): Access {
    return this.#access;
  }

  /** The PID of each running component, by name. */
  get pids(): Record<string, number | undefined> {
    return Object.fromEntries([...this.#processes].map(([name, child]) => [name, child.pid]));
  }

  /** Kills all components, and retains the data for `resume`. */
  async stop(): Promise<void> {
    await Promise.all([...this.#processes.values()].map(killProcess));
    this.#processes.clear();
  }

  /** Starts all components with the existing data and address, and waits until the cluster is ready. */
  async resume(): Promise<void> {
    const [etcdExecutable, apiServer, controllerManager] = await Sandbox.#resolveExecutables(this.#options);
    try {
      this.#startComponent("etcd", etcdExecutable, getEtcdFlags(this.#ports));
      this.#startComponent("kube-apiserver", apiServer, getApiServerFlags(this.#ports));
      await this.#waitUntilServed("/readyz", "/api/v1/namespaces/default", "/api/v1/namespaces/kube-system");
      if (this.#options.controllers === false) return;
      this.#startComponent("kube-controller-manager", controllerManager, CONTROLLER_MANAGER_FLAGS);
      this.#startComponent("kubelet", process.execPath, [KUBELET_SCRIPT, this.#access.directory]);
      await this.#waitUntilServed("/api/v1/namespaces/default/serviceaccounts/default", "/api/v1/nodes/sandbox");
    } catch (error) {
      await this.stop();
      throw error;
    }
  }

  /** Replaces the cluster with an empty one that has the same address, a new CA and new credentials. */
  async recreate(): Promise<void> {
    await this.stop();
    await rm(join(this.#access.directory, "etcd"), { recursive: true });
    this.#access = await writeConfiguration(this.#access.directory, this.#ports);
    await this.resume();
  }

  #getLogPath(name: string): string {
    return join(this.#access.directory, `${name}.log`);
  }

  #startComponent(name: string, executable: string, args: string[]): void {
    const output = openSync(this.#getLogPath(name), "a");
    // A minimal environment excludes the user's proxy settings and kubeconfig. GOGC trades memory for CPU.
    const env = { PATH: process.env.PATH, GOGC: "300" };
    this.#processes.set(name, spawnSupervised(executable, args, { cwd: this.#access.directory, env, output }));
    closeSync(output);
  }

  /** Waits until a GET of each of `paths` succeeds. Throws if a component exits first. */
  async #waitUntilServed(...paths: string[]): Promise<void> {
    const api = new ApiClient(this.#access);
    for (const path of paths) {
      await waitUntil(`the sandbox to serve ${path}`, () => {
        for (const [name, child] of this.#processes) {
          if (!hasExited(child)) continue;
          throw new Error(`${name} exited unexpectedly:\n${readFileSync(this.#getLogPath(name), "utf8").slice(-2000)}`);
        }
        return api.request("GET", path).catch(() => false);
      });
    }
  }
}
