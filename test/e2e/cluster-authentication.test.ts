// Tests each connection and authentication method, with the client and with kubectl on the exported kubeconfig.

import assert from "node:assert/strict";
import { createServer } from "node:http";
import { networkInterfaces } from "node:os";
import { dirname } from "node:path";
import { listenOnLoopback } from "../../sandbox/ports.ts";
import { openCluster } from "../../src/kube/cluster.ts";
import { ClusterUnreachableError } from "../../src/kube/errors.ts";
import { exportKubeconfig, readEndpoint, readUser } from "../../src/kube/kubeconfig/entries.ts";
import { readInClusterConfig } from "../../src/kube/kubeconfig/select.ts";
import { redactor } from "../../src/secrets/secret-set.ts";
import { createCredentialPlugin } from "../support/credential-plugin.ts";
import { FaultProxy } from "../support/fault-proxy.ts";
import { PROXY_PASSWORD, startTunnel, UNRESOLVABLE_CLUSTER } from "../support/fault-proxy-tunnels.ts";
import { scenario, waitUntil } from "../support/index.ts";

const WITHOUT_CA = { "certificate-authority-data": undefined };
const getApiVersions = (cluster) => cluster.request({ method: "GET", path: "/api" });
/** Returns a validator for an error that matches `pattern` and is not an instance of `excludedClass`. */
const matchErrorExcept = (excludedClass, pattern) => (error) =>
  !(error instanceof excludedClass) && assert.match(error.message, pattern) === undefined;

/** Returns the authenticated user's `userInfo`, and asserts that kubectl gets the same with the exported kubeconfig. */
async function getUserInfo(t, kubeconfig) {
  const cluster = openCluster({ kubeconfig });
  const body = { apiVersion: "authentication.k8s.io/v1", kind: "SelfSubjectReview" };
  const { text } = await cluster.request({ method: "POST", path: `/apis/${body.apiVersion}/selfsubjectreviews`, body });
  const exported = t.writeFile("elsewhere/exported", await cluster.exportKubeconfig());
  const { userInfo } = JSON.parse(text).status;
  assert.deepEqual(
    JSON.parse(await t.kubectl("--kubeconfig", exported, "auth", "whoami", "-o=json")).status.userInfo,
    userInfo,
  );
  return userInfo;
}

function setEnvironmentVariables(t, variables) {
  for (const [name, value] of Object.entries(variables)) {
    const before = process.env[name];
    t.after(() => (before === undefined ? delete process.env[name] : Object.assign(process.env, { [name]: before })));
    process.env[name] = value;
  }
}

scenario("tokens, client certificates and impersonation authenticate the expected user", async (t) => {
  const { cert, key } = t.access.clientCertificate;
  const authenticate = (user) => getUserInfo(t, t.buildKubeconfig({ user }));
  assert.equal(
    (await authenticate({ "client-certificate-data": btoa(cert), "client-key-data": btoa(key) })).username,
    "admin-by-certificate",
  );
  assert.match((await authenticate({ token: `${t.token}\n` })).username, RegExp(t.id));
  assert.match(
    (await authenticate({ "auth-provider": { name: "oidc", config: { "id-token": t.token } } })).username,
    RegExp(t.id),
  );
  assert.equal(redactor.mask(`${t.token} ${key}`), "[secret] [secret]");

  const extra = { "example.com/team": ["a", "b"] };
  const impersonated = await authenticate({
    token: t.token,
    as: "zoë",
    "as-uid": "7",
    "as-groups": ["x, y", "z"],
    "as-user-extra": extra,
  });
  assert.deepEqual(impersonated, { username: "zoë", uid: "7", groups: ["x, y", "z", "system:authenticated"], extra });

  const unauthenticated = openCluster({ kubeconfig: t.buildKubeconfig({ user: { token: "not-a-token" } }) });
  await assert.rejects(
    unauthenticated.getIdentity(),
    matchErrorExcept(ClusterUnreachableError, /401.*\n.*rejected the credentials/),
  );
  const mismatched = { "client-certificate-data": btoa(cert), "client-key-data": btoa(t.access.serverCertificate.key) };
  await assert.rejects(
    getApiVersions(openCluster({ kubeconfig: t.buildKubeconfig({ user: mismatched }) })),
    /belong together/,
  );
});

