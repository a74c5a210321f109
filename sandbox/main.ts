import { join } from "node:path";
import { runMain } from "./entry-point.ts";
import { Sandbox } from "./sandbox.ts";

await runMain(async () => {
  const { access, pids } = await Sandbox.start({ version: process.argv[2] });
  const processes = Object.entries(pids).map(([name, pid]) => `${name} (${pid})`);
  console.log(`Running ${processes.join(", ")} at ${access.server}. Ctrl-C stops the sandbox and deletes its data.

  export KUBECONFIG=${join(access.directory, "kubeconfig")}
  export EVENKEEL_SANDBOX=${access.directory}`);
});
