import { generateKeyPairSync, randomInt } from "node:crypto";
import { readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { runProcess } from "./processes.ts";
import { resolveTool } from "./toolchain.ts";
import { openssl } from "./tools.ts";

/** A certificate and its private key, in PEM format. */
export interface KeyPair {
  cert: string;
  key: string;
}

const OPENSSL_CONFIG = `
[req]
distinguished_name = names
[names]
[authority]
basicConstraints = critical, CA:TRUE
keyUsage = critical, keyCertSign, digitalSignature
subjectKeyIdentifier = hash
[leaf]
basicConstraints = CA:FALSE
extendedKeyUsage = serverAuth, clientAuth
subjectAltName = IP:127.0.0.1, DNS:localhost
`;

/** Generates a P-256 private key and writes it to `path`. */
export async function writePrivateKey(path: string): Promise<void> {
  const { privateKey } = generateKeyPairSync("ec", { namedCurve: "prime256v1" });
  await writeFile(path, privateKey.export({ type: "sec1", format: "pem" }), { mode: 0o600 });
}

async function runOpenssl(directory: string, command: string, ...extraArgs: string[]): Promise<void> {
  await runProcess(await resolveTool(openssl), [...command.split(" "), ...extraArgs], { cwd: directory });
}

/** Writes a self-signed CA to ca.crt and ca.key in `directory`. */
export async function createCertificateAuthority(directory: string): Promise<void> {
  await writeFile(join(directory, "openssl.cnf"), OPENSSL_CONFIG);
  await writePrivateKey(join(directory, "ca.key"));
  await runOpenssl(
    directory,
    "req -x509 -new -sha256 -days 365 -config openssl.cnf -extensions authority -key ca.key -out ca.crt -subj",
    "/CN=Evenkeel sandbox",
  );
}

/** Writes `name`.crt and `name`.key, signed by the CA in `directory` and valid for a loopback server or a client. */
export async function issueCertificate(directory: string, name: string, subject: string): Promise<KeyPair> {
  await writePrivateKey(join(directory, `${name}.key`));
  await runOpenssl(directory, `req -new -config openssl.cnf -key ${name}.key -out ${name}.csr -subj`, subject);
  await runOpenssl(
    directory,
    `x509 -req -sha256 -days 365 -in ${name}.csr -out ${name}.crt -CA ca.crt -CAkey ca.key`,
    ...["-set_serial", String(randomInt(2 ** 47)), "-extfile", "openssl.cnf", "-extensions", "leaf"],
  );
  return {
    cert: await readFile(join(directory, `${name}.crt`), "utf8"),
    key: await readFile(join(directory, `${name}.key`), "utf8"),
  };
}
