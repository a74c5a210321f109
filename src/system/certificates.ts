import { getCACertificates } from "node:tls";

/** Returns Node's bundled CAs, those in NODE_EXTRA_CA_CERTS and the operating system's, in PEM. */
export function getSystemCertificates(): string[] {
  return [...getCACertificates("default"), ...getCACertificates("system")];
}
