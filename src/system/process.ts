const cleanups = new Set<() => void>();

// One shared listener: above ten, Node prints a leak warning, which the engine would show to the user.
process.on("exit", () => {
  for (const cleanup of cleanups) cleanup();
});

/** Runs `cleanup` when the process exits. Returns a function that unregisters it. */
export function registerExitCleanup(cleanup: () => void): () => void {
  cleanups.add(cleanup);
  return () => cleanups.delete(cleanup);
}

/** Set by `evenkeel try` and `evenkeel check`, which write nothing and report the values that a chart generates. */
export const READ_ONLY_MODE_ENV_VAR = "EVENKEEL_TRIAL";

export function isReadOnlyMode(): boolean {
  return process.env[READ_ONLY_MODE_ENV_VAR] === "true";
}
