#!/usr/bin/env node
// The command that npm links. On Windows, npm runs the interpreter of the first line, so that cannot be a shell.
// biome-ignore-all lint/style/useNodejsImportProtocol: old Node versions do not support the prefix.
const launcher = require.resolve("./evenkeel");

if (process.env.EVENKEEL_NODE) {
  const [program, ...args] = process.platform === "win32" ? [process.env.EVENKEEL_NODE, launcher] : [launcher];
  const child = require("child_process").spawn(program, [...args, ...process.argv.slice(2)], { stdio: "inherit" });
  // The child forwards signals to Pulumi, and omits a SIGINT that the terminal has already sent to it.
  for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"]) {
    process.on(signal, () => process.platform === "win32" || child.kill(signal));
  }
  child.on("exit", (exitCode) => process.exit(exitCode === null ? 2 : exitCode));
} else {
  require(launcher);
}
