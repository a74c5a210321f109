import assert from "node:assert/strict";
import type { ChildProcess } from "node:child_process";
import { readFileSync } from "node:fs";
import type { Json } from "../../sandbox/api.ts";
import type { ApiRequest } from "../../sandbox/audit.ts";
import { hasExited, listProviderPids, type ProcessResult, waitForExit } from "../../sandbox/processes.ts";
import type { Events } from "../../sandbox/pulumi/events.ts";
import type { Program } from "../../sandbox/pulumi/inline-program.ts";
import {
  EVENKEEL_PROVIDER_PATH,
  type OperationKind,
  Project,
  type ProjectOptions,
} from "../../sandbox/pulumi/project.ts";
import { decryptSecrets } from "../../sandbox/pulumi/secrets.ts";
import { resolveTool } from "../../sandbox/toolchain.ts";
import { goProvider } from "../../sandbox/tools.ts";
import { waitUntil } from "../../sandbox/wait-until.ts";
import { assertChanges, type Result, toResult } from "./result.ts";

export type ProviderName = "evenkeel" | "go";

export interface StackOptions {
  /** As in `{ "kubernetes:enableServerSideApply": false }`. See also `encryptConfigValue`. */
  config?: Record<string, unknown>;
  /** Default: `evenkeel`. */
  provider?: ProviderName;
  /** Overrides the scenario's environment; `undefined` removes a variable. */
  env?: NodeJS.ProcessEnv;
  /** Overrides Pulumi.yaml. With another `runtime`, write the program to `directory` and pass none to operations. */
  manifest?: Record<string, unknown>;
}

export interface RunOptions extends Pick<StackOptions, "provider" | "env"> {
  refresh?: boolean;
  args?: string[];
  /** The command must fail. Without this it must succeed; `"maybe"` allows both. */
  expectFailure?: boolean | "maybe";
}

/** An operation in progress. */
export interface RunningOperation {
  result: Promise<Result>;
  getEvents(): Events;
  /** Waits for a status line or diagnostic that matches `pattern`. */
  waitFor(pattern: RegExp): Promise<string>;
  /** Sends `signal` to the engine. Default: SIGINT. */
  sendSignal(signal?: NodeJS.Signals): void;
  getProviderPids(): Promise<number[]>;
  /** Sends SIGKILL to the process group of each provider. */
  killProvider(): Promise<void>;
}

export interface StackDependencies extends Omit<ProjectOptions, "manifest"> {
  recordRequests(): () => Promise<ApiRequest[]>;
  trackProcess(engine: ChildProcess): void;
}

export class Stack {
  /** The working directory of the engine and the provider. An inline program runs in the test's. */
  readonly directory: string;
  /** May be modified between operations, as may `manifest` and `provider`. */
  readonly config: Record<string, unknown>;
  readonly manifest: Record<string, unknown>;
  provider: ProviderName;
  readonly #project: Project;
  readonly #dependencies: StackDependencies;

  constructor(dependencies: StackDependencies, { config, provider = "evenkeel", env, manifest }: StackOptions) {
    this.#dependencies = dependencies;
    this.#project = new Project({ ...dependencies, manifest, env: { ...dependencies.env, ...env } });
    this.directory = dependencies.directory;
    this.config = Object.assign(this.#project.config, config);
    this.manifest = this.#project.manifest;
    this.provider = provider;
  }

  async preview(program?: Program, options?: RunOptions): Promise<Result> {
    return (await this.start("preview", program, options)).result;
  }

  async up(program?: Program, options?: RunOptions): Promise<Result> {
    return (await this.start("up", program, options)).result;
  }

  async refresh(options?: RunOptions): Promise<Result> {
    return (await this.start("refresh", undefined, options)).result;
  }

  async destroy(options?: RunOptions): Promise<Result> {
    return (await this.start("destroy", undefined, options)).result;
  }

  /** Asserts that a preview and then an up have no changes and send no writes. Returns the result of the up. */
  async assertNoChanges(program?: Program, options?: RunOptions): Promise<Result> {
    await this.#assertNoOp("preview", program, options);
    return this.#assertNoOp("up", program, options);
  }

  /** Like `assertNoChanges`, without the up. */
  assertNoChangesInPreview(program?: Program, options?: RunOptions): Promise<Result> {
    return this.#assertNoOp("preview", program, options);
  }

  async #assertNoOp(operation: OperationKind, program?: Program, options?: RunOptions): Promise<Result> {
    const result = await (await this.start(operation, program, options)).result;
    assertChanges(result, []);
    assert.deepEqual(result.drift, [], `The refresh found ${result.drift}:\n${result.output}`);
    assert.deepEqual(result.writes, [], `The ${operation} sent ${result.writes}:\n${result.output}`);
    return result;
  }

