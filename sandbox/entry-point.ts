// Shared by the entry points of the npm scripts.
import { fileURLToPath } from "node:url";
import { runProcess } from "./processes.ts";
import { ToolInstallError } from "./toolchain.ts";

/** Runs `main`, and exits with code 1 if it throws. A `ToolInstallError` is printed without a stack trace. */
export async function runMain(main: () => Promise<void>): Promise<void> {
  try {
    await main();
  } catch (error) {
    console.error(error instanceof ToolInstallError ? `error: ${error.message}` : error);
    process.exit(1);
  }
}

/** Builds dist/, which the launchers in bin/ run. `env` adds environment variables to the build. */
export async function buildEvenkeel(env: NodeJS.ProcessEnv = {}): Promise<void> {
  await runProcess("npm", ["run", "build"], {
    cwd: fileURLToPath(new URL("..", import.meta.url)),
    env: { ...process.env, ...env },
  });
}
