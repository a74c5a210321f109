import { unescape as percentDecode } from "node:querystring";
import { redactor } from "../../secrets/secret-set.ts";
import type { Json, JsonObject } from "../../util/json.ts";
import { type OidcConfig, readAuthProvider } from "../oidc/config.ts";
import type { Section } from "./section.ts";

/** The API server's URL, and the TLS and proxy settings for connecting to it. */
export interface Endpoint {
  /** The scheme, host and path prefix, without credentials or a trailing slash. */
  server: string;
  /** The CA certificates, in PEM. If undefined, the system's CAs are trusted. */
  ca: string | undefined;
  insecure: boolean;
  serverName: string | undefined;
  /** If undefined, the proxy environment variables apply. */
  proxyUrl: string | undefined;
  disableCompression: boolean;
  /** The cluster-specific configuration for an exec credential plugin. */
  pluginConfig: Json | undefined;
}

const ENTRY_NAME = "evenkeel";
const EXEC_API_VERSIONS = ["client.authentication.k8s.io/v1", "client.authentication.k8s.io/v1beta1"];
const EXEC_EXTENSION_NAME = "client.authentication.k8s.io/exec";

/** Reads and validates a kubeconfig's `cluster` entry. */
export async function readEndpoint(cluster: Section): Promise<Endpoint> {
  const ca = await cluster.readPem("certificate-authority");
  const insecure = cluster.getBoolean("insecure-skip-tls-verify");
  if (ca && insecure) {
    throw cluster.createError(
      "it has both a certificate authority and insecure-skip-tls-verify.",
      "Remove one of them.",
    );
  }
  const proxyUrl = cluster.getString("proxy-url");
  if (proxyUrl && !parseProxyUrl(proxyUrl)) throw cluster.createError("proxy-url is not an http, https or socks5 URL.");
  const extension = cluster.getSections("extensions").find((item) => item.getString("name") === EXEC_EXTENSION_NAME);
  return {
    server: readServer(cluster, ca || insecure ? "https" : "http"),
    ca,
    insecure,
    serverName: cluster.getString("tls-server-name"),
    proxyUrl,
    disableCompression: cluster.getBoolean("disable-compression"),
    pluginConfig: extension?.getValue("extension"),
  };
}

function readServer(cluster: Section, defaultScheme: string): string {
  const server = cluster.getString("server")?.trim();
  if (!server) throw cluster.createError("it has no server.", "Add the API server's URL.");
  const url = server.includes("://") ? server : `${defaultScheme}://${server}`;
  if (!/^https?:\/\//i.test(url) || !URL.canParse(url)) {
    throw cluster.createError("server is not an http or https URL.", "Write it like https://example.com:6443.");
  }
  const { origin, pathname } = new URL(url);
  return origin + pathname.replace(/\/+$/, "");
}

/** Parses a proxy URL, and registers its password with the redactor. Returns undefined if `url` is invalid. */
export function parseProxyUrl(url: string): URL | undefined {
  if (!/^(https?|socks5h?):\/\/./i.test(url) || !URL.canParse(url)) return undefined;
  const proxy = new URL(url);
  redactor.add(proxy.password);
  redactor.add(percentDecode(proxy.password));
  return proxy;
}

/** Returns the fields of `endpoint` that a kubeconfig's cluster and an ExecCredential's `spec.cluster` share. */
export function toClusterFields(endpoint: Endpoint): JsonObject {
  const { server, ca, insecure, serverName, proxyUrl, disableCompression } = endpoint;
  return {
    server,
    ...(ca && { "certificate-authority-data": Buffer.from(ca).toString("base64") }),
    ...(insecure && { "insecure-skip-tls-verify": true }),
    ...(serverName && { "tls-server-name": serverName }),
    ...(proxyUrl && { "proxy-url": proxyUrl }),
    ...(disableCompression && { "disable-compression": true }),
  };
}

/** A certificate and its private key, in PEM. */
export interface ClientCertificate {
  cert: string;
  key: string;
}

/** A kubeconfig's `exec` entry, with its command's path resolved. */
export interface ExecPlugin {
  apiVersion: string;
  command: string;
  args: string[];
  env: { name: string; value: string }[];
  installHint: string | undefined;
  provideClusterInfo: boolean;
}

interface Impersonation {
  user: string;
  uid: string | undefined;
  groups: string[];
  extra: Record<string, string[]>;
}

export interface User {
  token?: string | undefined;
  /** Takes precedence over `token` if the file is readable. */
  tokenFile?: string | undefined;
  /** Undefined if the user has a token, a token file or a password, which takes precedence. */
  oidc?: OidcConfig | undefined;
  basicAuth?: { username: string; password: string } | undefined;
  certificate?: ClientCertificate | undefined;
  /** Undefined if the user has any other credential, which takes precedence. */
  exec?: ExecPlugin | undefined;
  impersonation?: Impersonation | undefined;
}

