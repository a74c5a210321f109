import { stripVTControlCharacters } from "node:util";
import { redactor } from "../secrets/secret-set.ts";
import type { ProcessResult } from "../system/subprocess.ts";
import { asString, getField } from "../util/json.ts";
import { ProviderError } from "../util/provider-error.ts";
import { tryParseObject } from "./http/response.ts";
import {
  type ClientCertificate,
  type Endpoint,
  type ExecPlugin,
  toClusterFields,
  type User,
} from "./kubeconfig/entries.ts";
import { readConfigFile } from "./kubeconfig/section.ts";
import { StderrForwarder } from "./plugin-stderr.ts";

/** The headers and the TLS client certificate that authenticate a request. */
export interface Credential {
  headers: Record<string, string | string[]>;
  certificate: ClientCertificate | undefined;
}

/** A credential as a kubeconfig, a token file, an OIDC issuer or an exec plugin provides it. */
interface IssuedCredential {
  token?: string | undefined;
  certificate?: ClientCertificate | undefined;
  /** A Unix timestamp. */
  expiresAtMs?: number | undefined;
}

const TOKEN_FILE_TTL_MS = 60_000;
/** How long an authentication failure is cached, so that each resource does not rerun the plugin. */
const FAILURE_TTL_MS = 5000;
const MAX_EXPIRY_MARGIN_MS = 10_000;
/** Long enough to authenticate in a browser. */
const PLUGIN_TIMEOUT_MINUTES = 5;
const MAX_STDERR_LINE_COUNT = 10;
const REAUTHENTICATE_HINT = "Re-authenticate, and check that kubectl works with this kubeconfig.";

/** Caches a credential, and refreshes it when it expires or is rejected. Concurrent requests share a refresh. */
export class CredentialCache {
  readonly #user: User;
  readonly #endpoint: Endpoint;
  #pending: Promise<Credential> | undefined;
  #latest: Credential | undefined;
  #refreshAtMs = Infinity;

  constructor(user: User, endpoint: Endpoint) {
    this.#user = user;
    this.#endpoint = endpoint;
  }

