import { hash } from "node:crypto";
import { appendFileSync, readdirSync, readFileSync, rmdirSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { getErrorMessage, ProviderError } from "../util/provider-error.ts";
import { writeFileAtomically } from "./files.ts";
import { registerExitCleanup } from "./process.ts";

/**
 * A list of JSON values that the other provider processes of one Pulumi run can read. The engine starts a process for
 * each provider and passes nothing between them. The values are written to a temporary file, so none may be secret.
 */
export class SharedList<T> {
  readonly items: T[] = [];
  readonly #name: string;
  /** The processes of one run share their parent and its address, which is their last argument. */
  readonly #directory = join(tmpdir(), `evenkeel-run-${hash("sha1", `${process.ppid} ${process.argv.at(-1)}`)}`);
  #file: string | undefined;

  constructor(name: string) {
    this.#name = name;
  }

  add(item: T): void {
    this.items.push(item);
    if (this.#file) writeLines(this.#file, appendFileSync, [item]);
  }

  /** Makes the items, and those that are added later, readable by the other processes. */
  publish(): void {
    if (this.#file) return;
    const file = join(this.#directory, `${this.#name}-${process.pid}.jsonl`);
    writeLines(file, writeFileAtomically, this.items);
    this.#file = file;
    registerExitCleanup(() => this.#removeFile());
  }

  /** Returns the items that the other processes have published. */
  readOthers(): T[] {
    return (
      listIfPresent(() => readdirSync(this.#directory))
        .filter((name) => name.startsWith(`${this.#name}-`))
        .map((name) => join(this.#directory, name))
        .filter((file) => file !== this.#file)
        // A line without a newline is still being appended.
        .flatMap((file) => listIfPresent(() => readFileSync(file, "utf8").split("\n").slice(0, -1)))
        .map((line): T => JSON.parse(line))
    );
  }

  #removeFile(): void {
    try {
      rmSync(this.#file as string);
      rmdirSync(this.#directory);
    } catch {
      // The last process to exit removes the directory.
    }
  }
}

/** Calls `write` with one line of JSON for each of `items`. */
function writeLines(file: string, write: (file: string, text: string) => void, items: readonly unknown[]): void {
  try {
    write(file, items.map((item) => `${JSON.stringify(item)}\n`).join(""));
  } catch (cause) {
    throw new ProviderError(`${file} cannot be written: ${getErrorMessage(cause)}`, {
      code: "FileSystemError",
      hint: "Set the environment variable TMPDIR to a writable directory.",
      cause,
    });
  }
}

/** Returns the result of `list`, or nothing if its path is missing. A process removes its file when it exits. */
function listIfPresent(list: () => string[]): string[] {
  try {
    return list();
  } catch (error) {
    if (["ENOENT", "ENOTDIR", "EACCES"].includes((error as NodeJS.ErrnoException).code ?? "")) return [];
    throw error;
  }
}
