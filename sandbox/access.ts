import { readFileSync } from "node:fs";
import { join } from "node:path";
import type { KeyPair } from "./certificates.ts";

/** The address, credentials and files of a running sandbox. */
export interface Access {
  /** The working directory of the control plane, which holds its data, credentials and logs. */
  directory: string;
  /** The URL of the API server, such as `https://127.0.0.1:41234`. */
  server: string;
  /** The CA certificate, in PEM format. */
  ca: string;
  /** The bearer token of the user `admin`. */
  token: string;
  /** The client certificate of the user `admin-by-certificate`. */
  clientCertificate: KeyPair;
  /** Signed by `ca` and valid for 127.0.0.1 and localhost, so any loopback server can use it. */
  serverCertificate: KeyPair;
  /** The bearer token of an administrator whose requests are excluded from the audit log. */
  unauditedToken: string;
  /** The path of the audit log. */
  auditLog: string;
}

export const getAccessFilePath = (directory: string): string => join(directory, "access.json");
export const getEgressSocketPath = (directory: string): string => join(directory, "egress.sock");

/** Reads the `Access` of the sandbox that runs in `directory`. */
export function readAccess(directory: string): Access {
  return JSON.parse(readFileSync(getAccessFilePath(directory), "utf8"));
}

export interface KubeconfigOptions {
  /** The name of the context, the cluster and the user. Default: `sandbox`. */
  name?: string;
  namespace?: string;
  /** Overrides keys of the cluster entry; `undefined` removes a key. */
  cluster?: Record<string, unknown>;
  /** Replaces the user entry. Default: the token of `admin`. */
  user?: Record<string, unknown>;
}

/** Returns a kubeconfig, as JSON, with one context for the sandbox of `access`. */
export function buildKubeconfig(access: Access, options: KubeconfigOptions = {}): string {
  const { name = "sandbox", namespace, user = { token: access.token } } = options;
  const cluster = {
    server: access.server,
    "certificate-authority-data": Buffer.from(access.ca).toString("base64"),
    ...options.cluster,
  };
  return JSON.stringify({
    apiVersion: "v1",
    kind: "Config",
    "current-context": name,
    clusters: [{ name, cluster }],
    users: [{ name, user }],
    contexts: [{ name, context: { cluster: name, user: name, namespace } }],
  });
}