scenario("the in-cluster configuration authenticates, and a rotated token file is reread", async (t) => {
  const { hostname, port } = new URL(t.access.server);
  setEnvironmentVariables(t, { KUBERNETES_SERVICE_HOST: hostname, KUBERNETES_SERVICE_PORT: port, POD_NAMESPACE: "" });
  const directory = dirname(t.writeFile("account/ca.crt", t.access.ca));
  assert.equal(await readInClusterConfig(directory), undefined);
  t.writeFile("account/namespace", "shop\n");
  t.writeFile("account/token", "expired-token");
  const config = await readInClusterConfig(directory);
  const cluster = openCluster({
    kubeconfig: exportKubeconfig(await readEndpoint(config.cluster), await readUser(config.user), config.namespace),
  });
  assert.equal(await cluster.getContextNamespace(), "shop");
  await assert.rejects(getApiVersions(cluster), { statusCode: 401 });
  t.writeFile("account/token", `${t.token}\r\n`);
  assert.equal((await getApiVersions(cluster)).status, 200);
});

scenario(
  "a credential plugin runs once for all requests, and again when its token expires or is rejected",
  async (t) => {
    const sendConcurrentRequests = (cluster) => Promise.all(Array.from({ length: 10 }, () => getApiVersions(cluster)));
    const revoked = createCredentialPlugin(t, [{ token: "revoked-token" }, { token: t.token }]);
    const extensions = [{ name: "client.authentication.k8s.io/exec", extension: { audience: "shop" } }];
    const kubeconfig = t.buildKubeconfig({ user: revoked.user, cluster: { extensions } });
    const cluster = openCluster({ kubeconfig });
    await Promise.all([cluster.getAddress(), cluster.getContextNamespace(), cluster.exportKubeconfig()]);
    assert.equal(revoked.runs().length, 0);
    await sendConcurrentRequests(cluster);
    assert.equal(revoked.runs().length, 2);
    await getUserInfo(t, kubeconfig);
    assert.deepEqual(revoked.runs()[0].info, revoked.runs().at(-1).info, "kubectl passed other exec info.");

    const shortLived = createCredentialPlugin(t, [{ token: t.token }], 2000);
    const shortLivedCluster = openCluster({ kubeconfig: t.buildKubeconfig({ user: shortLived.user }) });
    await sendConcurrentRequests(shortLivedCluster);
    assert.equal(shortLived.runs().length, 1);
    await waitUntil("the token to expire", () => Date.now() > shortLived.runs()[0].expires);
    await sendConcurrentRequests(shortLivedCluster);
    assert.equal(shortLived.runs().length, 2);
  },
);

scenario("a new client certificate from a credential plugin opens a new connection", async (t) => {
  const toExecStatus = ({ cert, key }) => ({ clientCertificateData: cert, clientKeyData: key, token: t.token });
  const plugin = createCredentialPlugin(
    t,
    [toExecStatus(t.access.serverCertificate), toExecStatus(t.access.clientCertificate)],
    -1,
  );
  const proxy = await FaultProxy.start(t);
  const cluster = openCluster({ kubeconfig: proxy.buildKubeconfig({ user: plugin.user }) });
  for (let attempt = 0; attempt < 3; attempt++) await getApiVersions(cluster);
  assert.deepEqual(
    proxy.requests.map(({ certificate }) => certificate === "admin-by-certificate"),
    [false, true, true],
  );
  assert.equal(proxy.connectionCount, 2);
});

scenario("a credential plugin's failure is reported with its name and stderr, and never its stdout", async (t) => {
  const apiVersion = "client.authentication.k8s.io/v1beta1";
  const getErrorMessage = (exec) =>
    getApiVersions(openCluster({ kubeconfig: t.buildKubeconfig({ user: { exec: { apiVersion, ...exec } } }) })).then(
      assert.fail,
      (error) => {
        assert.ok(!(error instanceof ClusterUnreachableError));
        assert.doesNotMatch(error.message, /canary/);
        return error.message;
      },
    );
  const getScriptError = (code) => getErrorMessage({ command: process.execPath, args: ["-e", code] });
  assert.match(
    await getErrorMessage({ command: "absent-plugin", installHint: "Run: install it\n" }),
    /absent-plugin was not found.\n +Run: install it$/,
  );
  assert.match(
    await getScriptError('console.log("canary"); console.error("SSO expired"); process.exit(3)'),
    /exit code 3.\n +SSO expired/,
  );
  assert.match(await getScriptError('console.log("token: canary")'), /did not print an ExecCredential/);
  assert.match(await getScriptError('console.log(`{"apiVersion":"v9","status":{"token":"canary"}}`)'), /returned v9/);
  assert.match(await getScriptError('console.log(`{"status":{}}`)'), /neither a token nor a certificate/);
});

