import assert from "node:assert/strict";
import { mkdirSync, mkdtempSync, realpathSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { delimiter, dirname, join } from "node:path";
import { after, beforeEach, test } from "node:test";
import * as fc from "fast-check";
import { openCluster } from "../../../src/kube/cluster.ts";
import { ClusterNotFoundError, ClusterUnreachableError } from "../../../src/kube/errors.ts";
import { redactor } from "../../../src/secrets/secret-set.ts";
import { ProviderError } from "../../../src/util/provider-error.ts";
import { writeYaml } from "../../../src/yaml/write.ts";

const PEM = "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n";
const EXEC_V1 = "client.authentication.k8s.io/v1";
const PROPERTY_OPTIONS = { seed: 9, numRuns: Number(process.env.EVENKEEL_PROPERTY_RUNS ?? 300) };

const root = realpathSync(mkdtempSync(join(tmpdir(), "evenkeel-kubeconfig-")));
after(() => rmSync(root, { recursive: true }));
let home: string;
beforeEach(() => {
  home = process.env.HOME = process.env.USERPROFILE = mkdtempSync(join(root, "home-"));
  delete process.env.KUBECONFIG;
  delete process.env.KUBERNETES_SERVICE_HOST;
});

function writeFile(name, content) {
  const path = join(home, name);
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, content);
  return path;
}

const createDocument = (name, { cluster = {}, user = {}, context = {} } = {}) => ({
  "current-context": name,
  clusters: [{ name, cluster: { server: `https://${name}.invalid`, ...cluster } }],
  contexts: [{ name, context: { cluster: name, user: name, ...context } }],
  users: [{ name, user: { token: `${name}-canary`, ...user } }],
});
const createKubeconfig = (name, overrides?) => writeYaml(JSON.parse(JSON.stringify(createDocument(name, overrides))));

/** Returns the cluster fields, user fields and namespace that `settings` select. */
async function resolveSettings(settings) {
  const { clusters, users, contexts } = JSON.parse(await openCluster(settings).exportKubeconfig());
  return { ...clusters[0].cluster, ...users[0].user, namespace: contexts[0].context.namespace };
}
const getServer = async (settings) => (await resolveSettings(settings)).server;

async function assertRejected(settings, pattern) {
  await assert.rejects(resolveSettings(settings), (error) => {
    assert.ok(error instanceof ProviderError && !(error instanceof ClusterUnreachableError), error);
    assert.match(error.message, pattern);
    assert.doesNotMatch(error.message, /canary/);
    assert.ok(error.hint);
    return true;
  });
}

test("the kubeconfig setting overrides KUBECONFIG, which overrides the default file", async () => {
  writeFile(".kube/config", createKubeconfig("home"));
  assert.equal(await getServer({}), "https://home.invalid");
  process.env.KUBECONFIG = writeFile("variable", createKubeconfig("variable"));
  assert.equal(await getServer({}), "https://variable.invalid");
  for (const kubeconfig of ["~/.kube/config", createKubeconfig("home"), JSON.stringify(createDocument("home"))]) {
    assert.equal(await getServer({ kubeconfig }), "https://home.invalid");
  }
});

test("a missing configuration is an error and has no namespace, and that result is not cached", async () => {
  await assertRejected({}, /no cluster is configured/);
  const cluster = openCluster({});
  assert.equal(await cluster.getContextNamespace(), undefined);
  writeFile(".kube/config", createKubeconfig("late"));
  assert.equal(await cluster.getContextNamespace(), "default");
});

test("an explicit kubeconfig never falls back to the ambient one", async () => {
  writeFile(".kube/config", createKubeconfig("home"));
  await assertRejected({ kubeconfig: "~/.kube/confg" }, /file .*confg does not exist.\n.*kubeconfig setting/);
  await assertRejected({ kubeconfig: "" }, /is empty/);
  await assertRejected({ kubeconfig: "{}" }, /defines no cluster/);
  await assertRejected({ kubeconfig: home }, /is a directory/);
  await assert.rejects(openCluster({ kubeconfig: "absent" }).getContextNamespace(), /does not exist/);
  process.env.KUBECONFIG = ["a", "b"].join(delimiter);
  await assertRejected({}, /files .*a, .*b do not exist.\n.*KUBECONFIG/);
  process.env.KUBECONFIG = "";
  assert.equal(await getServer({ kubeconfig: "" }), "https://home.invalid");
});

