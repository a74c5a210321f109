import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { runProcess } from "../../sandbox/processes.ts";
import { KubeClient, scenario, waitUntil } from "../support/index.ts";

/** Returns the processes in `groups`, except zombies. Each sandbox component leads a process group. */
async function listRunningProcesses(groups: number[]): Promise<string[]> {
  const rows = (await runProcess("ps", ["-A", "-o", "pgid=,stat=,args="])).split("\n");
  return rows.filter((row) => groups.includes(Number.parseInt(row, 10)) && !/^\s*\d+\s+Z/.test(row));
}

for (const signal of ["SIGINT", "SIGKILL"] as const) {
  test(`the sandbox leaves no process and no file after ${signal}`, async (context) => {
    const main = join(import.meta.dirname, "../../sandbox/main.ts");
    const parent = spawn(process.execPath, [main], { stdio: ["ignore", "pipe", "inherit"] });
    context.after(() => parent.kill("SIGKILL"));
    let stdout = "";
    parent.stdout.on("data", (text) => {
      stdout += text;
    });
    const directory = await waitUntil(
      "the sandbox to start",
      () => /EVENKEEL_SANDBOX=(.+)\n/.exec(stdout)?.[1],
      300_000,
    );
    const groups = [...stdout.matchAll(/\((\d+)\)/g)].map(([, pid]) => Number(pid));
    assert.equal(groups.length, 4);
    assert.ok((await listRunningProcesses(groups)).length >= 4);

    parent.kill(signal);
    await waitUntil("every process to exit", async () => (await listRunningProcesses(groups)).length === 0);
    await waitUntil("the directory to be deleted", () => !existsSync(directory));
  });
}

scenario("a cluster resumes with its data, and is recreated without it at the same address", async (t) => {
  const cluster = await t.startSecondCluster();
  const originalAccess = cluster.access;
  await new KubeClient(originalAccess).create({ apiVersion: "v1", kind: "ConfigMap", metadata: { name: "marker" } });
  await cluster.stop();
  await assert.rejects(new KubeClient(originalAccess).get("ConfigMap", "marker"), /ECONNREFUSED/);
  await cluster.resume();
  await new KubeClient(originalAccess).get("ConfigMap", "marker");

  await cluster.recreate();
  assert.equal(cluster.access.server, originalAccess.server);
  assert.notEqual(cluster.access.ca, originalAccess.ca);
  assert.equal(await new KubeClient(cluster.access).find("ConfigMap", "marker"), undefined);
});

scenario("a Pod's image and spec select its simulated behavior", async (t) => {
  const buildPodSpec = (image: string, container = {}) => ({ containers: [{ name: "app", image, ...container }] });
  const isWaitingFor = (reason: string) => (status) => status.containerStatuses?.[0].state.waiting?.reason === reason;
  const behaviors = {
    ready: [buildPodSpec("example.com/app:1.2"), (status) => status.containerStatuses?.[0].ready],
    slow: [buildPodSpec("slow:1"), (status) => status.containerStatuses?.[0].ready],
    crash: [buildPodSpec("crash"), isWaitingFor("CrashLoopBackOff")],
    heals: [
      buildPodSpec("heals:1"),
      (status) => status.containerStatuses?.[0].ready && status.containerStatuses[0].restartCount,
    ],
    unpullable: [buildPodSpec("unpullable"), isWaitingFor("ImagePullBackOff")],
    unready: [
      buildPodSpec("never-ready"),
      (status) => status.phase === "Running" && !status.containerStatuses[0].ready,
    ],
    succeeds: [{ ...buildPodSpec("app"), restartPolicy: "Never" }, (status) => status.phase === "Succeeded"],
    fails: [{ ...buildPodSpec("exit:1"), restartPolicy: "Never" }, (status) => status.phase === "Failed"],
    init: [
      { ...buildPodSpec("app"), initContainers: [{ name: "init", image: "crash" }] },
      isWaitingFor("PodInitializing"),
    ],
    unset: [
      buildPodSpec("app", { envFrom: [{ configMapRef: { name: "absent" } }] }),
      isWaitingFor("CreateContainerConfigError"),
    ],
    unschedulable: [
      { ...buildPodSpec("app"), nodeSelector: { gpu: "yes" } },
      (status) => status.conditions?.[0].reason === "Unschedulable",
    ],
  } as const;
  for (const [name, [spec]] of Object.entries(behaviors)) {
    await t.kube.create({ apiVersion: "v1", kind: "Pod", metadata: { name }, spec });
  }
  for (const [name, [, predicate]] of Object.entries(behaviors))
    await t.kube.waitFor("Pod", name, ({ status }) => predicate(status));

  assert.match(await t.kubectl("logs", "crash", "--previous"), /DATABASE_URL is not set/);
  await t.kube.delete("Pod", "ready");
});
