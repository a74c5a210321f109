import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { EventEmitter, once } from "node:events";
import { mkdirSync, mkdtempSync, readdirSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { createServer, type RequestListener } from "node:http";
import { devNull, tmpdir } from "node:os";
import { delimiter, dirname, join, relative } from "node:path";
import { Readable } from "node:stream";
import { after, before, type TestContext, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { pathToFileURL } from "node:url";
import { listenOnLoopback } from "../../../sandbox/ports.ts";
import { resolveTool } from "../../../sandbox/toolchain.ts";
import * as tools from "../../../sandbox/tools.ts";
import { invokeKustomizeDirectory, loadKustomizeDirectory, parseGitUrl } from "../../../src/components/kustomize.ts";
import { expandGlob, loadConfigFile, loadConfigGroup } from "../../../src/components/yaml-components.ts";
import { isUrl, readText } from "../../../src/system/read-source.ts";
import { toPlainProperties } from "../../../src/util/properties.ts";

const root = mkdtempSync(join(tmpdir(), "evenkeel-test-"));
const { signal } = new AbortController();
const call = { signal, report: { warn() {}, debug() {} } };
after(() => rmSync(root, { recursive: true }));
before(async () => {
  for (const name of Object.keys(process.env)) if (/_proxy$/i.test(name)) delete process.env[name];
  mkdirSync(join(root, "tmp"));
  const PATH = dirname(await resolveTool(tools.kustomize)) + delimiter + process.env.PATH;
  Object.assign(process.env, { PATH, TMPDIR: join(root, "tmp"), GIT_CONFIG_GLOBAL: devNull });
});

function writeFile(name: string, content: string | Buffer = ""): string {
  const path = join(root, name);
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, content);
  return path;
}

async function startServer(t: TestContext, listener: RequestListener): Promise<string> {
  const server = createServer(listener);
  t.after(() => server.close().closeAllConnections());
  return `127.0.0.1:${await listenOnLoopback(server)}`;
}

function setEnvironmentVariable(t: TestContext, name: string, value: string): void {
  const before = process.env[name];
  t.after(() => (before === undefined ? delete process.env[name] : Object.assign(process.env, { [name]: before })));
  process.env[name] = value;
}

test("patterns match as in Go", async () => {
  for (const name of ["b.yaml", "a.yaml", ".c.yaml", "{a}.yml", "[x].yml", "one/d.yaml", "one/two/e.yaml"])
    writeFile(`glob/${name}`);
  const expand = async (pattern: string) =>
    (await expandGlob(`${root}/glob/${pattern}`)).map((path) => relative(join(root, "glob"), path));
  assert.deepEqual(await expand("*.yaml"), [".c.yaml", "a.yaml", "b.yaml"]);
  assert.deepEqual(await expand("**/*.yaml"), ["one/d.yaml"]);
  assert.deepEqual(await expand("*/d.yaml"), ["one/d.yaml"]);
  assert.deepEqual(await expand("[^b-z].y?ml"), ["a.yaml"]);
  assert.deepEqual(await expand("{a}.*"), ["{a}.yml"]);
  assert.deepEqual(await expand("\\[x].*"), ["[x].yml"]);
  await assert.rejects(expand("[a.yaml"), /is malformed/);
  await assert.rejects(expand("*.YAML"), /matches no file/);
});

test("files are UTF-8, or UTF-16 with a byte order mark; the error for any other names the file", async () => {
  const utf16 = Buffer.from("\uFEFFa: é", "utf16le");
  for (const bytes of [Buffer.from("\uFEFFa: é"), utf16, Buffer.from(utf16).swap16()]) {
    assert.equal(await readText(writeFile("text.yaml", bytes), signal), "a: é");
  }
  await assert.rejects(
    readText(writeFile("old.yaml", Buffer.from("a: é!", "latin1")), signal),
    /old.yaml is not UTF-8/,
  );
  await assert.rejects(readText("absent.yaml", signal), /absent.yaml does not exist.*starts at/s);
  await assert.rejects(readText(root, signal), /is a directory/);
  assert.equal(isUrl("C://manifests/app.yaml"), false);
});

test("a zero-byte file is rejected if there are no other manifests, and a comment-only file is accepted", async () => {
  const warnings = [];
  const read = (data) =>
    loadConfigGroup({
      inputs: toPlainProperties(data),
      call: { signal, report: { warn: (_code, text) => warnings.push(text) } },
    });
  const files = [writeFile("failed.yaml")];
  await assert.rejects(read({ files }), /failed.yaml is empty/);
  assert.deepEqual(await read({ files: [writeFile("none.yaml", "# Nothing yet.")] }), { manifests: [] });
  assert.deepEqual(warnings, []);
  assert.equal((await read({ files, yaml: "kind: Pod" })).manifests.length, 1);
  assert.match(warnings.join(), /failed.yaml is empty/);
});

test("a URL's credentials go to its own server only, and into no message", async (t) => {
  const other = await startServer(t, (request, response) => response.end(`got ${request.headers.authorization}`));
  const host = await startServer(t, ({ url, headers }, response) => {
    if (url === "/moved") response.writeHead(302, { location: `http://${other}/` }).end();
    else response.writeHead(url === "/echo" ? 200 : 403).end(headers.authorization);
  });
  assert.equal(await readText(`http://me:p%40ss@${host}/echo`, signal), `Basic ${btoa("me:p@ss")}`);
  assert.equal(await readText(`http://me:p%40ss@${host}/moved`, signal), "got undefined");
  await assert.rejects(readText(`http://me:p%40ss@${host}/private?token=hunter2`, signal), {
    summary: `http://${host}/private returned 403 Forbidden.`,
  });
});

test("a truncated, oversized or empty response is rejected", async (t) => {
  const host = await startServer(t, ({ url }, response) => {
    if (url === "/cut") response.writeHead(200, { "content-length": 100 }).write("a: 1\n", () => response.destroy());
    else if (url === "/empty") response.end();
    else Readable.from(Array(1000).fill(Buffer.alloc(2 ** 20, "#"))).pipe(response);
  });
  const read = (path: string) =>
    loadConfigFile({ inputs: toPlainProperties({ file: `http://${host}/${path}` }), call });
  await assert.rejects(read("cut"), /cut could not be fetched/);
  await assert.rejects(read("empty"), /empty returned no objects/);
  await assert.rejects(read("endless"), /endless is larger than 64 MiB/);
});

test("a download goes through the proxy that the environment names", async (t) => {
  const target = await startServer(t, (_, response) => response.end("direct"));
  setEnvironmentVariable(
    t,
    "HTTP_PROXY",
    `http://${await startServer(t, ({ url }, response) => response.end(`proxied ${url}`))}`,
  );
  assert.equal(await readText(`http://${target}/a`, signal), `proxied http://${target}/a`);
  setEnvironmentVariable(t, "NO_PROXY", "127.0.0.1");
  assert.equal(await readText(`http://${target}/a`, signal), "direct");
});

test("a proxy also applies to redirects, and not to other requests of the process", async (t) => {
  const target = await startServer(t, (_, response) => response.end("direct"));
  const proxy = await startServer(t, ({ url }, response) => {
    if (url.endsWith("/moved")) response.writeHead(302, { location: `http://${target}/b` }).end();
    else response.end(`proxied ${url}`);
  });
  setEnvironmentVariable(t, "HTTP_PROXY", `http://${proxy}`);
  assert.equal(await readText(`http://${target}/moved`, signal), `proxied http://${target}/b`);
  assert.equal(await (await fetch(`http://${target}/a`)).text(), "direct");
});

test("a download fails after 60 seconds without headers or body data", async (t) => {
  const requests = new EventEmitter();
  const host = await startServer(t, ({ url }, response) => {
    if (url === "/body") response.write("a: 1\n");
    requests.emit("request");
  });
  const { mock } = t.mock.method(globalThis, "setTimeout");
  for (const path of ["headers", "body"]) {
    const download = readText(`http://${host}/${path}`, signal);
    await once(requests, "request");
    await sleep(50);
    mock.calls.findLast((call) => call.arguments[1] === 60_000).arguments[0]();
    await assert.rejects(download, { code: "DownloadFailed", summary: /no data for 60 seconds/ });
  }
});

const buildKustomization = (name: string) =>
  `configMapGenerator: [{name: ${name}, options: {disableNameSuffixHash: true}}]`;
const buildV1 = async (location: string) =>
  (await invokeKustomizeDirectory(toPlainProperties({ directory: location }), {}, call)).map(
    ({ metadata }) => metadata.name,
  );
const buildV2 = async (location: string) =>
  (await loadKustomizeDirectory({ inputs: toPlainProperties({ directory: location }), call })).manifests.map(
    ({ object }) => object.metadata.name,
  );

test("only version 2 of Kustomize reads outside its directory, and errors give Kustomize's cause", async () => {
  writeFile("outside.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: outside}}");
  const directory = dirname(writeFile("--flag/kustomization.yaml", "resources: [../outside.yaml]"));
  assert.deepEqual(await buildV2(directory), ["outside"]);
  await assert.rejects(buildV1(directory), /Kustomize could not build .*--flag.*is not in or below/s);
  for (const build of [buildV1, buildV2]) await assert.rejects(build("--help"), /the directory --help does not exist/);
});

test("kubectl is the fallback for kustomize, and with neither the error says what to install", async (t) => {
  const directory = dirname(writeFile("plain/kustomization.yaml", buildKustomization("plain")));
  const kubectl = await resolveTool(tools.kubectl);
  setEnvironmentVariable(t, "PATH", dirname(writeFile("bin/empty")));
  await assert.rejects(buildV1(directory), /needs the program kustomize or kubectl.*Install one/s);
  symlinkSync(kubectl, join(root, "bin/kubectl"));
  assert.deepEqual([await buildV1(directory), await buildV2(directory)], [["plain"], ["plain"]]);
});

test("a Git URL is cloned at its branch, tag or commit, and the clone is removed", async (t) => {
  const work = dirname(dirname(writeFile("work/app/kustomization.yaml")));
  const git = (...args: string[]) =>
    execFileSync("git", ["-c", "user.name=test", "-c", "user.email=test@example.com", ...args], {
      cwd: work,
    }).toString();
  const commit = (name: string) => {
    writeFile("work/app/kustomization.yaml", buildKustomization(name));
    git("add", ".");
    git("commit", "-qm", name);
    return git("rev-parse", "HEAD").trim();
  };
  git("init", "-q", "--initial-branch=main");
  const first = commit("first");
  git("tag", "release");
  commit("second");
  git("checkout", "-qb", "release/next");
  commit("third");
  git("clone", "-q", "--bare", ".", join(root, "repo.git"));
  const url = pathToFileURL(join(root, "repo.git")).href;

  assert.deepEqual(await buildV1(`${url}/app`), ["second"]);
  assert.deepEqual(await buildV1(`${url}/tree/release/app`), ["first"]);
  assert.deepEqual(await buildV1(`${url}/tree/release/next/app/`), ["third"]);
  assert.deepEqual(await buildV1(`${url}/tree/${first}/app`), ["first"]);
  assert.deepEqual(await buildV2(`${url}//app?ref=release`), ["first"]);
  await assert.rejects(buildV1(`${url}/tree/absent/app`), /names no branch, tag or commit/);
  await assert.rejects(buildV1(`${url}/../../plain`), /has no directory/);
  assert.deepEqual(readdirSync(join(root, "tmp")), []);

  const seen = new Set();
  const host = await startServer(t, ({ headers }, response) => {
    seen.add(headers.authorization);
    response.writeHead(403).end();
  });
  for (const build of [buildV1, buildV2]) {
    await assert.rejects(
      build(`http://me:hunter2@${host}/team/repo.git`),
      ({ message }) => /403/.test(message) && !/hunter2/.test(message),
    );
  }
  assert.ok(seen.has(`Basic ${btoa("me:hunter2")}`));
});

test("a Git web URL is split into repository and path", () => {
  for (const [url, repository, path] of [
    ["https://example.com/team/repo", "https://example.com/team/repo.git", ""],
    ["https://example.com/team/repo/tree/v1/a%20b/", "https://example.com/team/repo.git", "tree/v1/a b"],
    ["https://example.com/team/group/repo.git//app?ref=v1", "https://example.com/team/group/repo.git", "app"],
    ["git@example.com:team/repo.git/app", "git@example.com:team/repo.git", "app"],
  ]) {
    assert.deepEqual(parseGitUrl(url), { repository, path });
  }
  assert.equal(parseGitUrl("overlays/prod"), undefined);
});
