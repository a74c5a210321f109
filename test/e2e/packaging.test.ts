// These tests build in a separate clone, because other tests use this checkout's dist/ concurrently.
import assert from "node:assert/strict";
import { cpSync, existsSync, mkdirSync, readFileSync, rmSync, symlinkSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import manifest from "../../package.json" with { type: "json" };
import { runProcess } from "../../sandbox/processes.ts";
import { loadProgram } from "../../sandbox/pulumi/inline-program.ts";
import { TOOLS_DIRECTORY } from "../../sandbox/toolchain.ts";
import { GIT_INIT_COMMAND, ROOT, Shell } from "../support/command.ts";
import { scenario } from "../support/index.ts";

const { version } = manifest;

/** Returns an environment with this user's npm cache and registry, but no settings inherited from `npm test`. */
function buildNpmEnvironment(shell) {
  const inherited = Object.entries(process.env).filter(([name]) =>
    /^npm_config_registry$|proxy$|_CERTS?(_FILE)?$/i.test(name),
  );
  return {
    ...Object.fromEntries(inherited),
    ...shell.env,
    npm_config_cache: process.env.npm_config_cache ?? join(homedir(), ".npm"),
    npm_config_userconfig: process.env.npm_config_userconfig ?? join(homedir(), ".npmrc"),
    npm_config_prefer_offline: "true",
    npm_config_audit: "false",
    npm_config_update_notifier: "false",
  };
}

/** Returns a shell without `evenkeel` on PATH, in a new Git repository with a copy of this working tree. */
async function openShellInClone(t) {
  const shell = await Shell.open(t);
  rmSync(join(t.directory, "../shell/evenkeel"));
  Object.assign(shell.env, buildNpmEnvironment(shell));
  shell.directory = join(t.directory, "source");
  const fileList = await runProcess("git", ["ls-files", "-z", "--cached", "--others", "--exclude-standard"], {
    cwd: ROOT,
  });
  for (const file of fileList.split("\0").filter((name) => name && existsSync(join(ROOT, name)))) {
    cpSync(join(ROOT, file), join(shell.directory, file));
  }
  await shell.run(`${GIT_INIT_COMMAND} && git add --all && git commit -qm Sources`);
  return shell;
}

/** Changes to a new project directory with a space in its name, whose program is examples/shop. */
async function enterProject(t, shell) {
  shell.directory = join(t.directory, "my shop");
  mkdirSync(shell.directory);
  await shell.writeProject(loadProgram(join(ROOT, "examples/shop/index.ts")));
  await shell.createStack("dev");
}

async function assertDeploys(t, shell) {
  await shell.run("pulumi up");
  assert.equal((await t.kube.get("Deployment", "web")).status.readyReplicas, 2);
  assert.match((await shell.run("pulumi stack export")).stdout, /"__evenkeel"/);
}

scenario("in a fresh clone, npm pack builds a package that deploys an example", async (t) => {
  const shell = await openShellInClone(t);
  const prefix = join(t.directory, "npm global");
  Object.assign(shell.env, { npm_config_prefix: prefix, PATH: `${prefix}/bin:${shell.env.PATH}` });
  await shell.run("npm ci");
  assert.match((await shell.run("bin/evenkeel", 2)).output, /^error: this copy of Evenkeel is not built\..*\n$/);
  await shell.run("npm run build");
  t.writeFile("source/dist/cache/compiled", "");
  await shell.run("npm pack");
  await shell.run("npm install --global ./evenkeel-0.1.0.tgz");

  const packed = (await shell.run("tar -tzf evenkeel-*.tgz")).stdout.trim().split("\n");
  const expectedPath =
    /^package\/(package\.json|LICENSE|README\.md|bin\/[^.].*|dist\/((cli\/)?[\w.-]+\.c?js|launcher\.(sh|cmd)|schema\.json\.gz|THIRD-PARTY-NOTICES\.txt))$/;
  assert.deepEqual(
    packed.filter((path) => !expectedPath.test(path)),
    [],
  );
  assert.ok(packed.includes("package/bin/pulumi-resource-kubernetes.cmd"));
  const { dependencies, scripts } = JSON.parse(
    readFileSync(join(prefix, "lib/node_modules/evenkeel/package.json"), "utf8"),
  );
  assert.deepEqual([dependencies, Object.keys(scripts).filter((name) => /install$/.test(name))], [undefined, []]);

  const sandboxEnv = { EVENKEEL_SANDBOX: t.access.directory, EVENKEEL_TOOLS: TOOLS_DIRECTORY };
  const testRun = await shell.run("npm test -- test/e2e/harness.test.ts --test-name-pattern webhook", 0, sandboxEnv);
  assert.match(testRun.stdout, /✔ .*webhook/);

  rmSync(shell.directory, { recursive: true });
  await enterProject(t, shell);
  assert.equal((await shell.run("evenkeel --version")).stdout, `${version}\n`);
  t.writeFile("npm global/lib/node_modules/evenkeel/dist/cache/compiled", "");
  await shell.run("evenkeel install");
  assert.ok(!existsSync(join(shell.directory, ".evenkeel/dist/cache")));
  await assertDeploys(t, shell);
});

scenario("a package installed from a Git URL deploys an example without the checkout", async (t) => {
  const shell = await openShellInClone(t);
  shell.env.SOURCE = `git+${pathToFileURL(shell.directory)}`;
  await enterProject(t, shell);
  t.writeFile("my shop/package.json", "{}");
  await shell.run('npm install --save-dev "$SOURCE"');
  assert.match((await shell.run("npx --no evenkeel install")).stdout, /now lists node_modules\/evenkeel\/bin/);
  assert.ok(!existsSync(join(shell.directory, ".evenkeel")));
  await assertDeploys(t, shell);
});

scenario("the launchers work through symlinks, and reject an old Node version in one line", async (t) => {
  const shell = await Shell.open(t);
  mkdirSync(join(t.directory, "some links"));
  t.writeFile("old.cjs", 'Object.defineProperty(process.versions, "node", { value: "24.16.0" });');
  for (const name of ["evenkeel", "pulumi-resource-kubernetes"]) {
    symlinkSync(join(ROOT, "bin", name), join(t.directory, name));
    symlinkSync(`../${name}`, join(t.directory, "some links", name));
    const { output } = await shell.run(`"some links/${name}"`, 2, { NODE_OPTIONS: "--require ./old.cjs" });
    assert.match(output, /^error: Evenkeel needs Node 26 or later, but .* is 24\.16\.0\.\n$/);
  }
  const { checks } = await shell.json("evenkeel doctor --json", 0, {
    PATH: `${t.directory}/some links:${shell.env.PATH}`,
  });
  assert.match(checks[0].detail, /^Evenkeel .*some links\/pulumi-resource-kubernetes is the first/);
});
