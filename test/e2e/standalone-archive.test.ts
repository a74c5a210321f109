// These scenarios share one build of the release archive, and run with no node, helm, kustomize or kubectl on PATH.
import assert from "node:assert/strict";
import { cpSync, existsSync, mkdirSync, readdirSync, readFileSync, renameSync, symlinkSync } from "node:fs";
import { dirname, join } from "node:path";
import * as k8s from "@pulumi/kubernetes";
import manifest from "../../package.json" with { type: "json" };
import { createTemporaryDirectory, runProcess } from "../../sandbox/processes.ts";
import { resolveTool } from "../../sandbox/toolchain.ts";
import { engineUnderTest, python, pythonHost } from "../../sandbox/tools.ts";
import { getArchiveName, getCurrentPlatform } from "../../src/cli/install/release-files.ts";
import { GIT_INIT_COMMAND, ROOT, Shell } from "../support/command.ts";
import { createPathDirectory, LAUNCHER_PROGRAMS, serveDirectory } from "../support/downloads.ts";
import { getFixturePath, scenario } from "../support/index.ts";

const { version } = manifest;
const ARCHIVE_NAME = getArchiveName(version, getCurrentPlatform());
const SYSTEM_PROGRAMS = [...LAUNCHER_PROGRAMS, "sh", "curl", "git", "ln", "readlink", "chmod", "touch", "setpriv"];
/** Root ignores file modes unless it lacks this capability. */
const UNPRIVILEGED = process.getuid() === 0 ? "setpriv --bounding-set=-dac_override --inh-caps=-dac_override" : "";

const releaseDirectory = createTemporaryDirectory("evenkeel-test-");
const server = await serveDirectory(releaseDirectory);
const packageArgs = ["--output", releaseDirectory, "--download-url", server.url, "--compression-level", "1"];
await runProcess(process.execPath, [join(ROOT, "scripts/package/main.ts"), ...packageArgs]);

async function openBareShell(t) {
  const shell = await Shell.open(t);
  const [engine, ...pythonPrograms] = await Promise.all([engineUnderTest, python, pythonHost].map(resolveTool));
  const systemDirectory = createPathDirectory(join(t.directory, "../system"), [...SYSTEM_PROGRAMS, engine]);
  Object.assign(shell.env, {
    PATH: [join(t.env.HOME, ".local/bin"), systemDirectory, ...pythonPrograms.map(dirname)].join(":"),
    ARCHIVE: join(releaseDirectory, ARCHIVE_NAME),
    ARCHIVE_URL: `${server.url}/${ARCHIVE_NAME}`,
    SDK_VERSION: "4.34.2",
    GROUP: t.group,
    // The server is no proxy, so a download from any other host fails on loopback.
    HTTPS_PROXY: server.url,
    // These options are for a Node program, and must not reach the executable.
    NODE_OPTIONS: "--require ./missing-loader.cjs",
  });
  await shell.run("for name in node helm kustomize kubectl; do ! command -v $name || exit 1; done");
  return shell;
}

function writePythonProject(t) {
  cpSync(getFixturePath("standalone"), t.directory, { recursive: true });
  t.writeFile("Pulumi.yaml", "name: shop\nruntime: python\n");
}

/** Deploys, edits and destroys the Python program. `prefix` precedes each command. */
async function assertLifecycle(t, shell, prefix = "") {
  const getData = async (name) => (await t.kube.get("ConfigMap", name)).data;
  for (const size of ["small", "large"]) {
    await shell.run(`SIZE=${size} ${prefix} pulumi up --skip-preview`);
    assert.deepEqual([(await getData("pages")).size, (await getData("sessions")).size], [size, size]);
    assert.equal(await t.kubectl("get", `widgets.${t.group}`, "clock", "--output=jsonpath={.spec.size}"), size);
  }
  assert.deepEqual(await getData("inflated"), { size: "default", helm: "v3.22.2", kubernetes: "v1.37.0" });
  await shell.run(`${prefix} pulumi destroy --skip-preview`);
  assert.doesNotMatch(await t.kubectl("get", "configmaps,secrets", "--output=name"), /pages|sessions|inflated/);
}

