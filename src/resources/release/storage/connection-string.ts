// Reads a connection string as Helm's PostgreSQL client, lib/pq, does. The defaults of `pg` differ, notably for TLS.
import { readFile } from "node:fs/promises";
import { homedir, userInfo } from "node:os";
import { join } from "node:path";
import { type ConnectionOptions, checkServerIdentity } from "node:tls";
import type { PoolConfig } from "pg";
import { ProviderError } from "../../../util/provider-error.ts";

type Parameters = Record<string, string | undefined>;

export const CONNECTION_STRING_VARIABLE = "HELM_DRIVER_SQL_CONNECTION_STRING";
const DEFAULT_CONNECT_TIMEOUT_SECONDS = 30;

/** The environment variable that provides the default of each parameter. */
const PARAMETER_VARIABLES = {
  host: "PGHOST",
  hostaddr: "PGHOSTADDR",
  port: "PGPORT",
  dbname: "PGDATABASE",
  user: "PGUSER",
  password: "PGPASSWORD",
  options: "PGOPTIONS",
  application_name: "PGAPPNAME",
  connect_timeout: "PGCONNECT_TIMEOUT",
  sslmode: "PGSSLMODE",
  sslcert: "PGSSLCERT",
  sslkey: "PGSSLKEY",
  sslrootcert: "PGSSLROOTCERT",
  service: "PGSERVICE",
};

/** The parameters that configure the client. Any other is a run-time parameter of the server, such as `search_path`. */
const CLIENT_PARAMETERS = new Set([
  ...Object.keys(PARAMETER_VARIABLES),
  ...["sslinline", "sslsni", "sslnegotiation", "ssl_min_protocol_version", "fallback_application_name"],
  ...["binary_parameters", "disable_prepared_binary_result", "target_session_attrs", "load_balance_hosts"],
]);
const UNSUPPORTED_PARAMETERS = ["service", "passfile", "krbsrvname", "krbspn"];

/** For each `sslmode`, whether the first connection attempt uses TLS, and whether the second does, if there is one. */
const TLS_ATTEMPTS = new Map([
  ["disable", [false]],
  ["allow", [false, true]],
  ["prefer", [true, false]],
  ["require", [true]],
  ["verify-ca", [true]],
  ["verify-full", [true]],
]);

/** Matches `key=value` or `key='value'`. In both, a backslash escapes the next character. */
const PAIR_PATTERN = /\s*([^\s=]+)\s*=\s*(?:'((?:\\.|[^\\'])*)'|(?!')((?:\\.|[^\\\s])*))\s*/gsy;

function createConfigError(problem: string): ProviderError {
  return new ProviderError(`the environment variable ${CONNECTION_STRING_VARIABLE} ${problem}.`, {
    code: "InvalidConfiguration",
    hint: "Use postgres://USER:PASSWORD@HOST:PORT/DATABASE?sslmode=MODE, with special characters percent-encoded, or key=value pairs.",
  });
}

