import assert from "node:assert/strict";
import type { ChildProcess } from "node:child_process";
import { createHash } from "node:crypto";
import { lstatSync, mkdirSync, readdirSync, readFileSync, readlinkSync, writeFileSync } from "node:fs";
import { dirname, join, relative } from "node:path";
import { fileURLToPath } from "node:url";
import { killProcess, spawnSupervised, waitForExit } from "../../sandbox/processes.ts";
import { type Program, serveProgram } from "../../sandbox/pulumi/inline-program.ts";
import { getSecretsEnvironment, SECRETS_SETTINGS } from "../../sandbox/pulumi/secrets.ts";
import { resolveTool } from "../../sandbox/toolchain.ts";
import { engineUnderTest } from "../../sandbox/tools.ts";
import type { Scenario } from "./scenario.ts";

export const ROOT = fileURLToPath(new URL("../..", import.meta.url));

/** A user's shell, with `pulumi` and `evenkeel` on PATH but no provider, logged in to its own file backend. */
export class Shell {
  directory: string;
  readonly env: NodeJS.ProcessEnv;
  readonly #t: Scenario;

  static async open(t: Scenario): Promise<Shell> {
    t.writeFile("../shell/evenkeel", `#!/bin/sh\nexec "${join(ROOT, "bin/evenkeel")}" "$@"\n`, 0o755);
    const backend = join(t.directory, "../backend");
    mkdirSync(backend);
    return new Shell(t, {
      ...t.env,
      ...(await getSecretsEnvironment()),
      PATH: [join(t.directory, "../shell"), dirname(await resolveTool(engineUnderTest)), t.env.PATH].join(":"),
      PULUMI_HOME: join(t.env.HOME, ".pulumi"),
      PULUMI_BACKEND_URL: `file://${backend}`,
      PULUMI_SKIP_UPDATE_CHECK: "true",
      PULUMI_DISABLE_AUTOMATIC_PLUGIN_ACQUISITION: "true",
      PULUMI_DISABLE_REGISTRY_RESOLVE: "true",
      PULUMI_SKIP_CONFIRMATIONS: "true",
    });
  }

  private constructor(t: Scenario, env: NodeJS.ProcessEnv) {
    this.#t = t;
    this.directory = t.directory;
    this.env = env;
  }

  /** Runs `commandLine`, and asserts that it exits with `exitCode`. */
  async run(commandLine: string, exitCode = 0, env: NodeJS.ProcessEnv = {}) {
    const result = await waitForExit(
      spawnSupervised("/bin/sh", ["-c", commandLine], { cwd: this.directory, env: { ...this.env, ...env } }),
    );
    assert.equal(result.exitCode, exitCode, `${commandLine} exited with code ${result.exitCode}:\n${result.output}`);
    return result;
  }

  /** Starts a long-running `commandLine`. The process is killed when the scenario ends. */
  start(commandLine: string): ChildProcess {
    const child = spawnSupervised("/bin/sh", ["-c", `exec ${commandLine}`], { cwd: this.directory, env: this.env });
    this.#t.after(() => killProcess(child));
    return child;
  }

  async json(commandLine: string, exitCode = 0, env: NodeJS.ProcessEnv = {}) {
    return JSON.parse((await this.run(commandLine, exitCode, env)).stdout);
  }

  /** Writes a Pulumi.yaml whose runtime is `program`, served from the test process. */
  async writeProject(program: Program, name = "shop"): Promise<void> {
    const host = await serveProgram(program, true);
    this.#t.after(() => host.close());
    const text = `name: ${name}\nruntime:\n  name: client\n  options:\n    address: ${host.address}\n`;
    writeFileSync(join(this.directory, "Pulumi.yaml"), text);
  }

  async createStack(name: string): Promise<void> {
    await this.run(`pulumi stack init ${name} --secrets-provider ${SECRETS_SETTINGS.secretsprovider}`);
  }
}

export const GIT_INIT_COMMAND = "git init -q && git config user.name Test && git config user.email test@example.com";

/** Returns the mode and content digest of each entry under `directory`, and with `times` each file's mtime. */
export function snapshotDirectory(directory: string, { times = false } = {}): Record<string, string> {
  const entries = readdirSync(directory, { recursive: true, withFileTypes: true }).map((entry) => {
    const path = join(entry.parentPath, entry.name);
    const { mode, mtimeMs } = lstatSync(path);
    const content = entry.isFile() ? readFileSync(path) : entry.isSymbolicLink() ? readlinkSync(path) : "";
    const digest = createHash("sha256").update(content).digest("hex");
    return [relative(directory, path), `${mode} ${digest} ${times && entry.isFile() ? mtimeMs : ""}`];
  });
  return Object.fromEntries(entries);
}
