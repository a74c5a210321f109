import type { ChildProcess } from "node:child_process";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { delimiter, dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import type { Json } from "../api.ts";
import { type ProcessResult, spawnSupervised, waitForExit } from "../processes.ts";
import { type Events, readEvents } from "./events.ts";
import { type Program, serveProgram } from "./inline-program.ts";
import { getSecretsEnvironment, SECRETS_SETTINGS } from "./secrets.ts";

export const EVENKEEL_PROVIDER_PATH = fileURLToPath(new URL("../../bin/pulumi-resource-kubernetes", import.meta.url));

export type OperationKind = "preview" | "up" | "refresh" | "destroy";

export interface ProjectOptions {
  /** The engine's working directory. The state and PULUMI_HOME are in its sibling, `directory`.pulumi. */
  directory: string;
  /** Overrides keys of Pulumi.yaml, where `name` defaults to `test` and `runtime` to `nodejs`. */
  manifest?: Record<string, unknown>;
  /** The `pulumi` executable. */
  engine: string;
  /** The environment variables of the engine and its plugins. Nothing is inherited from this process. */
  env: NodeJS.ProcessEnv;
  /**
   * Reports the SDK's version to the engine, as Node's language host does and the Automation API does not.
   * Without it, children that the Go provider registers go to a second provider process. Default: false.
   */
  announceSdk?: boolean;
}

export interface Invocation {
  /** The provider's executable. */
  provider: string;
  program?: Program;
  args?: string[];
  /** Disables the event log, to which the engine writes every resource several times. The result then has no events. */
  withoutEvents?: boolean;
  /** Overrides the project's environment variables; `undefined` removes a variable. */
  env?: NodeJS.ProcessEnv;
}

export interface Operation {
  engine: ChildProcess;
  /** Returns the events that the engine has logged so far. */
  getEvents(): Events;
  completion: Promise<ProcessResult & Events>;
}

/** A Pulumi project with one stack, `dev`, driven by one engine process per command. */
export class Project {
  /** The stack's configuration, with keys such as `kubernetes:namespace`. Read at the start of each command. */
  readonly config: Record<string, unknown> = {};
  readonly manifest: Record<string, unknown>;
  readonly stateFile: string;
  readonly #options: ProjectOptions;
  readonly #home: string;
  #operationCount = 0;

  constructor(options: ProjectOptions) {
    this.#options = options;
    this.manifest = { name: "test", runtime: "nodejs", ...options.manifest };
    this.#home = `${options.directory}.pulumi`;
    this.stateFile = join(this.#home, `.pulumi/stacks/${this.manifest.name}/dev.json`);
    mkdirSync(options.directory, { recursive: true });
    mkdirSync(dirname(this.stateFile), { recursive: true });
    // Writes the files that `pulumi stack init` would create.
    writeFileSync(join(this.#home, ".pulumi/meta.yaml"), "version: 1\n");
    this.writeState(undefined);
  }

  /** Returns the deployment, in the format of `pulumi stack export`. */
  readState(): Json {
    return { resources: [], ...JSON.parse(readFileSync(this.stateFile, "utf8")).checkpoint.latest };
  }

  writeState(deployment: Json): void {
    const checkpoint = { stack: `organization/${this.manifest.name}/dev`, latest: deployment };
    writeFileSync(this.stateFile, JSON.stringify({ version: 3, checkpoint }));
  }

  /** Starts `pulumi <kind>` on the stack, and serves `invocation.program` until the engine exits. */
  async start(kind: OperationKind, invocation: Invocation): Promise<Operation> {
    const eventLog = join(this.#home, `events-${++this.#operationCount}.jsonl`);
    const host = invocation.program && (await serveProgram(invocation.program, this.#options.announceSdk));
    const engine = await this.spawn({
      ...invocation,
      args: [
        kind,
        "--stack=dev",
        ...(invocation.withoutEvents ? [] : [`--event-log=${eventLog}`]),
        ...(kind === "preview" ? [] : ["--yes", "--skip-preview"]),
        ...(host ? [`--client=${host.address}`, "--exec-kind=auto.inline"] : []),
        ...(invocation.args ?? []),
      ],
    });
    const getEvents = () => readEvents(eventLog);
    const done = waitForExit(engine)
      .then((result) => ({ ...result, ...getEvents() }))
      .finally(() => host?.close());
    return { engine, getEvents, completion: done };
  }

  /** Writes the project and stack files, and spawns `pulumi` with `args`. */
  spawn(invocation: Invocation): Promise<ChildProcess> {
    const args = ["--non-interactive", "--color=never", ...(invocation.args ?? [])];
    return this.spawnCommand(this.#options.engine, { ...invocation, args });
  }

  /** Like `spawn`, for a `command` that may run `pulumi` itself. */
  async spawnCommand(command: string, { provider, args = [], env: overrides }: Invocation): Promise<ChildProcess> {
    const { directory: cwd, engine } = this.#options;
    writeFileSync(join(cwd, "Pulumi.yaml"), JSON.stringify(this.manifest));
    writeFileSync(join(cwd, "Pulumi.dev.yaml"), JSON.stringify({ ...SECRETS_SETTINGS, config: this.config }));
    const env: NodeJS.ProcessEnv = {
      PULUMI_HOME: join(this.#home, "home"),
      PULUMI_BACKEND_URL: `file://${this.#home}`,
      PULUMI_STACK: "dev",
      PULUMI_SKIP_UPDATE_CHECK: "true",
      PULUMI_DISABLE_AUTOMATIC_PLUGIN_ACQUISITION: "true",
      PULUMI_DISABLE_REGISTRY_RESOLVE: "true",
      PULUMI_DIY_BACKEND_DISABLE_CHECKPOINT_BACKUPS: "true",
      // Makes --event-log available.
      PULUMI_DEBUG_COMMANDS: "true",
      ...(await getSecretsEnvironment()),
      ...this.#options.env,
      ...overrides,
    };
    env.PATH = [dirname(provider), ...(command === engine ? [] : [dirname(engine)]), env.PATH].join(delimiter);
    return spawnSupervised(command, args, { cwd, env });
  }
}
