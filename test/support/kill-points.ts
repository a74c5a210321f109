import assert from "node:assert/strict";
import { waitUntil } from "../../sandbox/wait-until.ts";

/** Runs `operation`, and kills the provider when each of `killPoints` has executed exactly its `writeCount` writes. */
export async function killAtWrites(stack, proxy, operation, program, killPoints): Promise<void> {
  const injections = killPoints.flatMap(({ kube, writeCount }) => {
    const isMatch = ({ isWrite, path }) => isWrite && path.includes(`/namespaces/${kube.namespace}/`);
    const startIndex = proxy.requests.length;
    const countWrites = () => proxy.requests.slice(startIndex).filter(isMatch).length;
    return [
      proxy.inject((request) => isMatch(request) && countWrites() === writeCount, "hang-after"),
      proxy.inject((request) => isMatch(request) && countWrites() > writeCount, "hang", Infinity),
    ];
  });
  const running = await stack.start(operation, program, { args: ["--parallel=64"], expectFailure: true });
  const isSuspended = () => injections.every(({ hits }, index) => index % 2 === 1 || hits.length > 0);
  await Promise.race([
    waitUntil("every kill point to be reached", isSuspended),
    running.result.then(({ output }) => assert.ok(isSuspended(), output)),
  ]);
  await running.killProvider();
  await running.result;
  for (const injection of injections) injection.remove();
}