  getCredential(): Promise<Credential> {
    if (!this.#pending || Date.now() >= this.#refreshAtMs) this.#pending = this.#refresh();
    return this.#pending;
  }

  /** Marks `credential` as rejected by the server. Returns whether a refresh can provide another. */
  invalidate(credential: Credential): boolean {
    if (!this.#user.exec && !this.#user.tokenFile) return false;
    if (credential === this.#latest) this.#refreshAtMs = 0;
    return true;
  }

  async #refresh(): Promise<Credential> {
    this.#refreshAtMs = Infinity;
    this.#latest = undefined;
    try {
      const { token, certificate, expiresAtMs } = await this.#fetchCredential();
      const headers = buildHeaders(token, this.#user);
      // Refresh early, so that the credential does not expire in flight.
      if (expiresAtMs) {
        this.#refreshAtMs = expiresAtMs - Math.min(MAX_EXPIRY_MARGIN_MS, (expiresAtMs - Date.now()) / 10);
      }
      this.#latest = { headers, certificate };
      return this.#latest;
    } catch (error) {
      this.#refreshAtMs = Date.now() + FAILURE_TTL_MS;
      throw error;
    }
  }

  async #fetchCredential(): Promise<IssuedCredential> {
    const { exec, oidc, token, tokenFile, certificate } = this.#user;
    if (oidc) return { ...(await (await import("./oidc/id-token.ts")).getIdToken(oidc)), certificate };
    if (exec) return runExecPlugin(exec, this.#endpoint);
    if (!tokenFile) return { token, certificate };
    const content = await readConfigFile(tokenFile, "the token file").catch((error: unknown) => {
      if (token) return token;
      throw error;
    });
    if (!content.trim())
      throw createAuthenticationError(`the token file ${tokenFile} is empty.`, "Put the token in it.");
    return { token: content.trim(), certificate, expiresAtMs: Date.now() + TOKEN_FILE_TTL_MS };
  }
}

/** Returns the authorization and impersonation headers for `user`, whose current token is `token`. */
function buildHeaders(token: string | undefined, { basicAuth, impersonation }: User): Credential["headers"] {
  const headers: Credential["headers"] = {};
  const secret = token ?? (basicAuth && Buffer.from(`${basicAuth.username}:${basicAuth.password}`).toString("base64"));
  if (secret) {
    redactor.add(secret);
    headers.authorization = encodeHeaderValue(`${token ? "Bearer" : "Basic"} ${secret}`, "the token");
  }
  if (!impersonation) return headers;
  const addImpersonation = (name: string, values: string[]): void => {
    if (values.length === 0) return;
    headers[`impersonate-${name}`] = values.map((value) => encodeHeaderValue(value, "an impersonation value"));
  };
  const { user, uid, groups, extra } = impersonation;
  addImpersonation("user", [user]);
  addImpersonation("uid", uid ? [uid] : []);
  addImpersonation("group", groups);
  for (const [key, values] of Object.entries(extra)) addImpersonation(`extra-${encodeHeaderName(key)}`, values);
  return headers;
}

function encodeHeaderName(key: string): string {
  return encodeURIComponent(key).replaceAll("(", "%28").replaceAll(")", "%29").toLowerCase();
}

/** Encodes `value` as UTF-8, since Node sends one byte per character. Throws if it has a control character. */
function encodeHeaderValue(value: string, description: string): string {
  if (!/\p{Cc}/u.test(value)) return Buffer.from(value).toString("latin1");
  const hint = "Correct it in the kubeconfig, or where the kubeconfig gets it from.";
  throw createAuthenticationError(`${description} contains a line break or another control character.`, hint);
}

/** Runs a credential plugin, such as `aws eks get-token`, and returns the credential from its ExecCredential. */
async function runExecPlugin(plugin: ExecPlugin, endpoint: Endpoint): Promise<IssuedCredential> {
  using forwarder = new StderrForwarder();
  const { exitCode, stdout, stderr } = await spawnPlugin(plugin, endpoint, forwarder.append);
  const execCredential = tryParseObject(stdout.trim());
  const getStatusField = (key: string): string | undefined =>
    asString(getField(execCredential?.status, key)) || undefined;
  const token = getStatusField("token")?.trim();
  const cert = getStatusField("clientCertificateData");
  const key = getStatusField("clientKeyData");
  for (const secret of [token, key]) redactor.add(secret ?? "");

  // Standard output is never shown, since it contains the credential.
  const details = stripVTControlCharacters(stderr).split(/\r?\n/).filter(Boolean).slice(-MAX_STDERR_LINE_COUNT);
  const createError = (reason: string): ProviderError =>
    createAuthenticationError(`the credential plugin ${plugin.command} ${reason}.`, REAUTHENTICATE_HINT, details);
  if (exitCode !== 0) throw createError(exitCode === null ? "was killed" : `failed with exit code ${exitCode}`);
  if (!execCredential) throw createError("did not print an ExecCredential in JSON");
  if ((execCredential.apiVersion ?? plugin.apiVersion) !== plugin.apiVersion) {
    throw createError(`returned ${execCredential.apiVersion}, but the kubeconfig specifies ${plugin.apiVersion}`);
  }
  if (!cert !== !key) throw createError("returned only one of clientCertificateData and clientKeyData");
  if (!token && !cert) throw createError("returned neither a token nor a certificate");
  forwarder.flush();
  const expiresAtMs = Date.parse(getStatusField("expirationTimestamp") ?? "");
  // Plugins written in Go print the year 1 for a credential that never expires.
  return {
    token,
    certificate: cert && key ? { cert, key } : undefined,
    expiresAtMs: expiresAtMs > 0 ? expiresAtMs : undefined,
  };
}

async function spawnPlugin(
  plugin: ExecPlugin,
  endpoint: Endpoint,
  onStderr: (text: string) => void,
): Promise<ProcessResult> {
  const { ProgramNotFoundError, runProcess } = await import("../system/subprocess.ts");
  const { apiVersion, command, args, installHint } = plugin;
  const cluster = plugin.provideClusterInfo
    ? { ...toClusterFields(endpoint), config: endpoint.pluginConfig }
    : undefined;
  const env = {
    ...Object.fromEntries(plugin.env.map(({ name, value }) => [name, value])),
    KUBERNETES_EXEC_INFO: JSON.stringify({ kind: "ExecCredential", apiVersion, spec: { cluster, interactive: false } }),
  };
  const signal = AbortSignal.timeout(PLUGIN_TIMEOUT_MINUTES * 60_000);
  try {
    return await runProcess(command, args, { env, signal, onStderr });
  } catch (cause) {
    if (cause instanceof ProgramNotFoundError) {
      const hint = stripVTControlCharacters(installHint ?? "Install it, or correct the command in the kubeconfig.");
      const summary = `the credential plugin ${command} was not found.`;
      throw new ProviderError(summary, { code: "ProgramNotFound", hint, cause });
    }
    if (!signal.aborted) throw cause;
    const summary = `the credential plugin ${command} timed out after ${PLUGIN_TIMEOUT_MINUTES} minutes.`;
    throw createAuthenticationError(summary, REAUTHENTICATE_HINT);
  }
}

function createAuthenticationError(summary: string, hint: string, details?: string[]): ProviderError {
  return new ProviderError(summary, { code: "AuthenticationFailed", hint, details });
}