test("only a missing file, context or cluster is a ClusterNotFoundError", async () => {
  const toInline = (overrides) => ({ kubeconfig: JSON.stringify({ ...createDocument("a"), ...overrides }) });
  const assertNotFound = (settings, expected) =>
    assert.rejects(resolveSettings(settings), (error) => {
      assert.equal(error instanceof ClusterNotFoundError, expected, error.message);
      return true;
    });
  for (const settings of [
    {},
    { kubeconfig: join(home, "absent") },
    { kubeconfig: writeFile("empty", "") },
    { kubeconfig: "apiVersion: v1\nkind: Config\npreferences: {}\nclusters: null\n" },
    { kubeconfig: createKubeconfig("a"), context: "b" },
    { kubeconfig: createKubeconfig("a"), cluster: "b" },
    toInline({ contexts: [] }),
    toInline({ clusters: createDocument("b").clusters }),
    toInline({ "current-context": "" }),
  ]) {
    await assertNotFound(settings, true);
  }

  // Unlike a directory without permissions, a symbolic link loop is unreadable for root too.
  const unreadable = join(home, "loop");
  symlinkSync(unreadable, unreadable);
  for (const settings of [
    { kubeconfig: unreadable },
    { kubeconfig: [unreadable, writeFile("other", createKubeconfig("b"))].join(delimiter), context: "a" },
    { kubeconfig: home },
    { kubeconfig: "" },
    { kubeconfig: "clusters: [" },
    { kubeconfig: "apiVersion: v1\nkind: Secret\ndata: {}\n" },
    { kubeconfig: btoa(createKubeconfig("a")) },
    { kubeconfig: createKubeconfig("a", { cluster: { "certificate-authority": "absent.pem" } }) },
    toInline({ "current-context": undefined, currentContext: "a" }),
    toInline({ users: [] }),
  ]) {
    await assertNotFound(settings, false);
  }
});

test("in a list of files, the first definition of an entry applies, with paths relative to its file", async () => {
  const first = writeFile("one/config", writeYaml({ users: [{ name: "a", user: { tokenFile: "token" } }] }));
  writeFile("two/ca.pem", PEM);
  const second = writeFile(
    "two/config",
    createKubeconfig("a", { cluster: { "certificate-authority": "ca.pem" }, user: { as: "x" } }),
  );
  const list = [
    first,
    "",
    join(home, "absent"),
    writeFile("empty", ""),
    second,
    writeFile("three", createKubeconfig("b")),
  ].join(delimiter);
  const expected = {
    server: "https://a.invalid",
    "certificate-authority-data": btoa(PEM),
    tokenFile: join(home, "one", "token"),
    namespace: undefined,
  };
  assert.deepEqual(await resolveSettings({ kubeconfig: list }), expected);
  process.env.KUBECONFIG = list;
  assert.deepEqual(await resolveSettings({}), expected);
  assert.deepEqual(await resolveSettings({ context: "b" }), {
    server: "https://b.invalid",
    token: "b-canary",
    namespace: undefined,
  });
  assert.deepEqual(await resolveSettings({ context: "b", cluster: "a" }).then(({ server, token }) => [server, token]), [
    "https://a.invalid",
    "b-canary",
  ]);
  await assertRejected({ context: "c" }, /no context "c".\n +Its contexts are: a, b\./);
  await assertRejected({ cluster: "c" }, /no cluster "c"/);
});

