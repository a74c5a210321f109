import { redactor } from "../../secrets/secret-set.ts";
import type { Section } from "../kubeconfig/section.ts";

/** The settings of an `oidc` auth provider that has a refresh token. */
export interface OidcConfig {
  issuerUrl: string;
  clientId: string;
  clientSecret: string | undefined;
  /** The issuer's CA certificates, in PEM. If undefined, the system's CAs are trusted. */
  ca: string | undefined;
  tokens: OidcTokens;
  /** The kubeconfig that defines the user. Undefined for an inline kubeconfig. */
  file: string | undefined;
  userName: string | undefined;
}

/** The values of `id-token` and `refresh-token`. */
export interface OidcTokens {
  idToken: string | undefined;
  refreshToken: string;
}

/**
 * Reads the `auth-provider` of `user`, and registers its secrets with the redactor. An `id-token` that cannot be
 * refreshed is returned as a static `token`. Throws for any provider but `oidc`, the only one that kubectl still has.
 */
export async function readAuthProvider(user: Section): Promise<{ token?: string; oidc?: OidcConfig }> {
  if (user.getValue("auth-provider") === undefined) return {};
  const provider = user.getSection("auth-provider");
  if (provider.getString("name") !== "oidc") {
    const hint = "Use a credential plugin under exec, such as gke-gcloud-auth-plugin or kubelogin.";
    throw provider.createError("only oidc is supported.", hint);
  }
  const config = provider.getSection("config");
  const secrets = ["id-token", "refresh-token", "client-secret"].map((key) => config.getString(key));
  for (const secret of secrets) redactor.add(secret ?? "");
  const [idToken, refreshToken, clientSecret] = secrets;
  const issuerUrl = config.getString("idp-issuer-url");
  const clientId = config.getString("client-id");
  if (refreshToken && issuerUrl && clientId) {
    const ca = await config.readPem("idp-certificate-authority");
    const { file, entryName: userName } = user.origin;
    return { oidc: { issuerUrl, clientId, clientSecret, ca, tokens: { idToken, refreshToken }, file, userName } };
  }
  if (idToken) return { token: idToken };
  throw config.createError("it needs an id-token, or a refresh-token with idp-issuer-url and client-id.");
}
