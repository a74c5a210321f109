import assert from "node:assert/strict";
import * as fs from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { createCertificateAuthority, issueCertificate } from "../../../sandbox/certificates.ts";
import { createTemporaryDirectory, runProcess } from "../../../sandbox/processes.ts";
import { openCluster } from "../../../src/kube/cluster.ts";
import { ClusterUnreachableError } from "../../../src/kube/errors.ts";
import { redactor } from "../../../src/secrets/secret-set.ts";
import { parseYaml } from "../../../src/yaml/read.ts";
import { writeYaml } from "../../../src/yaml/write.ts";
import { buildIdToken, startIssuer } from "../../support/oidc-issuer.ts";

const root = createTemporaryDirectory("evenkeel-oidc-");
await createCertificateAuthority(root);
const tls = { ...(await issueCertificate(root, "server", "/CN=issuer")), ca: readText(join(root, "ca.crt")) };
const ambientFile = join(root, "ambient");
process.env.KUBECONFIG = ambientFile;

function readText(file) {
  return fs.readFileSync(file, "utf8");
}

/** No test sends a request to the server. */
function buildKubeconfig(user) {
  const config = {
    "current-context": "test",
    contexts: [{ name: "test", context: { cluster: "test", user: "me" } }],
    clusters: [{ name: "test", cluster: { server: "https://cluster.invalid" } }],
    users: [
      { name: "other", user: { token: "other-token" } },
      { name: "me", user },
    ],
  };
  return `# My clusters\n${writeYaml(JSON.parse(JSON.stringify(config)))}`;
}

function writeKubeconfig(user, file = join(fs.mkdtempSync(join(root, "test-")), "config")) {
  fs.writeFileSync(file, buildKubeconfig(user), { mode: 0o640 });
  return file;
}

const exportUser = async (kubeconfig) => JSON.parse(await openCluster({ kubeconfig }).exportKubeconfig()).users[0].user;
const readStoredConfig = (file) => parseYaml(readText(file), file)[0].users[1].user["auth-provider"].config;

test("an expired token is refreshed, and only the two tokens change in the kubeconfig", async (t) => {
  const { state, buildUser } = await startIssuer(t, tls);
  const file = writeKubeconfig(buildUser());
  const [oldText, oldState, { mode }] = [readText(file), { ...state }, fs.statSync(file)];
  fs.symlinkSync(file, `${file}-link`);
  assert.deepEqual(await exportUser(`${file}-link`), { token: state.idToken }, "Helm must get no refresh token.");
  const expected = oldText.replace(oldState.idToken, state.idToken).replace(oldState.refreshToken, state.refreshToken);
  assert.equal(readText(file), expected);
  assert.equal(fs.statSync(file).mode, mode);
  assert.deepEqual(fs.readdirSync(join(file, "..")), ["config", "config-link"]);
  assert.equal(redactor.mask(`${state.idToken} ${state.refreshToken} clientsecret`), "[secret] [secret] [secret]");
});

test("a valid token is not refreshed, unless it expires within ten seconds", async (t) => {
  const { state, buildUser } = await startIssuer(t, tls);
  const token = buildIdToken(3600);
  assert.deepEqual(await exportUser(writeKubeconfig(buildUser({ "id-token": token, "refresh-token": "unused" }))), {
    token,
  });
  await exportUser(writeKubeconfig(buildUser({ "id-token": buildIdToken(5) })));
  assert.equal(state.grantCount, 1);
});

test("a user without an id-token gets one, from an issuer that takes the client's secret in the body", async (t) => {
  const { state, buildUser } = await startIssuer(t, tls, { secretLocation: "body" });
  const file = writeKubeconfig(buildUser({ "id-token": undefined }));
  await exportUser(file);
  assert.deepEqual(readStoredConfig(file), buildUser()["auth-provider"].config);
  assert.equal(state.grantCount, 1);
});