test("an exec command is on PATH or relative to the kubeconfig, and other credentials override it", async () => {
  const resolveExec = (exec, token?) =>
    resolveSettings({
      kubeconfig: writeFile(
        "k/config",
        createKubeconfig("a", { user: { token, exec: { apiVersion: EXEC_V1, ...exec } } }),
      ),
    });
  assert.equal((await resolveExec({ command: "aws" })).exec.command, "aws");
  assert.equal((await resolveExec({ command: "./bin/login" })).exec.command, join(home, "k", "bin", "login"));
  assert.equal((await resolveExec({ command: "aws" }, "static")).exec, undefined);
  const env = [
    { name: "AWS_PROFILE", value: "production" },
    { name: "AWS_SECRET_ACCESS_KEY", value: "first-hidden" },
  ];
  await resolveExec({ command: "aws", env, args: ["--client-secret", "second-hidden", "--password=third-hidden"] });
  assert.equal(
    redactor.mask("production first-hidden second-hidden third-hidden"),
    "production [secret] [secret] [secret]",
  );
});

test("the address contains no credential, and does not depend on how the CA is stored", async () => {
  const getAddress = (cluster) => openCluster({ kubeconfig: createKubeconfig("a", { cluster }) }).getAddress();
  assert.deepEqual(await getAddress({ server: "HTTPS://me:canary@A.invalid:443/k8s/?x=1" }), {
    server: "https://a.invalid/k8s",
  });
  const inline = await getAddress({ server: "[::1]:6443", "certificate-authority-data": btoa(PEM) });
  assert.match(`${inline.server} ${inline.ca}`, /^https:\/\/\[::1\]:6443 [0-9a-f]{64}$/);
  assert.equal(
    (await getAddress({ "certificate-authority": writeFile("ca", PEM.replaceAll("\n", "\r\n")) })).ca,
    inline.ca,
  );
});

test("byte order marks, UTF-16, line endings and empty documents do not affect the result", async () => {
  const text = createKubeconfig("a", { context: { namespace: "shop" } });
  const expected = await resolveSettings({ kubeconfig: text });
  const utf16 = Buffer.from(`\ufeff${text}`, "utf16le");
  for (const content of [
    `\ufeff${text}`,
    text.replaceAll("\n", "\r\n"),
    `---\n# note\n---\n${text}---\n`,
    text.trim(),
    utf16,
  ]) {
    assert.deepEqual(await resolveSettings({ kubeconfig: writeFile("saved", content) }), expected);
  }
  assert.deepEqual(await resolveSettings({ kubeconfig: `\n${text.replace(/^/gm, "    ")}` }), expected);
});

test("each validation error names its cause and quotes no value", async () => {
  const withExec = (fields) => ({ user: { token: undefined, exec: { apiVersion: EXEC_V1, command: "x", ...fields } } });
  const invalidCases = [
    [{ cluster: { server: undefined } }, /cluster "a": it has no server/],
    [{ cluster: { server: "ftp://canary" } }, /not an http or https URL/],
    [{ cluster: { "proxy-url": "me:canary@proxy" } }, /proxy-url is not/],
    [{ cluster: { "insecure-skip-tls-verify": "false" } }, /true or false/],
    [{ cluster: { "insecure-skip-tls-verify": true, "certificate-authority-data": btoa(PEM) } }, /both/],
    [{ cluster: { "certificate-authority-data": PEM } }, /not base64-encoded PEM/],
    [{ cluster: { "certificate-authority": "absent.pem" } }, /absent.pem does not exist/],
    [{ context: { Namespace: "shop" } }, /Namespace has the wrong letter case/],
    [{ context: { namespace: 2024 } }, /context "a": namespace must be a string/],
    [{ context: { user: "b" } }, /no user "b"/],
    [{ user: { "client-key": `${PEM}canary` } }, /client-key must be a path/],
    [{ user: { "client-certificate-data": btoa(PEM) } }, /no client-key/],
    [{ user: { password: "canary" } }, /both a token and a password/],
    [{ user: { "as-groups": ["x"] } }, /require a user to impersonate/],
    [{ user: { token: undefined, "auth-provider": { name: "gcp" } } }, /gke-gcloud-auth-plugin/],
    [withExec({ apiVersion: `${EXEC_V1}alpha1` }), /apiVersion must be/],
    [withExec({ interactiveMode: "Always" }), /no terminal/],
    [withExec({ args: "canary" }), /args must be a list/],
  ];
  for (const [overrides, pattern] of invalidCases)
    await assertRejected({ kubeconfig: createKubeconfig("a", overrides) }, pattern);

  const text = createKubeconfig("a");
  const duplicated = { ...createDocument("a"), users: [...createDocument("a").users, ...createDocument("a").users] };
  await assertRejected({ kubeconfig: JSON.stringify(duplicated) }, /user "a" twice/);
  await assertRejected(
    { kubeconfig: text.replace("current-context: a", "") },
    /no current-context.\n.*contexts are: a/,
  );
  await assertRejected({ kubeconfig: text.replace("token: ", "token: *") }, /not valid YAML or JSON, at line \d+/);
  await assertRejected({ kubeconfig: text.replaceAll("\n", " ") }, /line breaks/);
  await assertRejected({ kubeconfig: btoa(text) }, /in base64/);
  await assertRejected({ kubeconfig: "canary".repeat(100) }, /neither a kubeconfig nor the path/);
  await assertRejected({ kubeconfig: writeFile("huge", Buffer.alloc(17 * 2 ** 20)) }, /larger than 16 MiB/);
});