scenario("the server's certificate is verified unless the kubeconfig disables that", async (t) => {
  const connect = (cluster) => getApiVersions(openCluster({ kubeconfig: t.buildKubeconfig({ cluster }) }));
  await assert.rejects(
    connect(WITHOUT_CA),
    matchErrorExcept(ClusterUnreachableError, /TLS handshake with .* failed.*\n.*certificate-authority/),
  );
  await assert.rejects(
    connect({ "tls-server-name": "other.invalid" }),
    matchErrorExcept(ClusterUnreachableError, /other.invalid.*\n.*tls-server-name/),
  );
  await assert.rejects(connect({ "tls-server-name": "127.0.0.2" }), /tls-server-name/);
  await connect({ "tls-server-name": "localhost" });
  await connect({ ...WITHOUT_CA, "insecure-skip-tls-verify": true });
});

scenario("the client connects with HTTP/1.1, a path prefix and IPv6", async (t) => {
  const hasIpv6 = Object.values(networkInterfaces())
    .flat()
    .some(({ address }) => address === "::1");
  const proxy = await FaultProxy.start(t, { http1Only: true, prefix: "/k8s/c-1", host: hasIpv6 ? "::1" : "127.0.0.1" });
  const kubeconfig = proxy.buildKubeconfig({ cluster: { server: `${proxy.url}/`, "tls-server-name": "localhost" } });
  const cluster = openCluster({ kubeconfig });
  for (let attempt = 0; attempt < 3; attempt++) await getApiVersions(cluster);
  assert.equal(proxy.connectionCount, 1);
  await getUserInfo(t, kubeconfig);
});

for (const scheme of ["http", "https", "socks5"]) {
  scenario(`the client connects through a proxy-url with the scheme ${scheme}`, async (t) => {
    const { url, targets } = await startTunnel(t, scheme);
    const buildProxyKubeconfig = (proxyUrl) =>
      t.buildKubeconfig({ cluster: { ...UNRESOLVABLE_CLUSTER, "proxy-url": proxyUrl } });
    await getApiVersions(openCluster({ kubeconfig: buildProxyKubeconfig(url) }));
    assert.deepEqual(targets, ["cluster.invalid:6443"]);
    assert.equal(redactor.mask(PROXY_PASSWORD), "[secret]");
    await getUserInfo(t, buildProxyKubeconfig(url));
    await assert.rejects(
      getApiVersions(openCluster({ kubeconfig: buildProxyKubeconfig(url.replace("p%40", "")) })),
      matchErrorExcept(ClusterUnreachableError, /proxy.*\n.*password/),
    );
  });
}

scenario("HTTPS_PROXY applies to a remote server, and not to a loopback address", async (t) => {
  const { url, targets } = await startTunnel(t, "http");
  setEnvironmentVariables(t, { HTTPS_PROXY: url, NO_PROXY: "example.com" });
  await getApiVersions(openCluster({ kubeconfig: t.buildKubeconfig({ cluster: UNRESOLVABLE_CLUSTER }) }));
  await getApiVersions(openCluster({ kubeconfig: t.buildKubeconfig() }));
  assert.deepEqual(targets, ["cluster.invalid:6443"]);
});

scenario("credentials are sent neither over plain HTTP nor after a redirect to another host", async (t) => {
  const authorizationHeaders = [];
  const httpServer = createServer(
    ({ headers }, response) => authorizationHeaders.push(headers.authorization) && response.end("{}"),
  );
  const address = `127.0.0.1:${await listenOnLoopback(httpServer)}`;
  t.after(() => httpServer.close().closeAllConnections());
  await getApiVersions(openCluster({ kubeconfig: t.buildKubeconfig({ cluster: { server: `http://${address}` } }) }));
  assert.deepEqual(authorizationHeaders, [undefined]);
  await assert.rejects(
    getApiVersions(openCluster({ kubeconfig: t.buildKubeconfig({ cluster: { server: `https://${address}` } }) })),
    /does not use TLS/,
  );

  const [proxy, redirectTarget] = await Promise.all([FaultProxy.start(t), FaultProxy.start(t)]);
  const cluster = openCluster({ kubeconfig: proxy.buildKubeconfig() });
  proxy.inject(/./, { status: 307, headers: { location: `${redirectTarget.url}/api?ticket=canary` } });
  await assert.rejects(getApiVersions(cluster), /redirects to https:\S+\/api, /);
  assert.equal(redirectTarget.connectionCount, 0);
  proxy.inject(/./, { status: 301, headers: { location: "/version" } });
  assert.match((await getApiVersions(cluster)).text, /gitVersion/);
});
