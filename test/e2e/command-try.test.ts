import assert from "node:assert/strict";
import { existsSync, readFileSync, rmSync } from "node:fs";
import { dirname, join } from "node:path";
import * as k8s from "@pulumi/kubernetes";
import { resolveTool } from "../../sandbox/toolchain.ts";
import { goProvider } from "../../sandbox/tools.ts";
import { parseYaml } from "../../src/yaml/read.ts";
import { ROOT, Shell, snapshotDirectory } from "../support/command.ts";
import { scenario, waitUntil } from "../support/index.ts";
import { readCodeBlock } from "../support/manual.ts";

const FIXTURES = join(ROOT, "test/fixtures/command");

/** Returns a snapshot of the project, the backend, and the home and temporary directories. */
const snapshotAllFiles = (t) => snapshotDirectory(dirname(t.directory), { times: true });

scenario("try reports the drift and pruned fields that the Go provider did not, and changes nothing", async (t) => {
  const shell = await Shell.open(t);
  const [crd] = parseYaml(
    readFileSync(join(FIXTURES, "crds/widgets.yaml"), "utf8").replaceAll("example.com", t.group),
    "",
  );
  await t.kube.create(crd);
  await waitUntil("the CRD", () => t.kube.api.request("GET", `/apis/${t.group}/v1/widgets`).catch(() => undefined));
  let data = { CURRENCY: "EUR" };
  let spec = { size: 1, color: "red" };
  await shell.writeProject(() => {
    new k8s.core.v1.ConfigMap("settings", { metadata: { name: "settings" }, data });
    const widget = { apiVersion: `${t.group}/v1`, kind: "Widget", metadata: { name: "clock" }, spec };
    new k8s.apiextensions.CustomResource("clock", widget);
  });
  await shell.createStack("dev");
  // Released Go providers create by POST, which prunes unknown fields. The pinned one does so in client-side mode.
  await shell.run("pulumi up --skip-preview --config kubernetes:enableServerSideApply=false", 0, {
    PATH: `${dirname(await resolveTool(goProvider))}:${shell.env.PATH}`,
  });
  await t.kubectl("patch", "configmap", "settings", "-p", '{"data":{"CURRENCY":"USD"}}');

  const before = snapshotAllFiles(t);
  const getRequests = t.recordRequests();
  const { stdout } = await shell.run("evenkeel try");
  assert.equal(stdout.replaceAll(t.namespace, "default"), readCodeBlock("docs/command.md", "try", "text"));

  data = { CURRENCY: "GBP" };
  const edited = await shell.json("evenkeel try --stack dev --json", 1, { PULUMI_OPTION_CONFIG: "shop:flag=on" });
  assert.equal(edited.noOp, false);
  assert.deepEqual(
    edited.changes.map(({ operation, fields }) => [operation, fields]),
    [["update", ["data.CURRENCY"]]],
  );

  spec = { size: 2, color: "red" };
  const failed = await shell.run("evenkeel try --config shop:flag=on --message", 2);
  assert.match(
    failed.stdout,
    /^Unknown fields that the API server prunes\n.*unknown field spec.color.*The preview failed/ms,
  );
  assert.match((await shell.run("evenkeel try --save-plan=plan.json", 2)).output, /--save-plan writes a file/);
  assert.match((await shell.run("PULUMI_OPTION_IMPORT_FILE=a evenkeel try", 2)).output, /IMPORT_FILE writes a file/);
  assert.match((await shell.run("evenkeel try -s prod", 2)).output, /no stack prod.*The stacks are: dev/s);

  assert.deepEqual(
    (await getRequests()).filter(({ verb, dryRun }) => !/get|list|watch/.test(verb) && !dryRun),
    [],
  );
  assert.deepEqual(snapshotAllFiles(t), before);
});

scenario("try lists generated values, and writes no rendered file, settings or cache", async (t) => {
  const shell = await Shell.open(t);
  // `pulumi login` writes a credentials file to PULUMI_HOME, as on a user's machine.
  await shell.run('pulumi login "$PULUMI_BACKEND_URL"');
  Object.assign(shell.env, { PULUMI_CONFIG_PASSPHRASE: "secret", PULUMI_BACKEND_URL: undefined });
  let rendered = "first";
  await shell.writeProject(() => {
    new k8s.helm.v4.Chart("db", { chart: join(FIXTURES, "chart") });
    const namespaceArgs = { namespace: t.getUniqueName("other"), createNamespace: true };
    new k8s.helm.v3.Release("db", { name: "db", chart: join(FIXTURES, "chart"), ...namespaceArgs });
    new k8s.core.v1.ConfigMap("deleted", { metadata: { name: "deleted" } });
    const provider = new k8s.Provider("files", { renderYamlToDirectory: "out" });
    new k8s.core.v1.ConfigMap("file", { metadata: { name: "file" }, data: { rendered } }, { provider });
  });
  await shell.run("pulumi stack init dev && evenkeel run -- pulumi up --skip-preview");
  const password = atob(await t.kubectl("get", "secret", "db", "-o", "jsonpath={.data.password}"));
  await t.kubectl("delete", "configmap", "deleted");
  // A preview would recreate this file.
  rmSync(join(t.directory, "Pulumi.dev.yaml"));
  t.writeFile("../home/.pulumi/plugins/resource-other-v1.0.0/pulumi-resource-other", "", 0o755);
  rendered = "second";
  // The installed copy has no compile cache yet.
  await shell.run("evenkeel install");

  assert.ok(existsSync(join(t.directory, "out")));
  const before = snapshotAllFiles(t);
  const { stdout, output } = await shell.run("evenkeel try", 1);
  assert.match(stdout, /^Changes\n {2}(update|replace) ConfigMap file: data.rendered\n\n/);
  assert.match(stdout, /^Drift\n {2}ConfigMap deleted: it has been deleted/m);
  assert.match(stdout, /^Values that charts regenerate\n( {2}.*Chart db .*\n +Secret \S*db, \w+\.password.*\n){2}\n/m);
  assert.match(stdout, /^ {2}Release db: Chart db regenerates/m);
  assert.ok(!output.includes(password));
  assert.deepEqual(snapshotAllFiles(t), before);
});