/** Reads and validates a kubeconfig's `user` entry, and registers its secrets with the redactor. */
export async function readUser(user: Section): Promise<User> {
  const staticToken = user.getString("token")?.trim();
  const { token, oidc } = staticToken ? { token: staticToken } : await readAuthProvider(user);
  const tokenFile = user.getPath("tokenFile");
  const username = user.getString("username") ?? "";
  const password = user.getString("password") ?? "";
  const basicAuth = username || password ? { username, password } : undefined;
  if (token && basicAuth) throw user.createError("it has both a token and a password.", "Remove one of them.");

  const [cert, key] = await Promise.all([user.readPem("client-certificate"), user.readPem("client-key")]);
  if (cert && !key) throw user.createError("it has a client certificate but no client-key or client-key-data.");
  for (const secret of [token, password, key]) redactor.add(secret ?? "");

  const usesExec = !(token || oidc || tokenFile || basicAuth || cert) && user.getValue("exec") !== undefined;
  return {
    token,
    tokenFile,
    oidc: tokenFile || basicAuth ? undefined : oidc,
    basicAuth,
    certificate: cert && key ? { cert, key } : undefined,
    exec: usesExec ? readExecPlugin(user.getSection("exec")) : undefined,
    impersonation: readImpersonation(user),
  };
}

function readExecPlugin(exec: Section): ExecPlugin {
  const name = exec.getString("command");
  // A bare name is looked up on PATH. Only a path is resolved against the kubeconfig's directory.
  const command = name && /[/\\]/.test(name) ? exec.getPath("command") : name;
  if (!command) throw exec.createError("it has no command.");
  const apiVersion = exec.getString("apiVersion") ?? "";
  if (!EXEC_API_VERSIONS.includes(apiVersion)) {
    throw exec.createError(
      `apiVersion must be ${EXEC_API_VERSIONS.join(" or ")}.`,
      "Update the tool that wrote this kubeconfig, and have it write a new one.",
    );
  }
  if (exec.getString("interactiveMode") === "Always") {
    throw exec.createError(
      "interactiveMode is Always, but Pulumi gives providers no terminal.",
      "Authenticate beforehand, and set it to IfAvailable.",
    );
  }
  const env = exec.getSections("env").map((item) => {
    const variable = { name: item.getString("name") ?? "", value: item.getString("value") ?? "" };
    if (!variable.name) throw item.createError("it has no name.");
    if (/(secret|password|token|key)$/i.test(variable.name)) redactor.add(variable.value);
    return variable;
  });
  const args = exec.getStrings("args");
  for (const [index, arg] of args.entries()) {
    const match = /^--[\w-]*(?:secret|password|token)(?:=(.*))?$/.exec(arg);
    if (match) redactor.add(match[1] ?? args[index + 1] ?? "");
  }
  const installHint = exec.getString("installHint")?.trim();
  return { apiVersion, command, args, env, installHint, provideClusterInfo: exec.getBoolean("provideClusterInfo") };
}

function readImpersonation(section: Section): Impersonation | undefined {
  const user = section.getString("as");
  const uid = section.getString("as-uid");
  const groups = section.getStrings("as-groups");
  const extraSection = section.getSection("as-user-extra");
  const extra = Object.fromEntries(extraSection.getKeys().map((key) => [key, extraSection.getStrings(key)]));
  if (user) return { user, uid, groups, extra };
  if (!uid && groups.length === 0 && Object.keys(extra).length === 0) return undefined;
  throw section.createError(
    "as-uid, as-groups and as-user-extra require a user to impersonate.",
    "Name that user under as.",
  );
}

/**
 * Returns a self-contained kubeconfig, in JSON. A token file and an exec plugin are exported as references, so that a
 * long-running process can refresh its token.
 */
export function exportKubeconfig(endpoint: Endpoint, user: User, namespace: string | undefined): string {
  const { token, tokenFile, basicAuth, certificate, exec, impersonation } = user;
  const toBase64 = (pem: string | undefined): string | undefined => pem && Buffer.from(pem).toString("base64");
  const extensions = endpoint.pluginConfig && [{ name: EXEC_EXTENSION_NAME, extension: endpoint.pluginConfig }];
  const credentials = {
    token,
    tokenFile,
    ...basicAuth,
    "client-certificate-data": toBase64(certificate?.cert),
    "client-key-data": toBase64(certificate?.key),
    exec: exec && { ...exec, interactiveMode: "Never" },
    as: impersonation?.user,
    "as-uid": impersonation?.uid,
    "as-groups": impersonation?.groups,
    "as-user-extra": impersonation?.extra,
  };
  return JSON.stringify({
    apiVersion: "v1",
    kind: "Config",
    "current-context": ENTRY_NAME,
    contexts: [{ name: ENTRY_NAME, context: { cluster: ENTRY_NAME, user: ENTRY_NAME, namespace } }],
    clusters: [{ name: ENTRY_NAME, cluster: { ...toClusterFields(endpoint), extensions } }],
    users: [{ name: ENTRY_NAME, user: credentials }],
  });
}