test("property: an exported kubeconfig round-trips for arbitrary strings", async () => {
  const text = fc.string({ unit: "grapheme", minLength: 1 });
  const texts = fc.array(text, { maxLength: 3 });
  const exec = fc.record({ apiVersion: fc.constant(EXEC_V1), command: fc.constant("login"), args: texts });
  const user = fc.record({ token: fc.constant(undefined), exec, as: text, "as-groups": texts });
  await fc.assert(
    fc.property(user, text, async (user, namespace) => {
      const kubeconfig = createKubeconfig("a", { user, context: { namespace } });
      const resolved = await resolveSettings({ kubeconfig });
      assert.deepEqual(
        [resolved.as, resolved["as-groups"], resolved.exec.args, resolved.namespace],
        [user.as, user["as-groups"], user.exec.args, namespace],
      );
      assert.deepEqual(
        await resolveSettings({ kubeconfig: await openCluster({ kubeconfig }).exportKubeconfig() }),
        resolved,
      );
    }),
    PROPERTY_OPTIONS,
  );
});

test("property: a corrupted kubeconfig is parsed, or rejected without a crash or a leaked credential", async () => {
  const validDocument = createDocument("a", {
    cluster: {
      "certificate-authority-data": btoa(PEM),
      "proxy-url": "http://me:canary@proxy",
      extensions: [{ name: "x" }],
    },
    user: {
      token: "",
      exec: { apiVersion: EXEC_V1, command: "x", env: [{ name: "A", value: "canary" }] },
      as: "x",
      "as-user-extra": { a: ["b"] },
    },
  });
  const text = writeYaml(validDocument);
  const withWrongType = fc.tuple(fc.nat(40), fc.jsonValue({ maxDepth: 2 })).map(([position, other]) => {
    let count = 0;
    return JSON.stringify(validDocument, (key, value) => (key && count++ === position ? other : value));
  });
  const withTypo = fc
    .tuple(
      fc.nat(text.length),
      fc.nat(3),
      fc.string({ unit: fc.constantFrom(..."\n\t :-#&*!|>'\"[]{}%@"), maxLength: 3 }),
    )
    .map(([offset, removed, added]) => text.slice(0, offset) + added + text.slice(offset + removed));
  await fc.assert(
    fc.property(fc.oneof(withWrongType, withTypo), (kubeconfig) =>
      resolveSettings({ kubeconfig }).then(
        ({ server }) => assert.match(server, /^https?:\/\//),
        (error) => assert.ok(error instanceof ProviderError && !error.message.includes("canary"), error),
      ),
    ),
    PROPERTY_OPTIONS,
  );
});
