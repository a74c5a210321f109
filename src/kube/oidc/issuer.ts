import { once } from "node:events";
import type { IncomingMessage } from "node:http";
import { Agent, request } from "node:https";
import * as oauth from "oauth4webapi";
import { redactor } from "../../secrets/secret-set.ts";
import { getSystemCertificates } from "../../system/certificates.ts";
import { redactUrl } from "../../system/read-source.ts";
import { asString } from "../../util/json.ts";
import { getErrorMessage, ProviderError } from "../../util/provider-error.ts";
import { selectProxy } from "../http/proxy.ts";
import { readResponseText, tryParseObject } from "../http/response.ts";
import type { OidcConfig, OidcTokens } from "./config.ts";

/** The timeout of one request to the issuer. */
export const ISSUER_TIMEOUT_MS = 20_000;

const LOGIN_HINT = "Log in to the identity provider again, and put the new tokens in the kubeconfig.";
const CONNECTION_HINT = "Check idp-issuer-url and idp-certificate-authority in the kubeconfig, and the network.";

type FetchOptions = oauth.CustomFetchOptions<string, URLSearchParams | undefined>;

/** Discovers the issuer's token endpoint, and returns a function that exchanges a refresh token there. */
export async function discoverIssuer(config: OidcConfig): Promise<(refreshToken: string) => Promise<OidcTokens>> {
  const options = { [oauth.customFetch]: (url: string, init: FetchOptions) => sendRequest(url, init, config.ca) };
  const client = { client_id: config.clientId };
  const throwIssuerError = (cause: unknown): never => {
    if (!(cause instanceof oauth.ResponseBodyError)) {
      throw createRefreshError(config, getErrorMessage(cause), CONNECTION_HINT);
    }
    throw createRefreshError(config, [cause.error, cause.error_description].filter(Boolean).join(": "));
  };

  const fetchMetadata = async (): Promise<oauth.AuthorizationServer> => {
    const response = await oauth.discoveryRequest(new URL(config.issuerUrl), options);
    // As in client-go, the document may name another issuer URL, such as one without the trailing slash.
    const issuer = asString(tryParseObject(await response.clone().text())?.issuer) ?? config.issuerUrl;
    return oauth.processDiscoveryResponse(new URL(issuer), response);
  };
  const server = await fetchMetadata().catch(throwIssuerError);

  const exchangeToken = async (refreshToken: string): Promise<OidcTokens> => {
    const sendGrant = (authentication: oauth.ClientAuth): Promise<Response> =>
      oauth.refreshTokenGrantRequest(server, client, authentication, refreshToken, options);
    const { clientSecret } = config;
    let response = await sendGrant(clientSecret ? oauth.ClientSecretBasic(clientSecret) : oauth.None());
    // As in client-go, a rejected request is repeated with the secret in the body, which some issuers require.
    if (clientSecret && !response.ok && tryParseObject(await response.clone().text())?.error !== "invalid_grant") {
      response = await sendGrant(oauth.ClientSecretPost(clientSecret));
    }
    if (!response.ok) await oauth.processRefreshTokenResponse(server, client, response);
    // The API server validates the ID token. Rejecting it here, as for clock skew, would lose a rotated refresh token.
    const body = tryParseObject(await response.text());
    const tokens = { idToken: asString(body?.id_token), refreshToken: asString(body?.refresh_token) || refreshToken };
    for (const token of Object.values(tokens)) redactor.add(token ?? "");
    return tokens;
  };
  return (refreshToken) => exchangeToken(refreshToken).catch(throwIssuerError);
}

/** Returns the error for a refresh that failed for `reason`. */
export function createRefreshError({ issuerUrl }: OidcConfig, reason: string, hint = LOGIN_HINT): ProviderError {
  const summary = `the OIDC token cannot be refreshed at ${redactUrl(issuerUrl)}: ${reason.replace(/\.$/, "")}.`;
  return new ProviderError(summary, { code: "AuthenticationFailed", hint });
}

/** Replaces `fetch`, which has no option for a CA. */
async function sendRequest(url: string, init: FetchOptions, ca: string | undefined): Promise<Response> {
  const proxyEnv = { HTTPS_PROXY: selectProxy({ server: url, proxyUrl: undefined })?.href };
  const agent = new Agent({ proxyEnv, ca: ca ?? getSystemCertificates(), allowPartialTrustChain: true });
  const signal = AbortSignal.timeout(ISSUER_TIMEOUT_MS);
  const outgoing = request(url, { method: init.method, headers: init.headers, agent, signal });
  const [body] = (await once(outgoing.end(init.body?.toString()), "response")) as [IncomingMessage];
  const text = await readResponseText({ statusCode: body.statusCode ?? 0, headers: body.headers, body });
  const headers = { "content-type": body.headers["content-type"] ?? "" };
  return new Response(text || null, { status: body.statusCode ?? 0, headers });
}
