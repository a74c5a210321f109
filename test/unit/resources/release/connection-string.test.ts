import assert from "node:assert/strict";
import { test } from "node:test";
import { readConnectionConfigs } from "../../../../src/resources/release/storage/connection-string.ts";

const readConfigs = (connectionString: string, env = {}) =>
  readConnectionConfigs({ HELM_DRIVER_SQL_CONNECTION_STRING: connectionString, ...env });

async function readAddress(connectionString: string, env = {}) {
  const [{ host, port, user, password, database } = {}] = await readConfigs(connectionString, env);
  return [host, port, user, password, database];
}

test("a connection string is a URL or key=value pairs", async () => {
  const cases = {
    "postgres://me:p%40ss%2F@db:6000/helm": ["db", 6000, "me", "p@ss/", "helm"],
    "postgresql://me:p@ss@[::1]/helm": ["::1", 5432, "me", "p@ss", "helm"],
    "postgres://me@/helm?host=/run/postgresql&password=a+b": ["/run/postgresql", 5432, "me", "a b", "helm"],
    " host = db port=6000\tuser=me password='a \\'b\\\\' dbname=a\\ b ": ["db", 6000, "me", "a 'b\\", "a b"],
    "user=me password='' dbname=a=b": ["localhost", 5432, "me", "", "a=b"],
  };
  for (const [connectionString, expected] of Object.entries(cases)) {
    assert.deepEqual(await readAddress(connectionString), expected);
  }
});

test("the PG* environment variables are the defaults of a connection string", async () => {
  const env = { PGHOST: "db", PGPORT: "6000", PGUSER: "other", PGPASSWORD: "pass", PGDATABASE: "helm" };
  assert.deepEqual(await readAddress("postgres://me@", env), ["db", 6000, "me", "pass", "helm"]);
  assert.deepEqual(await readAddress("", env), ["db", 6000, "other", "pass", "helm"]);
});

test("sslmode selects the connection attempts that use TLS, and is require by default", async () => {
  const cases = {
    "host=db": [true],
    "sslmode=disable": [false],
    "sslmode=prefer": [true, false],
    "sslmode=allow": [false, true],
    "host=/run/postgresql": [false],
  };
  for (const [connectionString, expected] of Object.entries(cases)) {
    assert.deepEqual(
      (await readConfigs(connectionString)).map(({ ssl }) => Boolean(ssl)),
      expected,
    );
  }
});

test("an invalid connection string is rejected without being quoted", async () => {
  const cases = {
    hunter2: /not a list of key=value pairs/,
    "password='hunter2": /not a list of key=value pairs/,
    "postgres://me:hunter2%@db": /not a valid URL/,
    "postgres://me:hunter2/x@db": /invalid port/,
    "sslmode=hunter2": /sslmode other than/,
    "postgres://me:hunter2@one:1,two:2/helm": /several hosts/,
    "service=hunter2": /service, which is not supported/,
    "sslmode=verify-full sslrootcert=/absent/hunter2": /sslrootcert file that cannot be read \(ENOENT\)/,
  };
  for (const [connectionString, expected] of Object.entries(cases)) {
    await assert.rejects(readConfigs(connectionString), (error: Error) => {
      assert.match(error.message, expected);
      assert.doesNotMatch(error.message, /hunter2/);
      return true;
    });
  }
});
