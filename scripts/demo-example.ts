import { cpSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { createInterface } from "node:readline";
import { styleText } from "node:util";
import { load } from "js-yaml";
import { loadProgram, type Program } from "../sandbox/pulumi/inline-program.ts";
import { EVENKEEL_PROVIDER_PATH, type OperationKind, Project, type ProjectOptions } from "../sandbox/pulumi/project.ts";

/** Matches blank lines, the engine's progress dots, and the ID, URN and provider lines under each resource's name. */
const HIDDEN_LINE_PATTERN = /^\s*$|@ \w+\.{3}|\[(id|urn|provider)=/;

export interface ExpectedResult {
  /** The number of changed resources. Default: any number. */
  changeCount?: number;
  /** A pattern that the diagnostics must match. */
  message?: RegExp;
  fails?: boolean;
}

/** A project from examples/, whose program runs in this process, so that no language host is needed. */
export class Example {
  readonly #project: Project;
  readonly #program: Program;

  constructor(name: string, options: ProjectOptions) {
    const projectDirectory = join(options.directory, name);
    const sourceDirectory = join(import.meta.dirname, "../examples", name);
    cpSync(sourceDirectory, projectDirectory, { recursive: true });
    const manifest = {
      ...(load(readFileSync(join(sourceDirectory, "Pulumi.yaml"), "utf8")) as object),
      plugins: { providers: [{ name: "kubernetes", path: dirname(EVENKEEL_PROVIDER_PATH) }] },
    };
    this.#project = new Project({ ...options, directory: projectDirectory, manifest });
    this.#program = loadProgram(join(sourceDirectory, "index.ts"));
  }

  /** Prints the equivalent `pulumi config set` command, and sets `key` to `value` in the stack's configuration. */
  setConfig(key: string, value: string): void {
    console.log(styleText("cyan", `$ pulumi config set ${key} ${value}`));
    this.#project.config[`${this.#project.manifest.name}:${key}`] = value;
  }

  /** Runs `pulumi <command>` and prints its output. Throws if the result differs from `expected`. */
  async runPulumi(command: OperationKind | `${OperationKind} --diff`, expected: ExpectedResult = {}): Promise<void> {
    console.log(styleText("cyan", `$ pulumi ${command}`));
    const [kind, ...flags] = command.split(" ") as [OperationKind, ...string[]];
    const args = [...flags, ...(process.stdout.isTTY ? ["--color=always"] : [])];
    const program = kind === "destroy" ? undefined : this.#program;
    const { engine, completion } = await this.#project.start(kind, { provider: EVENKEEL_PROVIDER_PATH, program, args });
    for (const input of [engine.stdout, engine.stderr]) {
      if (input)
        createInterface({ input }).on("line", (line) => HIDDEN_LINE_PATTERN.test(line) || console.log(`  ${line}`));
    }
    const { exitCode, steps, diagnostics } = await completion;
    const changeCount = steps.filter(({ op, type }) => op !== "same" && type.startsWith("kubernetes:")).length;
    const isExpected =
      (exitCode !== 0) === (expected.fails ?? false) &&
      changeCount === (expected.changeCount ?? changeCount) &&
      (expected.message?.test(diagnostics.map(({ text }) => text).join("\n")) ?? true);
    if (!isExpected) throw new Error(`pulumi ${command} did not have the expected result. See its output above.`);
  }
}
