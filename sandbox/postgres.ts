import type { ChildProcess } from "node:child_process";
import { chown, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { Client } from "pg";
import type { Json } from "./api.ts";
import type { KeyPair } from "./certificates.ts";
import { findFreePort } from "./ports.ts";
import {
  createTemporaryDirectory,
  hasExited,
  type ProcessResult,
  runProcess,
  spawnSupervised,
  waitForExit,
} from "./processes.ts";
import { resolveTool } from "./toolchain.ts";
import { postgres } from "./tools.ts";
import { waitUntil } from "./wait-until.ts";

/** PostgreSQL does not run as root. This is the UID and the GID of `nobody`. */
const UNPRIVILEGED_ID = 65_534;
const USER = "helm";

/** A PostgreSQL server on loopback. It requires a password, and accepts connections with and without TLS. */
export class PostgresServer {
  static readonly password = "s3cret p@ss'word";
  readonly port: number;
  readonly #process: ChildProcess;
  readonly #exit: Promise<ProcessResult>;
  #databaseCount = 0;

  static async start(certificate: KeyPair): Promise<PostgresServer> {
    const directory = createTemporaryDirectory("evenkeel-postgres-");
    const isRoot = process.getuid?.() === 0;
    const bin = dirname(await resolveTool(postgres));
    const files = { password: PostgresServer.password, "server.crt": certificate.cert, "server.key": certificate.key };
    for (const [name, content] of Object.entries(files))
      await writeFile(join(directory, name), content, { mode: 0o600 });
    for (const name of isRoot ? [".", ...Object.keys(files)] : []) {
      await chown(join(directory, name), UNPRIVILEGED_ID, UNPRIVILEGED_ID);
    }

    const options = { cwd: directory, env: {}, ...(isRoot && { uid: UNPRIVILEGED_ID, gid: UNPRIVILEGED_ID }) };
    const initFlags = [`--username=${USER}`, "--pwfile=password", "--auth=scram-sha-256", "--no-locale", "--no-sync"];
    await runProcess(join(bin, "initdb"), ["-D", "data", "--encoding=UTF8", ...initFlags], options);
    const port = await findFreePort();
    const settings = Object.entries({
      port,
      listen_addresses: "127.0.0.1",
      unix_socket_directories: "",
      // POSIX shared memory would outlive a killed server.
      dynamic_shared_memory_type: "mmap",
      fsync: "off",
      ssl: "on",
      ssl_cert_file: join(directory, "server.crt"),
      ssl_key_file: join(directory, "server.key"),
    }).map(([name, value]) => `--${name}=${value}`);
    const server = new PostgresServer(
      port,
      spawnSupervised(join(bin, "postgres"), ["-D", "data", ...settings], options),
    );
    await server.#waitUntilReady();
    return server;
  }

  private constructor(port: number, serverProcess: ChildProcess) {
    this.port = port;
    this.#process = serverProcess;
    this.#exit = waitForExit(serverProcess);
  }

  /** Creates an empty database, and returns its name. */
  async createDatabase(): Promise<string> {
    const name = `releases${++this.#databaseCount}`;
    await this.query("postgres", `CREATE DATABASE ${name}`);
    return name;
  }

  /** Returns a connection string in URL form, without `sslmode`. */
  buildUrl(database: string): string {
    return `postgres://${USER}:${encodeURIComponent(PostgresServer.password)}@127.0.0.1:${this.port}/${database}`;
  }

  /** Returns a connection string in key=value form, without `sslmode`. */
  buildKeyValuePairs(database: string): string {
    const password = PostgresServer.password.replaceAll("'", "\\'");
    return `host=127.0.0.1 port=${this.port} user=${USER} password='${password}' dbname=${database}`;
  }

  async query(database: string, statement: string): Promise<Json[]> {
    const client = new Client({ connectionString: this.buildUrl(database), ssl: false });
    await client.connect();
    return (await client.query(statement).finally(() => client.end())).rows;
  }

  async stop(): Promise<void> {
    // SIGQUIT is PostgreSQL's immediate shutdown.
    this.#process.kill("SIGQUIT");
    await this.#exit;
  }

  #waitUntilReady(): Promise<unknown> {
    return waitUntil("PostgreSQL to accept connections", async () => {
      if (hasExited(this.#process)) throw new Error(`PostgreSQL exited:\n${(await this.#exit).output}`);
      return this.query("postgres", "SELECT 1").catch(() => undefined);
    });
  }
}
