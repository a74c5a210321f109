import { createCipheriv, createDecipheriv, randomBytes } from "node:crypto";
import { createServer } from "node:http";
import type { Json } from "../api.ts";
import { listenOnLoopback } from "../ports.ts";

// With a passphrase, the engine spends a million rounds of key stretching on every command. So stacks get their data
// key from a loopback mock of Vault's transit engine. Encryption with that key is the same as with any other.
const dataKey = randomBytes(32);
const CIPHER = "aes-256-gcm";
const TAG_BYTES = 16;
const SIGNATURE_KEY = "4dabf18193072939515e22adb298388d";
const SECRET_SIGNATURE = "1b47061264138c4ac30d75fd1eb44270";

export const SECRETS_SETTINGS = { secretsprovider: "hashivault://sandbox", encryptedkey: btoa("sandbox") };

let vaultPort: Promise<number> | undefined;

/** Starts the Vault mock on the first call, and returns the environment variables that point the engine at it. */
export async function getSecretsEnvironment(): Promise<NodeJS.ProcessEnv> {
  vaultPort ??= listenOnLoopback(
    createServer((_, response) => {
      const data = { plaintext: dataKey.toString("base64"), ciphertext: "sandbox" };
      response.setHeader("connection", "close").end(JSON.stringify({ data }));
    }).unref(),
  );
  return { VAULT_SERVER_URL: `http://127.0.0.1:${await vaultPort}`, VAULT_SERVER_TOKEN: "sandbox" };
}

/** Encrypts `value` for a stack's `config`, as `pulumi config set --secret` does. */
export function encryptConfigValue(value: string): { secure: string } {
  const nonce = randomBytes(12);
  const cipher = createCipheriv(CIPHER, dataKey, nonce);
  const encrypted = Buffer.concat([cipher.update(value), cipher.final(), cipher.getAuthTag()]);
  return { secure: `v1:${nonce.toString("base64")}:${encrypted.toString("base64")}` };
}

/** Returns whether `value`, from a state, is a secret. */
export function isSecret(value: Json): boolean {
  return value?.[SIGNATURE_KEY] === SECRET_SIGNATURE;
}

/** Returns a copy of `value`, from a state, with each secret replaced by its plaintext. */
export function decryptSecrets(value: Json): Json {
  return JSON.parse(JSON.stringify(value), (_, child) =>
    isSecret(child) ? decryptSecrets(decryptValue(child.ciphertext)) : child,
  );
}

function decryptValue(ciphertext: string): Json {
  const [, nonce = "", encoded = ""] = ciphertext.split(":");
  const encrypted = Buffer.from(encoded, "base64");
  const decipher = createDecipheriv(CIPHER, dataKey, Buffer.from(nonce, "base64")).setAuthTag(
    encrypted.subarray(-TAG_BYTES),
  );
  return JSON.parse(Buffer.concat([decipher.update(encrypted.subarray(0, -TAG_BYTES)), decipher.final()]).toString());
}
