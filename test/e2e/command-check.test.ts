import assert from "node:assert/strict";
import { cpSync, readFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { parseYaml } from "../../src/yaml/read.ts";
import { ROOT, Shell, snapshotDirectory } from "../support/command.ts";
import { scenario, waitUntil } from "../support/index.ts";
import { readCodeBlock } from "../support/manual.ts";

async function openShellWithFixtures(t) {
  cpSync(join(ROOT, "test/fixtures/command"), t.directory, { recursive: true });
  return Shell.open(t);
}

const summarizeFindings = ({ findings }) =>
  findings.map(({ file, line, severity, field }) => `${file}:${line} ${severity} ${field}`);

scenario("check runs the manual's commands, and writes no file", async (t) => {
  const shell = await openShellWithFixtures(t);
  const before = snapshotDirectory(t.directory);

  const getRequests = t.recordRequests();
  const { stdout } = await shell.run("evenkeel check manifests", 1);
  assert.match(stdout, /^manifests\/web.yaml:7: error: Deployment web: unknown field spec.replica\. /);
  assert.match(stdout, /widget.yaml:2: error: Widget clock: the cluster serves no Widget in example.com\/v1/);
  const requestCount = (await getRequests()).length;

  const offline = await shell.run("evenkeel check --offline --crds crds manifests", 1);
  assert.equal(offline.output, readCodeBlock("docs/command.md", "check", "text"));
  const rendered = (await shell.run("evenkeel check --offline --values production.yaml chart", 1)).stdout;
  assert.match(rendered, /^chart\/templates\/secret.yaml:7: generated: Secret db: stringData.password is random/);
  assert.match(rendered, /secret.yaml:9: error: Secret db: unknown field imutable.*Did you mean immutable/);
  const piped = await shell.run("kustomize build overlay | evenkeel check --offline -");
  assert.match(piped.stdout, /^Checked 1 object offline: 0 errors/);
  assert.equal((await getRequests()).length, requestCount, "--offline sent a request to the cluster.");
  assert.deepEqual(snapshotDirectory(t.directory), before);
});

scenario("check uses the cluster's CRDs and API versions, and sends only reads", async (t) => {
  const shell = await openShellWithFixtures(t);
  const [crd] = parseYaml(
    readFileSync(join(t.directory, "crds/widgets.yaml"), "utf8").replaceAll("example.com", t.group),
    "",
  );
  await t.kube.create(crd);
  await waitUntil("the CRD", () => t.kube.api.request("GET", `/apis/${t.group}/v1/widgets`).catch(() => undefined));
  const buildWidgetYaml = (name, spec) =>
    `apiVersion: ${t.group}/v1\nkind: Widget\nmetadata: { name: ${name} }\nspec: ${spec}\n`;
  const removedVersion = "apiVersion: batch/v1beta1\nkind: CronJob\nmetadata: { name: old }\n";
  t.writeFile(
    "all.yaml",
    [buildWidgetYaml("a", "{ color: red }"), buildWidgetYaml("b", "{ colour: beige }"), removedVersion].join("---\n"),
  );

  const getRequests = t.recordRequests();
  const report = await shell.json("evenkeel check --json all.yaml", 1);
  assert.deepEqual(summarizeFindings(report), [
    "all.yaml:4 error spec.color",
    "all.yaml:9 error spec",
    "all.yaml:12 error kind",
  ]);
  assert.match(report.findings[1].message, /beige is sold out/);
  assert.match(report.findings[2].message, /Use batch\/v1\./);
  assert.deepEqual([...new Set((await getRequests()).map(({ verb }) => verb))], ["get"]);

  t.writeFile("unauthenticated", t.buildKubeconfig({ user: { token: "not-a-known-token" } }));
  const rejected = await shell.run("evenkeel check --kubeconfig unauthenticated all.yaml", 2);
  assert.match(rejected.output, /add --offline/);
  assert.doesNotMatch(rejected.output, /not-a-known-token/);
});

scenario("check reads files in any encoding, and reports invalid files and arguments", async (t) => {
  const shell = await openShellWithFixtures(t);
  const web = readFileSync(join(t.directory, "manifests/web.yaml"), "utf8");
  const configMap = { apiVersion: "v1", kind: "ConfigMap", metadata: { name: "a" }, data: { port: 80 } };
  t.writeFile("my files/a.YML", `\ufeff---\n---\n${web}`.replaceAll("\n", "\r\n"));
  t.writeFile("my files/b.yaml", Buffer.from(`\ufeff${web}`, "utf16le"));
  t.writeFile(
    "my files/c.json",
    JSON.stringify({ apiVersion: "v1", kind: "List", items: [configMap] }, undefined, "\t"),
  );
  t.writeFile("my files/d.yaml", "apiVersion: v1\nkind: Pod\nmetadata:\n\tname: a\n");
  t.writeFile("my files/e.yaml", "apiVersion: apps/v1\nkind: Deploymnet\n---\nkind: Pod\n");
  t.writeFile("my files/f.yaml", web.replace("name: web", 'annotations: { pulumi.com/allowUnknownFields: "true" }'));
  t.writeFile("my files/g.yaml", readFileSync(join(t.directory, "manifests/widget.yaml")));
  t.writeFile("my files/Pulumi.yaml", "name: shop\n");
  t.writeFile("my files/tsconfig.json", "{\n  // Strictly\n}\n");
  t.writeFile("my files/.hidden/web.yaml", web);
  symlinkSync(".", join(t.directory, "my files/loop"));
  shell.directory = join(t.directory, "my files");
  assert.deepEqual(summarizeFindings(await shell.json("evenkeel --json check --offline . ./b.yaml", 1)), [
    "a.YML:9 error spec.replica",
    "b.yaml:7 error spec.replica",
    "c.json:12 error data.port",
    "d.yaml:4 error undefined",
    "e.yaml:2 error kind",
    "e.yaml:4 error undefined",
    "f.yaml:7 warning spec.replica",
    "g.yaml:1 warning undefined",
  ]);

  assert.match((await shell.json("evenkeel check --json --offline nowhere", 2)).error, /no file or directory nowhere/);
  assert.match((await shell.run("evenkeel check --offline - </dev/null", 2)).output, /no Kubernetes object/);
  assert.match((await shell.run("evenkeel check --offline --crds b.yaml g.yaml", 2)).output, /names no CRD/);
  assert.match((await shell.run("evenkeel chek", 2)).output, /Did you mean check/);
  assert.match((await shell.run("evenkeel --help")).stdout, /try.*install.*uninstall.*run.*doctor.*check/s);
});

scenario("check does not download a chart's missing dependencies into its directory", async (t) => {
  const shell = await openShellWithFixtures(t);
  t.writeFile(
    "app/Chart.yaml",
    "apiVersion: v2\nname: app\nversion: 1.0.0\ndependencies:\n- { name: db, version: 1.0.0, repository: 'file://../chart' }\n",
  );
  await shell.run("helm dependency update app && rm -r app/charts");
  const before = snapshotDirectory(t.directory);
  assert.match((await shell.run("evenkeel check --offline app", 1)).stdout, /lacks the dependencies db/);
  assert.deepEqual(snapshotDirectory(t.directory), before);
});