  async start(operation: OperationKind, program?: Program, options: RunOptions = {}): Promise<RunningOperation> {
    const provider = await this.#resolveProviderPath(options);
    const getRequests = this.#dependencies.recordRequests();
    const args = ["--diff", ...(options.refresh ? ["--refresh"] : []), ...(options.args ?? [])];
    const { engine, getEvents, completion } = await this.#project.start(operation, {
      provider,
      program,
      args,
      env: options.env,
    });
    this.#dependencies.trackProcess(engine);
    const result = completion.then(async (processResult) => {
      assertExitCode(operation, processResult, options);
      const root =
        operation === "preview"
          ? processResult.steps.findLast(isRootStack)?.new
          : decryptSecrets(this.getResources().find(isRootStack) ?? {});
      return toResult(processResult, operation === "refresh", root?.outputs ?? {}, await getRequests());
    });
    // Prevents an unhandled rejection if the operation fails before the test awaits `result`.
    result.catch(() => {});
    return {
      result,
      getEvents,
      waitFor: (pattern) =>
        waitUntil(`the engine to print ${pattern}`, async () => {
          const hasEngineExited = hasExited(engine);
          const { statuses, diagnostics } = getEvents();
          const line = [...statuses, ...diagnostics.map(({ text }) => text)].find((text) => pattern.test(text));
          if (!line && hasEngineExited)
            assert.fail(`The ${operation} ended without ${pattern}:\n${(await completion).output}`);
          return line;
        }),
      sendSignal: (signal = "SIGINT") => void engine.kill(signal),
      getProviderPids: () => listProviderPids(engine),
      async killProvider() {
        const pids = await listProviderPids(engine);
        assert.notDeepEqual(pids, [], "No provider is running.");
        for (const pid of pids) process.kill(-pid, "SIGKILL");
      },
    };
  }

  /** Runs any other `pulumi` command, such as `["state", "delete", urn, "--yes"]`. */
  async pulumi(args: string[], options: RunOptions = {}): Promise<ProcessResult> {
    const engine = await this.#project.spawn({
      provider: await this.#resolveProviderPath(options),
      args,
      env: options.env,
    });
    this.#dependencies.trackProcess(engine);
    const processResult = await waitForExit(engine);
    assertExitCode(args.join(" "), processResult, options);
    return processResult;
  }

  /** Returns the stored deployment, with secrets encrypted. Starts no process. */
  readState(): Json {
    return this.#project.readState();
  }

  /** Returns the content of the state file. */
  readStateText(): string {
    return readFileSync(this.#project.stateFile, "utf8");
  }

  /** Replaces the state with `deployment`, a modified result of `readState()`. */
  importState(deployment: Json): void {
    this.#project.writeState(deployment);
  }

  getResources(): Json[] {
    return this.readState().resources;
  }

  /** Returns the stored resource `name` (`web` or `Service web`), with secrets decrypted. */
  getResource(name: string): Json {
    const found = this.getResources().findLast(({ urn, type }) =>
      [name, name.replace(`${type.split(":").at(-1)} `, "")].some((resourceName) => urn.endsWith(`::${resourceName}`)),
    );
    return found && decryptSecrets(found);
  }

  async #resolveProviderPath({ provider = this.provider }: RunOptions): Promise<string> {
    return provider === "go" ? resolveTool(goProvider) : EVENKEEL_PROVIDER_PATH;
  }
}

const isRootStack = ({ type }: { type: string }) => type === "pulumi:pulumi:Stack";

function assertExitCode(
  command: string,
  { exitCode, output }: ProcessResult,
  { expectFailure = false }: RunOptions,
): void {
  if (expectFailure === "maybe" || expectFailure === (exitCode !== 0)) return;
  assert.fail(`pulumi ${command} ${expectFailure ? "should have failed" : "failed"}:\n${output}`);
}
