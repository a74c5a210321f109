// An OpenID Connect issuer on loopback, with discovery and a refresh grant that accepts each refresh token once.

import { randomUUID } from "node:crypto";
import { createServer } from "node:https";
import { text } from "node:stream/consumers";
import type { KeyPair } from "../../sandbox/certificates.ts";
import { listenOnLoopback } from "../../sandbox/ports.ts";

/** The options of `startIssuer`. */
export interface IssuerOptions {
  /** Returns the next `id_token`. Default: an unsigned token that is valid for an hour. */
  createIdToken?: () => string | undefined;
  /** Where the client's secret must be. Default: in the `Authorization` header. */
  secretLocation?: "header" | "body";
}

/** Returns an unsigned JWT that expires in `lifetimeSeconds`. */
export function buildIdToken(lifetimeSeconds: number): string {
  const claims = { jti: randomUUID(), exp: Math.floor(Date.now() / 1000) + lifetimeSeconds };
  return `e30.${Buffer.from(JSON.stringify(claims)).toString("base64url")}.c2ln`;
}

/** Starts an issuer with the certificate `tls`, which `ca` has signed. */
export async function startIssuer(
  owner: { after(cleanup: () => unknown): void },
  { ca, ...tls }: KeyPair & { ca: string },
  { createIdToken = () => buildIdToken(3600), secretLocation = "header" }: IssuerOptions = {},
) {
  const state = { refreshToken: randomUUID(), idToken: buildIdToken(-60) as string | undefined, grantCount: 0 };
  const handleGrant = (form: URLSearchParams, authorization: string | undefined): [number, object] => {
    const isAuthenticated =
      secretLocation === "header"
        ? authorization === `Basic ${btoa("kubernetes:clientsecret")}`
        : form.get("client_secret") === "clientsecret";
    if (!isAuthenticated) return [401, { error: "invalid_client" }];
    if (form.get("grant_type") !== "refresh_token" || form.get("refresh_token") !== state.refreshToken) {
      return [400, { error: "invalid_grant", error_description: "The token is revoked" }];
    }
    Object.assign(state, { refreshToken: randomUUID(), idToken: createIdToken(), grantCount: state.grantCount + 1 });
    return [
      200,
      { access_token: "unused", token_type: "Bearer", id_token: state.idToken, refresh_token: state.refreshToken },
    ];
  };
  const server = createServer(tls, async (request, response) => {
    const [status, body] =
      request.url === "/.well-known/openid-configuration"
        ? [200, { issuer: url, token_endpoint: `${url}/token` }]
        : handleGrant(new URLSearchParams(await text(request)), request.headers.authorization);
    response.writeHead(status, { "content-type": "application/json" }).end(JSON.stringify(body));
  });
  const url = `https://127.0.0.1:${await listenOnLoopback(server)}`;
  owner.after(() => server.close().closeAllConnections());
  return {
    /** The latest tokens, and the number of successful refreshes. The initial ID token has expired. */
    state,
    /** Returns a kubeconfig user with the latest tokens. `overrides` replaces keys of its `config`. */
    buildUser(overrides: Record<string, string | undefined> = {}) {
      const client = { "client-id": "kubernetes", "client-secret": "clientsecret" };
      const issuer = { "idp-issuer-url": url, "idp-certificate-authority-data": btoa(ca) };
      const tokens = { "id-token": state.idToken, "refresh-token": state.refreshToken };
      return { "auth-provider": { name: "oidc", config: { ...client, ...issuer, ...tokens, ...overrides } } };
    },
  };
}