scenario("the archive, in an empty Pulumi home, deploys, edits and destroys a Python program", async (t) => {
  const shell = await openBareShell(t);
  writePythonProject(t);
  await shell.run('pulumi plugin install resource kubernetes "$SDK_VERSION" --reinstall --file "$ARCHIVE"');
  await shell.createStack("dev");
  // The CRD is not installed yet, so only the plugin can evaluate its rule.
  assert.match((await shell.run("! SIZE=huge pulumi preview")).output, /the size must be small or large/);
  await assertLifecycle(t, shell);

  const installation = join(shell.env.PULUMI_HOME, "plugins/resource-kubernetes-v4.34.2");
  const schema = await shell.json("pulumi package get-schema kubernetes@4.34.2");
  assert.ok(schema.resources["kubernetes:core/v1:ConfigMap"]);
  const notices = readFileSync(join(installation, "THIRD-PARTY-NOTICES.txt"), "utf8");
  const components = ["Node.js is licensed", "@grpc/grpc-js ", "The Go standard library", "helm.sh/helm/v3 v3."];
  for (const text of [...components, "k8s.io/client-go v", "sigs.k8s.io/kustomize/kyaml v"]) {
    assert.ok(notices.includes(text), text);
  }

  shell.env.EVENKEEL = join(installation, "bin/evenkeel");
  const { stdout } = await shell.run('"$EVENKEEL" doctor');
  assert.match(stdout, /^warning +provider +Evenkeel for only SDK 4\.34\.2/);
  assert.match(stdout, /^ok +helm +3\.22\.2 at \S+libexec\/helm\nok +kustomize +5\.8\.3 /m);
  assert.doesNotMatch(stdout, /^\w+ +node /m);
  renameSync(join(installation, "libexec/helm"), join(t.directory, "other-helm"));
  const checkCommand = '"$EVENKEEL" check --offline charts/app';
  assert.match((await shell.run(`! ${checkCommand}`)).output, /libexec\/helm was not found.*set EVENKEEL_HELM/s);
  await shell.run(`EVENKEEL_HELM=./other-helm ${checkCommand}`);
});

scenario("a teammate's clone downloads the pinned release, and runs it from a read-only directory", async (t) => {
  const shell = await openBareShell(t);
  shell.directory = releaseDirectory;
  await shell.run("mkdir -p ~/.local/share/evenkeel ~/.local/bin");
  await shell.run("tar -xzf pulumi-resource-kubernetes-v*.tar.gz -C ~/.local/share/evenkeel");
  await shell.run("ln -sf ~/.local/share/evenkeel/bin/evenkeel ~/.local/bin/");
  shell.directory = t.directory;
  writePythonProject(t);
  t.writeFile(".gitignore", "bin/\ndist/\n");

  // The pin replaces a copy of the npm package, but only once the release is verified.
  await t.run(join(ROOT, "bin/evenkeel"), "install");
  const { output } = await shell.run("evenkeel install --from overlay", 2);
  assert.match(output, /checksums\.txt does not exist\. \[DownloadFailed\]\n +Pass --from/);
  assert.ok(existsSync(join(t.directory, ".evenkeel/bin")));
  await assert.rejects(t.run(join(ROOT, "bin/evenkeel"), "install", "--from", "."), /this Evenkeel is the npm package/);
  assert.match((await shell.run("evenkeel install")).stdout, /now lists \.evenkeel as.*download it from http:/s);
  await shell.run(GIT_INIT_COMMAND);
  await shell.run("git add --all");
  await shell.run("git update-index --chmod=+x .evenkeel/pulumi-resource-kubernetes");
  await shell.run('git commit -m "Switch to Evenkeel"');
  assert.equal((await shell.run("git ls-files .evenkeel")).stdout.trim().split("\n").length, 3);
  await shell.run('git clone -q --config core.autocrlf=true . "../a teammate"');

  await shell.run("evenkeel uninstall && evenkeel install --user");
  assert.equal(readFileSync(join(t.directory, "Pulumi.yaml"), "utf8"), "name: shop\nruntime: python\n");
  assert.match((await shell.run("evenkeel doctor")).stdout, /^ok +provider +Evenkeel .* on PATH/);
  await shell.run("evenkeel uninstall --user");
  const pluginPath = (await shell.run("evenkeel run -- sh -c 'command -v pulumi-resource-kubernetes'")).stdout;
  assert.match(pluginPath, /share\/evenkeel\/pulumi-resource-kubernetes\n$/);

  shell.directory = join(t.directory, "../a teammate");
  const cacheDirectory = join(t.directory, "../teammate's cache");
  shell.env.EVENKEEL_CACHE_DIR = cacheDirectory;
  await shell.createStack("dev");
  const failure = await shell.run("! SIZE=small pulumi preview", 0, { EVENKEEL_DOWNLOAD_URL: t.directory });
  assert.match(failure.output, /could not be downloaded from EVENKEEL_DOWNLOAD_URL/);
  const doctor = await shell.run(".evenkeel/pulumi-resource-kubernetes evenkeel doctor");
  assert.match(doctor.stdout, /^ok +provider +Evenkeel \S+: Pulumi.yaml lists .evenkeel /);
  const binDirectory = (await shell.run(".evenkeel/pulumi-resource-kubernetes --download")).stdout.trim();
  assert.equal(await t.run(join(binDirectory, "evenkeel"), "--version"), `${version}\n`);

  await shell.run('chmod -R a-w "$EVENKEEL_CACHE_DIR"');
  t.after(() => shell.run('chmod -R u+w "$EVENKEEL_CACHE_DIR"'));
  await shell.run(`${UNPRIVILEGED} touch "$EVENKEEL_CACHE_DIR/file"`, 1);
  await assertLifecycle(t, shell, UNPRIVILEGED);
  assert.ok(existsSync(join(shell.env.PULUMI_HOME, "evenkeel/code-cache")));
});

