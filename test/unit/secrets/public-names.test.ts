import assert from "node:assert/strict";
import { test } from "node:test";
import { PublicNames } from "../../../src/secrets/public-names.ts";
import { SecretSet } from "../../../src/secrets/secret-set.ts";

function createRedactor(values, data, secrets = []) {
  const names = new PublicNames();
  names.addIdentity({ data, secrets });
  for (const kind of ["Secret", "Service", "ConfigMap", "Password"]) names.addKind(kind);
  return new SecretSet(values, names);
}

const DATABASE = { kind: "StatefulSet", metadata: { name: "web-postgres", namespace: "shop" } };

test("a secret that equals a public name is left in the labels of objects", () => {
  const redactor = createRedactor(["shop", "postgres"], DATABASE);
  for (const text of [
    "StatefulSet shop/web-postgres is not ready.",
    "Pod web-postgres-0, container postgres: CrashLoopBackOff",
    "Secret shop/credentials",
    "Namespace shop was not deleted",
  ]) {
    assert.equal(redactor.mask(text), text);
  }
});

test("the same secret is masked everywhere else", () => {
  const redactor = createRedactor(["shop", "postgres"], DATABASE);
  for (const template of [
    'Invalid value: "%"',
    "password=%",
    "Password %",
    "Secret %",
    "login %/admin",
    "Connecting user:%@db",
    "Login admin/%",
    "CONNECT %/admin",
  ]) {
    assert.equal(redactor.mask(template.replace("%", "shop")), template.replace("%", "[secret]"));
  }
  assert.equal(redactor.mask("Pod web c2hvcA=="), "Pod web [secret]");
});

test("a user name and a password that are both public names are masked outside the label of a known kind", () => {
  const redactor = createRedactor(["shop", "postgres"], DATABASE);
  assert.equal(redactor.mask("CONNECT shop/postgres"), "CONNECT [secret]/[secret]");
});

test("the label of a cluster-scoped object is left only with that object's name", () => {
  const redactor = createRedactor(["shop"], { kind: "User", metadata: { name: "shop-reader" } });
  assert.equal(redactor.mask("User shop-reader is not ready."), "User shop-reader is not ready.");
  assert.equal(redactor.mask("User shop logged in."), "User [secret] logged in.");
});

test("a secret that is not a public name is masked in labels too", () => {
  const redactor = createRedactor(["hunter2", "shop/web-postgres"], DATABASE);
  assert.equal(redactor.mask("ConfigMap shop/db-hunter2"), "ConfigMap shop/db-[secret]");
  assert.equal(redactor.mask("StatefulSet shop/web-postgres"), "StatefulSet [secret]");
});

test("a name that the program marks as secret is not public", () => {
  const redactor = createRedactor(["web-postgres"], DATABASE, [["metadata", "name"]]);
  assert.equal(redactor.mask("StatefulSet shop/web-postgres"), "StatefulSet shop/[secret]");
});

test("a Release's name and namespace are public", () => {
  const redactor = createRedactor(["shop", "redis"], { chart: "a", name: "redis", namespace: "shop" });
  assert.equal(redactor.mask("Release shop/redis: Service shop/redis-0"), "Release shop/redis: Service shop/redis-0");
});
