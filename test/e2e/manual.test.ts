// Tests the examples in the manual that no other scenario covers.
import assert from "node:assert/strict";
import { once } from "node:events";
import { existsSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import * as k8s from "@pulumi/kubernetes";
import { createTemporaryDirectory } from "../../sandbox/processes.ts";
import { resolveTool } from "../../sandbox/toolchain.ts";
import { yamlHost } from "../../sandbox/tools.ts";
import { ROOT, Shell } from "../support/command.ts";
import { getFixturePath, scenario } from "../support/index.ts";
import { readCodeBlock } from "../support/manual.ts";

const directory = createTemporaryDirectory("evenkeel-test-");
symlinkSync(join(ROOT, "node_modules"), join(directory, "node_modules"));
const example = readCodeBlock("docs/contributing.md", "A scenario", "ts").replace('"../', `"${ROOT}test/`);
writeFileSync(join(directory, "example.mts"), example);
await import(join(directory, "example.mts"));

scenario("a password is renewed as the manual describes, and a manually started plugin can be attached", async (t) => {
  const shell = await Shell.open(t);
  await shell.writeProject(
    () => void new k8s.helm.v4.Chart("db", { chart: join(ROOT, "test/fixtures/command/chart") }),
  );
  await shell.createStack("dev");
  symlinkSync(join(ROOT, "bin"), join(t.directory, "bin"));
  const [port] = await once(shell.start("node --inspect bin/pulumi-resource-kubernetes").stdout, "data");
  const attached = await shell.run('PULUMI_DEBUG_PROVIDERS="kubernetes:$PORT" pulumi preview', 0, {
    PORT: port.toString().trim(),
  });
  assert.match(attached.stdout, /Secret \S+ create/);

  await shell.run("evenkeel install && pulumi up --skip-preview");
  const getPassword = async () => (await t.kube.get("Secret", "db")).data.password;
  const originalPassword = await getPassword();
  const transcript = readCodeBlock("docs/generated-values.md", "Renewing on purpose", "console");
  const [requestCommand, renewCommand] = [...transcript.matchAll(/^\$ (.*)/gm)].map(([, line]) => line);
  const TOKEN = /@[0-9a-f]{8}\b/;
  const { stdout } = await shell.run(requestCommand);
  assert.ok(stdout.includes(/warning: .*/.exec(transcript)[0]), stdout);
  await shell.run(`${renewCommand.replace(TOKEN, TOKEN.exec(stdout)[0])} --skip-preview`);
  assert.notEqual(await getPassword(), originalPassword);
});

scenario("a typed package is added through a project's copy of Evenkeel", async (t) => {
  const shell = await Shell.open(t);
  shell.env.PATH += `:${dirname(await resolveTool(yamlHost))}`;
  t.writeFile("Pulumi.yaml", "name: shop\nruntime: yaml\n");
  t.writeFile(
    "widgets.yaml",
    readFileSync(getFixturePath("typed-crds/widgets.yaml"), "utf8").replaceAll("GROUP", t.group),
  );
  await shell.run("evenkeel install");
  await shell.run(
    'pulumi package add ./.evenkeel/bin/pulumi-resource-kubernetes --extension "name=widgets version=1.0.0 crd-manifest=widgets.yaml"',
  );
  assert.ok(existsSync(join(t.directory, "sdks/widgets/widgets-1.0.0.yaml")));
});