test("concurrent processes use a refresh token once", async (t) => {
  const { state, buildUser } = await startIssuer(t, tls);
  const file = writeKubeconfig(buildUser());
  const script = `const { openCluster } = await import(${JSON.stringify(import.meta.resolve("../../../src/kube/cluster.ts"))});
    console.log(await openCluster({ kubeconfig: process.argv[1] }).exportKubeconfig());`;
  const outputs = await Promise.all([1, 2, 3].map(() => runProcess(process.execPath, ["-e", script, file])));
  assert.equal(state.grantCount, 1);
  for (const output of outputs) assert.equal(JSON.parse(output).users[0].user.token, state.idToken);
});

test("a rotated refresh token is saved even if the response has no id_token", async (t) => {
  const { state, buildUser } = await startIssuer(t, tls, { createIdToken: () => undefined });
  const file = writeKubeconfig(buildUser());
  await assert.rejects(exportUser(file), /no id_token/);
  assert.equal(readStoredConfig(file)["refresh-token"], state.refreshToken);
});

test("a revoked refresh token is an authentication error, which a new login corrects", async (t) => {
  const { state, buildUser } = await startIssuer(t, tls);
  const file = writeKubeconfig(buildUser({ "refresh-token": "revoked-token" }));
  const message = /invalid_grant: The token is revoked.\n +Log in/;
  await assert.rejects(exportUser(file), { code: "AuthenticationFailed", message });
  assert.deepEqual(await exportUser(writeKubeconfig(buildUser(), file)), { token: state.idToken });
});

test("an untrusted issuer gets no token, and does not make the cluster unreachable", async (t) => {
  const { state, buildUser } = await startIssuer(t, tls);
  const file = writeKubeconfig(buildUser({ "idp-certificate-authority-data": undefined }));
  const error = await exportUser(file).catch((cause) => cause);
  assert.match(error.message, /cannot be refreshed.*certificate.*\n.*idp-certificate-authority/);
  assert.ok(!(error instanceof ClusterUnreachableError));
  assert.equal(state.grantCount, 0);
  assert.deepEqual(await exportUser(writeKubeconfig(buildUser(), file)), { token: state.idToken });
});

test("the refresh token is not used if the kubeconfig cannot be locked for writing", async (t) => {
  const { state, buildUser } = await startIssuer(t, tls);
  // Permissions do not restrict root, so the lock file's name is too long instead.
  const file = writeKubeconfig(buildUser(), join(root, "c".repeat(253)));
  await assert.rejects(exportUser(file), { code: "FileSystemError", message: /cannot be saved in .*ccc/ });
  assert.equal(state.grantCount, 0);

  const movedFile = join(root, "moved");
  fs.renameSync(file, movedFile);
  fs.writeFileSync(`${movedFile}.lock`, "");
  fs.utimesSync(`${movedFile}.lock`, 0, 0);
  await assert.rejects(exportUser(movedFile), /moved\.lock exists.\n.*delete that file/);
  fs.rmSync(`${movedFile}.lock`);
  assert.deepEqual(await exportUser(movedFile), { token: state.idToken });
});

test("the tokens of an inline copy of the ambient kubeconfig are saved in that file", async (t) => {
  const { state, buildUser } = await startIssuer(t, tls, { createIdToken: () => buildIdToken(-1) });
  const inline = readText(writeKubeconfig(buildUser(), ambientFile));
  await exportUser(inline);
  await exportUser(inline);
  assert.equal(state.grantCount, 2);
  assert.equal(readStoredConfig(ambientFile)["refresh-token"], state.refreshToken);
});

test("any other inline kubeconfig is refreshed once per process, with a warning about the rotation", async (t) => {
  const { state, buildUser } = await startIssuer(t, tls);
  const ambientText = readText(writeKubeconfig(buildUser({ "refresh-token": "another-login" }), ambientFile));
  const logError = t.mock.method(console, "error", () => {});
  const inline = buildKubeconfig(buildUser());
  const users = await Promise.all([exportUser(inline), exportUser(inline)]);
  assert.deepEqual(users, [{ token: state.idToken }, { token: state.idToken }]);
  assert.match(logError.mock.calls[0].arguments[0], /rotated the refresh token of an inline kubeconfig/);
  assert.equal(readText(ambientFile), ambientText);

  await exportUser(writeKubeconfig(buildUser({ "id-token": undefined })));
  assert.equal(logError.mock.callCount(), 1, "With the path of a file, there is no warning.");
});
