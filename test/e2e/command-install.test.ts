import assert from "node:assert/strict";
import { chmodSync, mkdirSync, readFileSync, rmSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import * as k8s from "@pulumi/kubernetes";
import { waitForExit } from "../../sandbox/processes.ts";
import { GIT_INIT_COMMAND, ROOT, Shell, snapshotDirectory } from "../support/command.ts";
import { scenario } from "../support/index.ts";
import { readCodeBlock } from "../support/manual.ts";

const PROJECT = "# The shop\nname: shop # its name\n\nruntime: nodejs\n";
const program = () => void new k8s.core.v1.ConfigMap("settings", { metadata: { name: "settings" } });

scenario("install and uninstall are idempotent, and restore every byte", async (t) => {
  const shell = await Shell.open(t);
  const file = t.writeFile("Pulumi.yaml", PROJECT, 0o640);
  const before = snapshotDirectory(t.directory);
  await shell.run("evenkeel install");
  await shell.run("evenkeel install");
  assert.equal(readFileSync(file, "utf8"), PROJECT + readCodeBlock("docs/command.md", "install and uninstall", "yaml"));
  await shell.run("evenkeel uninstall");
  assert.match((await shell.run("evenkeel uninstall")).stdout, /now starts the Go provider/);
  assert.deepEqual(snapshotDirectory(t.directory), before);

  const projectWithBom = `\ufeff${PROJECT.trimEnd().replaceAll("\n", "\r\n")}`;
  rmSync(file);
  symlinkSync("real.yaml", file);
  for (const bytes of [Buffer.from(projectWithBom), Buffer.from(projectWithBom, "utf16le").swap16()]) {
    t.writeFile("real.yaml", bytes);
    t.writeFile("src/index.ts", "");
    const saved = snapshotDirectory(t.directory);
    assert.equal((await shell.json("cd src && evenkeel install --json")).provider.source, "project");
    await shell.run(".evenkeel/bin/evenkeel uninstall");
    assert.deepEqual(snapshotDirectory(t.directory), saved);
  }
});

scenario("an invalid project is reported, and not modified", async (t) => {
  const shell = await Shell.open(t);
  const assertRejected = async (command, pattern) => {
    const before = snapshotDirectory(t.directory, { times: true });
    assert.match((await shell.run(command, 2)).output, pattern);
    assert.deepEqual(snapshotDirectory(t.directory, { times: true }), before);
  };
  await assertRejected("evenkeel install", /no Pulumi.yaml in/);
  await assertRejected("evenkeel try", /no Pulumi.yaml in/);
  t.writeFile("Pulumi.yaml", "name: shop\nruntime:\n\tname: nodejs\n");
  await assertRejected("evenkeel install", /Pulumi.yaml, line 3: a tab is used to indent/);
  t.writeFile("Pulumi.yaml", `${PROJECT}name: twice\n`);
  await assertRejected("evenkeel install", /Pulumi.yaml: Map keys must be unique at line 5/);
  t.writeFile("Pulumi.yaml", `${PROJECT}plugins:\n`);
  await assertRejected("evenkeel install", /plugins must be a map/);

  t.writeFile("fork/pulumi-resource-kubernetes", "", 0o755);
  t.writeFile("Pulumi.yaml", `${PROJECT}plugins:\n  providers:\n    - { name: kubernetes, path: fork }\n`);
  await assertRejected("evenkeel install", /lists another kubernetes plugin under plugins.providers: fork/);
  await assertRejected("evenkeel uninstall", /lists another kubernetes plugin/);
  await assertRejected("evenkeel try", /would not start Evenkeel here: Pulumi.yaml lists fork/);
  t.writeFile("Pulumi.yaml", `${PROJECT}packages:\n  kubernetes: ./fork\n`);
  await assertRejected("evenkeel run -- touch ran", /would not start Evenkeel here: .* under packages/);

  const file = t.writeFile("Pulumi.yaml", PROJECT);
  await assertRejected("PULUMI_IGNORE_AMBIENT_PLUGINS=1 evenkeel run touch ran", /Unset PULUMI_IGNORE_AMBIENT_PLUGINS/);
  await assertRejected("evenkeel try", /the project shop has no stack/);
  t.writeFile(".evenkeel/notes.txt", "mine");
  await assertRejected("evenkeel install", /\.evenkeel exists, and is not a copy of Evenkeel/);
  chmodSync(file, 0o444);
  await assertRejected("evenkeel install", /Pulumi.yaml is read-only/);
});

scenario("a fresh clone of a project starts Evenkeel with nothing installed", async (t) => {
  const shell = await Shell.open(t);
  await shell.writeProject(program);
  t.writeFile(".gitignore", "bin/\ndist/\n");
  await shell.run(GIT_INIT_COMMAND);
  await shell.run("evenkeel install");
  await shell.run("git add Pulumi.yaml .evenkeel");
  await shell.run("git update-index --chmod=+x .evenkeel/bin/evenkeel .evenkeel/bin/pulumi-resource-kubernetes");
  await shell.run('git commit -m "Switch to Evenkeel"');
  await shell.run('git clone -q --config core.autocrlf=true . "../a teammate"');

  shell.directory = join(t.directory, "../a teammate");
  await shell.createStack("dev");
  const doctor = ".evenkeel/bin/evenkeel doctor";
  assert.match(
    (await shell.run(".evenkeel/bin/evenkeel doctor")).stdout,
    /^ok +provider +Evenkeel \S+: Pulumi.yaml lists .evenkeel\/bin/,
  );
  assert.match((await shell.run("pulumi preview")).stdout, /ConfigMap settings create/);
  assert.equal((await shell.run("git status --porcelain .evenkeel")).stdout, "");

  chmodSync(join(shell.directory, ".evenkeel/bin/pulumi-resource-kubernetes"), 0o644);
  assert.match((await shell.run(doctor, 1)).stdout, /does not start.*\n.*is executable/);
  rmSync(join(shell.directory, ".evenkeel"), { recursive: true });
  assert.match((await shell.run("! pulumi preview")).output, /no folder at path/);
  assert.match((await shell.run("evenkeel doctor", 1)).stdout, /does not exist, so Pulumi fails/);
});

scenario("run and install --user make the engine start Evenkeel, and leave no file behind", async (t) => {
  const shell = await Shell.open(t);
  await shell.writeProject(program);
  await shell.createStack("dev");
  await shell.run("evenkeel run -- pulumi up");
  await t.kubectl("get", "configmap", "settings");
  await shell.run("evenkeel run sh -c 'exit 7' --json", 7);
  assert.match((await shell.run("evenkeel run -- no-such-program", 2)).output, /no-such-program was not found/);

  const [install, uninstall] = ["evenkeel install --user", "evenkeel uninstall --user"];
  const before = snapshotDirectory(t.env.HOME);
  assert.match((await shell.run(install, 1)).stdout, /Add \S+\.local\/bin to PATH.*\nPulumi still starts the Go/);
  shell.env.PATH += `:${join(t.env.HOME, ".local/bin")}`;
  await shell.run(`${install} && ${uninstall} && ${uninstall}`);
  assert.deepEqual(snapshotDirectory(t.env.HOME), before);

  await shell.run("evenkeel install --user");
  const { output } = await shell.run("pulumi preview --expect-no-changes");
  assert.match(output, /using pulumi-resource-kubernetes from \$PATH at \S+\.local\/bin/);
  await shell.run("evenkeel uninstall --user");
  t.writeFile("../home/.local/bin/pulumi-resource-kubernetes", "another", 0o755);
  assert.match((await shell.run(install, 2)).output, /already exists/);
});

scenario("run forwards a signal, and waits for the command to exit", async (t) => {
  const shell = await Shell.open(t);
  const script = 'process.on("SIGTERM", () => process.exit(5)); console.log("ready"); setInterval(() => {}, 1000)';
  const child = shell.start(`evenkeel run node -e '${script}'`);
  child.stdout.once("data", () => child.kill("SIGTERM"));
  assert.equal((await waitForExit(child)).exitCode, 5);
});

scenario("doctor reports each failed check with a remedy", async (t) => {
  const shell = await Shell.open(t);
  mkdirSync(join(shell.env.PULUMI_HOME, "plugins/resource-kubernetes-v4.34.2"), { recursive: true });
  const before = snapshotDirectory(t.env.HOME);
  const { stdout } = await shell.run("evenkeel doctor", 1);
  assert.match(stdout, /^failed +provider +the Go provider: .* holds 4.34.2\n +Run `evenkeel install`/);
  assert.equal(stdout.match(/^ok /gm).length, 6, stdout);
  assert.deepEqual(snapshotDirectory(t.env.HOME), before);

  t.writeFile("old/pulumi", "#!/bin/sh\necho v3.99.0\n", 0o755);
  symlinkSync(process.execPath, join(t.directory, "old/node"));
  const env = {
    PATH: `${join(t.directory, "old")}:${join(ROOT, "bin")}`,
    KUBECONFIG: t.writeFile("unauthenticated", t.buildKubeconfig({ user: { token: "not-a-known-token" } })),
  };
  const { checks } = await shell.json("evenkeel doctor --json", 1, env);
  assert.deepEqual(
    checks.map(({ name, status, remedy }) => `${name} ${status}${remedy ? ", with a remedy" : ""}`),
    [
      "provider ok",
      "pulumi failed, with a remedy",
      "node ok",
      "helm warning, with a remedy",
      "kustomize warning, with a remedy",
      "kubeconfig ok",
      "cluster failed, with a remedy",
    ],
  );
});
