import { processLog } from "../../system/process-log.ts";
import { asNumber } from "../../util/json.ts";
import { formatMessage, ignoreProviderError } from "../../util/provider-error.ts";
import { tryParseObject } from "../http/response.ts";
import { listAmbientUsers } from "../kubeconfig/select.ts";
import type { OidcConfig, OidcTokens } from "./config.ts";
import type { TokenStore } from "./token-store.ts";

/** As in client-go, a token counts as expired this long before its `exp` claim. */
const EXPIRY_MARGIN_MS = 10_000;

/** The latest tokens, by the refresh token that was read. A process may open one kubeconfig several times. */
const latestTokens = new Map<string, Promise<OidcTokens>>();
/** The stores of inline kubeconfigs, by the same key. After the first rotation, the file no longer has that token. */
const ambientStores = new Map<string, TokenStore>();

/** Returns the ID token of `config`, refreshed if it has expired. `expiresAtMs` is a Unix timestamp. */
export async function getIdToken(config: OidcConfig): Promise<{ token: string; expiresAtMs: number | undefined }> {
  const key = config.tokens.refreshToken;
  const previous = latestTokens.get(key) ?? Promise.resolve(config.tokens);
  const current = previous.then((tokens) => (isValid(tokens) ? tokens : refreshTokens(config, tokens)));
  latestTokens.set(
    key,
    current.catch(() => previous),
  );
  const { idToken } = await current;
  if (idToken) return { token: idToken, expiresAtMs: getExpiryMs(idToken) };
  const { createRefreshError } = await import("./issuer.ts");
  throw createRefreshError(config, "the response has no id_token, for which the login must request the scope openid");
}

/** Exchanges the latest refresh token, which is that of `knownTokens` unless the kubeconfig file has another. */
async function refreshTokens(config: OidcConfig, knownTokens: OidcTokens): Promise<OidcTokens> {
  const exchangeToken = await (await import("./issuer.ts")).discoverIssuer(config);
  const store = await openTokenStore(config);
  using _lock = await store?.acquireLock();
  // Another process may have refreshed the tokens since this one read them.
  const oldTokens = (await store?.readTokens()) ?? knownTokens;
  if (isValid(oldTokens)) return oldTokens;
  await store?.assertWritable();
  const tokens = await exchangeToken(oldTokens.refreshToken);
  await store?.replaceTokens(oldTokens, tokens);
  if (!store && tokens.refreshToken !== oldTokens.refreshToken) {
    const summary = "the OIDC issuer rotated the refresh token of an inline kubeconfig, where it cannot be saved.";
    processLog.warn(
      "Credential",
      formatMessage(summary, "Log in again, and set the provider's kubeconfig to the path of the file."),
    );
  }
  return tokens;
}

/** An inline kubeconfig is often the content of the ambient one, which is its store if it has the same refresh token. */
async function openTokenStore({ file, userName, tokens }: OidcConfig): Promise<TokenStore | undefined> {
  const { TokenStore } = await import("./token-store.ts");
  if (file) return new TokenStore(file, userName);
  for (const { origin } of (await listAmbientUsers().catch(ignoreProviderError)) ?? []) {
    const store = origin.file ? new TokenStore(origin.file, origin.entryName) : undefined;
    if (store && (await store.readTokens())?.refreshToken === tokens.refreshToken)
      ambientStores.set(tokens.refreshToken, store);
  }
  return ambientStores.get(tokens.refreshToken);
}

function isValid({ idToken = "" }: OidcTokens): boolean {
  return (getExpiryMs(idToken) ?? 0) > Date.now() + EXPIRY_MARGIN_MS;
}

function getExpiryMs(idToken: string): number | undefined {
  const claims = tryParseObject(Buffer.from(idToken.split(".")[1] ?? "", "base64url").toString());
  const expirySeconds = asNumber(claims?.exp);
  return expirySeconds && expirySeconds * 1000;
}