/** Returns the client configurations to try, in order, for the connection string and the `PG*` variables of `env`. */
export async function readConnectionConfigs(env: NodeJS.ProcessEnv): Promise<PoolConfig[]> {
  const connectionString = env[CONNECTION_STRING_VARIABLE] ?? "";
  const parameters: Parameters = {
    ...Object.fromEntries(Object.entries(PARAMETER_VARIABLES).map(([key, variable]) => [key, env[variable]])),
    ...(/^postgres(ql)?:\/\//.test(connectionString) ? parseUrl(connectionString) : parsePairs(connectionString)),
  };
  const unsupported = UNSUPPORTED_PARAMETERS.find((key) => parameters[key]);
  if (unsupported) throw createConfigError(`has the parameter ${unsupported}, which is not supported`);
  const host = parameters.hostaddr || parameters.host || "localhost";
  if (`${host}${parameters.port}`.includes(","))
    throw createConfigError("has several hosts, but only one is supported");
  const port = Number(parameters.port || 5432);
  if (!Number.isInteger(port) || port < 1 || port > 65_535) throw createConfigError("has an invalid port");
  const serverOptions = Object.entries(parameters)
    .filter(([key]) => !CLIENT_PARAMETERS.has(key))
    .map(([key, value]) => `-c ${`${key}=${value}`.replace(/[\\\s]/g, "\\$&")}`);
  const sslMode = parameters.sslmode || (parameters.sslrootcert === "system" ? "verify-full" : "require");
  // A host that is a path is the directory of a Unix socket.
  const attempts = host.startsWith("/") ? [false] : TLS_ATTEMPTS.get(sslMode);
  if (!attempts) throw createConfigError(`has an sslmode other than ${[...TLS_ATTEMPTS.keys()].join(", ")}`);
  const tlsOptions = attempts.includes(true) && (await readTlsOptions(parameters, sslMode));
  return attempts.map((usesTls) => ({
    host,
    port,
    user: parameters.user || userInfo().username,
    password: parameters.password,
    database: parameters.dbname,
    application_name: parameters.application_name || parameters.fallback_application_name,
    options: [parameters.options, ...serverOptions].filter(Boolean).join(" "),
    connectionTimeoutMillis: 1000 * (Number(parameters.connect_timeout) || DEFAULT_CONNECT_TIMEOUT_SECONDS),
    ssl: usesTls && tlsOptions,
  }));
}

function parseUrl(connectionString: string): Parameters {
  try {
    // `URL` rejects a user or a port without a host, as in postgres://helm@/helm?host=/run/postgresql.
    const [, user, password, address = "", path = ""] =
      /^\w+:\/\/(?:([^:/?#]*)(?::([^/?#]*))?@)?([^/?#]*)(.*)$/s.exec(connectionString) ?? [];
    const [, ipv6Host, host = ipv6Host, port] = /^(?:\[(.*)\]|([^:]*))(?::(.*))?$/.exec(address) ?? [];
    const { pathname, searchParams } = new URL(`postgres://host${path}`);
    const parts = Object.entries({ user, password, host, port, dbname: pathname.slice(1) });
    const entries = [...parts.map(([key, value = ""]) => [key, decodeURIComponent(value)]), ...searchParams];
    return Object.fromEntries(entries.filter(([, value]) => value));
  } catch {
    throw createConfigError("is not a valid URL");
  }
}

function parsePairs(connectionString: string): Parameters {
  if (connectionString.replace(PAIR_PATTERN, "").trim()) throw createConfigError("is not a list of key=value pairs");
  const pairs = connectionString.matchAll(PAIR_PATTERN);
  return Object.fromEntries(pairs.map(([, key, quoted, value = quoted]) => [key, value?.replace(/\\(.)/gs, "$1")]));
}

async function readTlsOptions(parameters: Parameters, sslMode: string): Promise<ConnectionOptions> {
  const mustVerify = sslMode.startsWith("verify-");

  async function readPem(key: string, defaultFile: string): Promise<string | undefined> {
    const value = parameters[key];
    if (parameters.sslinline === "true") return value;
    const path = value || join(homedir(), ".postgresql", defaultFile);
    try {
      return await readFile(path, "utf8");
    } catch (error) {
      const { code } = error as NodeJS.ErrnoException;
      const isRequired = key === "sslkey" || (key === "sslrootcert" && value && mustVerify);
      if (!isRequired && (code === "ENOENT" || !value)) return undefined;
      throw createConfigError(`needs an ${key} file that cannot be read (${code})`);
    }
  }

  const usesSystemCa = parameters.sslrootcert === "system";
  const ca = usesSystemCa ? undefined : await readPem("sslrootcert", "root.crt");
  const cert = await readPem("sslcert", "postgresql.crt");
  const hostName = parameters.host || "localhost";
  return {
    ...(ca && { ca }),
    ...(cert && { cert, key: await readPem("sslkey", "postgresql.key") }),
    // With a root certificate, `require` means `verify-ca`.
    rejectUnauthorized: mustVerify || usesSystemCa || Boolean(ca),
    checkServerIdentity: (_address, certificate) =>
      sslMode === "verify-full" ? checkServerIdentity(hostName, certificate) : undefined,
    ...(parameters.ssl_min_protocol_version === "TLSv1.3" && { minVersion: "TLSv1.3" }),
  };
}
