import type { Pool, PoolClient } from "pg";
import { memoizeAsync } from "../../../util/async.ts";
import type { JsonObject } from "../../../util/json.ts";
import { getErrorMessage, ProviderError } from "../../../util/provider-error.ts";
import { CONNECTION_STRING_VARIABLE, readConnectionConfigs } from "./connection-string.ts";

const buildTableDdl = (table: string, columns: string, indexes: string[]): string => `
  CREATE TABLE ${table} (${columns});
  ${indexes.map((index) => `CREATE INDEX ON ${table} (${index});`).join("\n")}
  GRANT ALL ON ${table} TO PUBLIC;
  ALTER TABLE ${table} ENABLE ROW LEVEL SECURITY`;

/** Helm's schema, by the IDs that Helm looks for in the table `gorp_migrations`. */
const MIGRATIONS = {
  init: buildTableDdl(
    "releases_v1",
    `key VARCHAR(90), type VARCHAR(64) NOT NULL, body TEXT NOT NULL, name VARCHAR(64) NOT NULL,
    namespace VARCHAR(64) NOT NULL, version INTEGER NOT NULL, status TEXT NOT NULL, owner TEXT NOT NULL,
    createdAt INTEGER NOT NULL, modifiedAt INTEGER NOT NULL DEFAULT 0, PRIMARY KEY (key, namespace)`,
    ["key, namespace", "version", "status", "owner", "createdAt", "modifiedAt"],
  ),
  custom_labels: buildTableDdl(
    "custom_labels_v1",
    "releaseKey VARCHAR(64), releaseNamespace VARCHAR(67), key VARCHAR(317), value VARCHAR(63)",
    ["releaseKey, releaseNamespace"],
  ),
};

const FIND_TABLES = `SELECT to_regclass('releases_v1') IS NOT NULL AS releases,
  to_regclass('custom_labels_v1') IS NOT NULL AS labels`;
/** The lock serializes providers that start on an empty database at the same time. */
const BEGIN_MIGRATION = `BEGIN; SELECT pg_advisory_xact_lock(hashtext('gorp_migrations'));
  CREATE TABLE IF NOT EXISTS gorp_migrations (id TEXT NOT NULL PRIMARY KEY, applied_at TIMESTAMP WITH TIME ZONE)`;
const RECORD_MIGRATION = "INSERT INTO gorp_migrations (id, applied_at) VALUES ($1, now()) ON CONFLICT DO NOTHING";

const POOL_OPTIONS = { max: 4, keepAlive: true, allowExitOnIdle: true, query_timeout: 300_000 };

/** By SQLSTATE. The server's own messages quote parts of the connection string. */
const CONNECTION_FAILURES: Record<string, string> = {
  "28P01": "password authentication failed",
  "28000": "the server rejected the user, or requires TLS",
  "3D000": "the database does not exist",
  "42704": "the server does not recognize one of the parameters",
  "53300": "the server has too many connections",
};

/** The PostgreSQL database of Helm's `sql` driver. It connects on first use, and does not keep the process alive. */
export class Database {
  /** One pool for each connection attempt of the `sslmode`. */
  readonly #getPools: () => Promise<Pool[]>;
  #isMigrated = false;

  constructor(env: NodeJS.ProcessEnv) {
    this.#getPools = memoizeAsync(async () => {
      const [{ Pool }, configs] = await Promise.all([import("pg"), readConnectionConfigs(env)]);
      return configs.map((config) =>
        new Pool({ ...config, ...POOL_OPTIONS })
          // An unhandled `error` event would end the process. A broken connection rejects its query, and is replaced.
          .on("error", () => {})
          .on("connect", (client) => client.on("error", () => {})),
      );
    });
  }

  query(statement: string, parameters: unknown[] = []): Promise<JsonObject[]> {
    return this.#withClient(async (client) => (await client.query(statement, parameters)).rows);
  }

  /** Returns whether Helm's tables exist. Migrates those of a Helm version that had no custom labels. */
  async hasTables(): Promise<boolean> {
    if (this.#isMigrated) return true;
    const [tables] = await this.query(FIND_TABLES);
    if (!tables?.releases) return false;
    if (!tables.labels) await this.#applyMigrations();
    this.#isMigrated = true;
    return true;
  }

  /** Creates Helm's tables, unless they exist. */
  async migrate(): Promise<void> {
    if (!(await this.hasTables())) await this.#applyMigrations();
  }

  readonly #applyMigrations = memoizeAsync(() =>
    this.#withClient(async (client) => {
      await client.query(BEGIN_MIGRATION);
      for (const [id, ddl] of Object.entries(MIGRATIONS)) {
        if ((await client.query(RECORD_MIGRATION, [id])).rowCount) await client.query(ddl);
      }
      await client.query("COMMIT");
    }),
  );

  async #acquireClient(): Promise<PoolClient> {
    const reasons = new Set<string>();
    for (const pool of await this.#getPools()) {
      try {
        return await pool.connect();
      } catch (error) {
        reasons.add(formatConnectionFailure(error));
      }
    }
    throw new ProviderError(`cannot connect to Helm's SQL database: ${[...reasons].join("; ")}.`, {
      code: "ConnectionFailed",
      hint: `Check the environment variable ${CONNECTION_STRING_VARIABLE}. Its sslmode is require by default.`,
    });
  }

  async #withClient<T>(use: (client: PoolClient) => Promise<T>): Promise<T> {
    const client = await this.#acquireClient();
    try {
      const result = await use(client);
      client.release();
      return result;
    } catch (error) {
      // Closing the connection rolls back an open transaction.
      client.release(true);
      throw new ProviderError(`a query to Helm's SQL database failed: ${getErrorMessage(error)}.`, {
        code: "ConnectionFailed",
        hint: "Check that the database is running, and that its user may create, read and write Helm's tables.",
      });
    }
  }
}

/** Quotes nothing from the connection string, any part of which may be a misplaced password. */
function formatConnectionFailure(error: unknown): string {
  const { code } = error as { code?: string };
  // Errors without a code are constant messages of the client library.
  return code ? (CONNECTION_FAILURES[code] ?? `error code ${code}`) : getErrorMessage(error);
}