scenario("one archive serves every SDK version, with --server and with a download URL override", async (t) => {
  const shell = await openBareShell(t);
  await shell.writeProject(() => {
    const provider = new k8s.Provider("older", {}, { version: "4.30.0" });
    new k8s.core.v1.ConfigMap("older", {}, { provider, version: "4.30.0" });
    new k8s.core.v1.ConfigMap("current", {});
  });
  await shell.createStack("dev");
  await shell.run(
    'pulumi plugin install resource kubernetes "$SDK_VERSION" --reinstall --server "$ARCHIVE_URL#evenkeel"',
  );
  delete shell.env.PULUMI_DISABLE_AUTOMATIC_PLUGIN_ACQUISITION;
  await shell.run(
    'PULUMI_PLUGIN_DOWNLOAD_URL_OVERRIDES="(/pulumi/pulumi-kubernetes$)=$ARCHIVE_URL#evenkeel" pulumi up',
  );
  const plugins = readdirSync(join(shell.env.PULUMI_HOME, "plugins")).filter((name) => /\d$/.test(name));
  assert.deepEqual(plugins, ["resource-kubernetes-v4.30.0", "resource-kubernetes-v4.34.2"]);
  const { resources } = (await shell.json("pulumi stack export")).deployment;
  assert.equal(resources.filter(({ outputs }) => outputs?.__evenkeel).length, 2);
});

scenario("the release workflow's smoke test accepts the archive", async (t) => {
  const output = await t.run(process.execPath, join(ROOT, "scripts/package/smoke-test.ts"), releaseDirectory);
  assert.match(output, /^The archive for \S+ works/);
});

scenario("EVENKEEL_NODE selects the npm package's Node, and a missing Node is reported in one line", async (t) => {
  const shell = await openBareShell(t);
  Object.assign(shell.env, { NODE_OPTIONS: "", BIN: join(ROOT, "bin") });
  for (const name of ["evenkeel", "pulumi-resource-kubernetes"]) {
    const { output } = await shell.run(`"$BIN/${name}"`, 2);
    assert.match(output, /^error: Evenkeel needs Node 26 or later, but node was not found\. Set EVENKEEL_NODE.*\n$/);
  }
  mkdirSync(join(t.directory, "my node"));
  symlinkSync(process.execPath, join(t.directory, "my node/node"));
  shell.env.EVENKEEL_NODE = join(t.directory, "my node/node");
  const { stdout } = await shell.run('PATH="$BIN:$PATH" "$EVENKEEL_NODE" "$BIN/npm-evenkeel.js" doctor');
  assert.match(stdout, /^ok +provider .*^ok +node +\S+ at \S+ node\/node$/ms);
});
